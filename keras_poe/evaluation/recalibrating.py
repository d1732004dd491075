"""Calibrating a finished run again, and bringing all that it holds up to date."""

import contextlib
from typing import Any

from keras_poe import console, files
from keras_poe.config import checks, overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.console import log
from keras_poe.data import manifest_file, stored
from keras_poe.data.promises import check_promises
from keras_poe.data.run_folder import schema_of
from keras_poe.errors import UserError
from keras_poe.evaluation import results
from keras_poe.evaluation.calibrating import calibrate, survey
from keras_poe.evaluation.predictor import Predictor
from keras_poe.export import of_run
from keras_poe.models import OrdinalRegressor
from keras_poe.models.sampling import SIZE
from keras_poe.text import counted


def recalibrate(
    model: OrdinalRegressor,
    run: stored.StoredData,
    config: ExperimentConfig,
    table: Any,
    coverage: float | None,
    tolerable_error: Any,
    render: results.Render,
) -> None:
    """`config.data` says how to read `table`. See `Run.calibrate`."""
    folder = run.folder
    results.check_replaceable(folder.path)
    promises = _promises(model, run, config, coverage, tolerable_error)
    config = overrides.override(config, {"evaluation": promises})
    checks.check(config)
    if table is not None:
        examples, notes = stored.held_out(table, config.data, schema_of(model), "validation", run)
    elif of_run.is_stored(model, folder):
        examples, notes = run.examples("calibration"), []
    else:
        raise UserError("The model was calibrated outside this run. Give those images as --data.")
    with contextlib.closing(examples):
        for note in notes:
            log.info("%s", note)
        check_promises(config.evaluation, examples, model.scales)
        if not model.familiarity.known:  # It was trained before there was such a thing.
            with (
                contextlib.suppress(UserError),
                contextlib.closing(run.examples("train", SIZE)) as x,
            ):
                survey(model, x)
        prices = calibrate(model, examples, config.evaluation)
        changes = {"prices": prices, "promises": promises}
        if table is not None:
            manifest_file.write(folder / "calibration.csv", examples.manifest, config.data.root)
            changes["calibration_root"] = str(config.data.root)  # type: ignore[assignment]
        with files.replacing(folder / "model.keras") as staged:
            model.save(staged)
        folder.update(**changes)
        console.say(f"Calibrated on {counted(len(examples), 'example')}:")
        for target, found in model.calibration.items():
            accepted = f"; {found.accepted_share:.0%} accepted" if found.tolerable_error else ""
            console.say(f"  {target}: {100 * found.coverage:g}% intervals{accepted}")
            for decision in found.decisions:
                console.say(
                    f"  {decision.name}: passes {decision.passed_share:.0%} with {decision}"
                )
        for report in of_run.refresh(model, folder, lambda *_: examples):
            console.say(str(report))
    try:
        test, more = stored.unseen_test(run.examples("test"), run)
    except UserError:
        log.warning("The test images are out of reach: metrics.json is of the earlier calibration.")
        return
    with contextlib.closing(test):
        notes, page = (
            folder.state.get("notes", []) + more,
            render if (folder / "report.html").exists() else None,
        )
        if table is not None or "calibration_root" in folder.state:
            notes.append(
                "The model is calibrated on calibration.csv, which these images may be unlike."
            )
        results.write(Predictor.of_model(model), test, folder.path, config, folder, notes, page)


def _promises(
    model: OrdinalRegressor,
    run: stored.StoredData,
    config: ExperimentConfig,
    coverage: float | None,
    tolerable_error: Any,
) -> dict[str, Any]:
    """The promises that are given, over those of the last calibration."""
    found, asked = model.calibration, vars(run.folder.promises)
    tolerable = asked["tolerable_error"]
    if found and not of_run.is_stored(model, run.folder):
        asked = {
            "coverage": max(x.coverage for x in found.values()),
            "coverage_by": "label" if all(x.bands for x in found.values()) else "average",
            "decisions": {x.name: x.arguments for own in found.values() for x in own.decisions},
        }
        tolerable = {target: x.tolerable_error for target, x in found.items()}
    given = {
        key: x for key, x in vars(config.evaluation).items() if f"evaluation.{key}" in config.given
    }
    decisions = asked["decisions"] | given.get("decisions", {})

    def by_target(value: Any) -> dict[str, Any]:
        return dict(value) if isinstance(value, dict) else dict.fromkeys(model.targets, value)

    tolerable = by_target(tolerable) | (
        {} if tolerable_error is None else by_target(tolerable_error)
    )
    return {
        "coverage": asked["coverage"] if coverage is None else coverage,
        "coverage_by": given.get("coverage_by", asked["coverage_by"]),
        "decisions": {name: arguments for name, arguments in decisions.items() if arguments},
        "tolerable_error": {t: x for t, x in tolerable.items() if x not in (None, 0)} or None,
    }
