"""One run, from prepared data to a finished folder. Running it again resumes it."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_poe import console, files
from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.console import log
from keras_poe.data import manifest_file, stored
from keras_poe.data.prepared import Prepared, ReadBuilder
from keras_poe.data.run_folder import RunFolder
from keras_poe.data.seen import Seen
from keras_poe.data.source import decode
from keras_poe.data.store import Examples
from keras_poe.errors import ExportError, UserError
from keras_poe.evaluation import gather, results, suspects
from keras_poe.evaluation.calibrating import Prices, calibrate, survey
from keras_poe.evaluation.predictor import Predictor
from keras_poe.evaluation.summary import summarize
from keras_poe.export import of_run
from keras_poe.models import OrdinalRegressor
from keras_poe.training import course
from keras_poe.training.checkpoint import Checkpoints, Progress
from keras_poe.training.distillation import restart_similar_filters
from keras_poe.training.hardware import Hardware, choose, synchronize_batch_norm
from keras_poe.training.loop import Diverged, Loop
from keras_poe.training.model import build_model
from keras_poe.training.start import set_first_weights
from keras_poe.training.tensorboard import log_epoch

_OWN_NORM_BATCH = 32  # A replica with this many examples needs no others' for its batch norms.


def train(
    config: ExperimentConfig,
    folder: RunFolder,
    data: Prepared,
    render: results.Render,
    read_builder: ReadBuilder | None = None,
    teachers: Sequence[Path] = (),
    unlabelled: Examples | None = None,
) -> None:
    """Trains, calibrates, tests and exports; or for a finished run, makes what is missing.

    The chief must hold the folder's lock. `teachers` are runs within it, beside the config's.
    """
    hardware = choose(config)
    folder.check(config, data.fingerprint)
    if folder.finished:
        log.info("%s is finished already.", folder.path)
        if hardware.is_chief:
            _Run(config, folder, data, hardware, render).mend(read_builder)
        return
    earlier_runs = filter(
        None, [config.model.start_from, *config.trainer.distillation.teachers, *map(str, teachers)]
    )
    inherited = [
        stored.refuse_leak(stored.StoredData.of(x, read_builder), data) for x in earlier_runs
    ]
    inherited += [Seen.of(unlabelled.manifest)] if unlabelled else []
    for line in data.describe():
        log.info("%s", line)
    if config.model.start_from:
        handed = "Continuing the whole model" if data.continues else "Taking only the backbone"
        reason = "" if data.continues else ", whose targets or images are not these"
        log.info("%s of %s%s.", handed, config.model.start_from, reason)
    # Each round of distillation but the last is a run of its own, in a sub-folder.
    rounds: list[Path] = []
    for number in range(1, config.trainer.distillation.rounds):
        changes = {
            "trainer.distillation.rounds": number,
            "runtime": {"report": False, "export": False},
        }
        part, part_folder = (
            overrides.override(config, changes),
            RunFolder(folder / f"round_{number}"),
        )
        part_folder.check(part, data.fingerprint)
        if not part_folder.finished:
            log.info("Round %d of %d.", number, config.trainer.distillation.rounds)
            _Run(
                part, part_folder, data, hardware, render, rounds, inherited, teachers, unlabelled
            ).complete()
        rounds = [*rounds, part_folder.path]
    _Run(config, folder, data, hardware, render, rounds, inherited, teachers, unlabelled).complete()


@contextlib.contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        raise UserError(
            "There is not enough memory. Lower `trainer.batch_size` or `data.image_size`; "
            "the same --model_dir can be used, unless it holds a checkpoint already."
        ) from error


@dataclasses.dataclass
class _Run:
    config: ExperimentConfig
    folder: RunFolder
    data: Prepared
    hardware: Hardware
    render: results.Render
    earlier_rounds: list[Path] = dataclasses.field(default_factory=list)
    inherited: list[Seen] = dataclasses.field(default_factory=list)
    teachers: Sequence[Path] = ()
    unlabelled: Examples | None = None

    @property
    def quantize(self) -> str | None:
        return "int8" if self.config.preset == "phone" else None

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints", writes=self.hardware.is_chief)

    def complete(self) -> None:
        with within_memory():
            progress = self._fit()
            if self.hardware.is_chief:
                self._finish(progress)
        self.hardware.agree(0)  # The others wait for the chief, whose files they may need next.

    def mend(self, read_builder: ReadBuilder | None) -> None:
        """Makes each file that a finished run lacks."""
        folder, runtime = self.folder, self.config.runtime
        self._record_data(manifest=not manifest_file.is_whole(folder / "examples.csv"))
        folder.require_model()
        for row in [] if (folder / "tensorboard").exists() else folder.state["training"]["history"]:
            log_epoch(folder / "tensorboard", row)
        wanted = ["metrics.json", "predictions.csv", *["report.html"] * runtime.report]
        untested = not all((folder / name).exists() for name in wanted)
        exports = ("saved_model", "model.tflite") if runtime.export else ()
        if untested or not all(map(folder.current_export, exports)):
            model, own = (
                folder.load_model(),
                stored.StoredData(folder, self.config.data, read_builder),
            )
            if untested:
                test, notes = stored.unseen_test(self.data.test, own)
                self._test(model, test, notes, keep=True)
            missing = (self.quantize or "float32") if runtime.export else ""
            for report in of_run.refresh(model, folder, own.examples, missing):
                log.info("%s", report)

    def _record_data(self, manifest: bool = True) -> None:
        data = self.data
        if manifest and self.folder.finished:
            with contextlib.suppress(UserError):  # What its teachers and parents saw.
                self.inherited = [manifest_file.read_seen(self.folder / "examples.csv")]
        self.folder.start(
            self.config,
            data.fingerprint,
            format_1_data=data.examples.preprocessing.legacy,
            preprocessing=data.metadata["preprocessing"],
            statistics=data.statistics,
            notes=data.notes,
            rendered=data.examples.manifest.rendered,
            label_file=stored.label_file_digest(self.config.data),
        )
        if manifest:
            path, root = self.folder / "examples.csv", self.config.data.root
            manifest_file.write(path, data.examples.manifest, root, self.inherited)

    def _fit(self) -> Progress:
        loop, chief = self._make_loop(), self.hardware.is_chief
        progress = loop.progress
        if chief:  # Only now, so that a mistaken setting leaves the folder free.
            self._record_data()
        resumed = f", from step {progress.step:,}" if progress.step else ""
        log.info("Training %s on %s%s.", self.config.model.backbone, self.hardware, resumed)

        def on_epoch(row: dict[str, float]) -> None:
            console.epoch(row, loop.epochs, row["epoch"] == progress.best_epoch)
            if chief:
                log_epoch(self.folder / "tensorboard", row)

        try:
            loop.run(on_epoch)
        except Diverged as error:
            kept = "No epoch had ended, so there is no model."
            if progress.best_epoch:
                kept = f"{self.folder / 'model.keras'} holds epoch {progress.best_epoch}."
                if chief:
                    self._save_model(progress)
            raise UserError(
                f"{error} {kept} Try a lower `trainer.learning_rate` in a new --model_dir."
            ) from error
        if not progress.best_epoch:
            log.info(
                "No epoch improved on %s, so its weights are kept.", self.config.model.start_from
            )
        return progress

    def _make_loop(self) -> Loop:
        config, strategy = self.config, self.hardware.strategy
        if min(config.trainer.batch_size, len(self.data.train)) < strategy.num_replicas_in_sync:
            raise UserError(
                "`trainer.batch_size` and the training set must each hold an example for each of "
                f"the {strategy.num_replicas_in_sync} replicas."
            )
        if own := [*self.teachers, *self.earlier_rounds]:
            teachers = [*config.trainer.distillation.teachers, *map(str, own)]
            seed = config.trainer.seed + len(self.earlier_rounds)
            config = overrides.override(
                config, {"trainer": {"distillation.teachers": teachers, "seed": seed}}
            )
        fresh = not self.checkpoints.latest.exists()
        inherits = self.earlier_rounds or config.model.start_from
        with strategy.scope():
            pretrained = fresh and config.model.pretrained and not inherits
            model = build_model(config, self.data, self.hardware.policy, pretrained)
        if fresh and self.earlier_rounds:
            model.set_weights(RunFolder(self.earlier_rounds[-1]).load_model().get_weights())
            share = config.trainer.distillation.restart_share
            restart_similar_filters(model, share, np.random.default_rng(config.trainer.seed))
        elif fresh:
            set_first_weights(model, config.model, self.data)
        replicas = strategy.num_replicas_in_sync
        if replicas > 1 and config.trainer.batch_size < _OWN_NORM_BATCH * replicas:
            synchronize_batch_norm(model.backbone)
        return Loop(model, self.data, config, self.hardware, self.checkpoints, self.unlabelled)

    def _save_model(self, progress: Progress) -> tuple[OrdinalRegressor, Prices]:
        """The best weights in a plain float32 model, calibrated on the validation split."""
        model = build_model(self.config, self.data)
        self.checkpoints.restore_best(model.weights, progress)
        survey(model, self._examples("train"))
        prices = calibrate(model, self._examples("calibration"), self.config.evaluation, must=False)
        with files.replacing(self.folder / "model.keras") as staged:
            model.save(staged)
        return model, prices

    def _finish(self, progress: Progress) -> None:
        data, folder = self.data, self.folder
        model, prices = self._save_model(progress)
        training = {
            "best_epoch": progress.best_epoch,
            "seconds": progress.seconds,
            "hardware": str(self.hardware),
            "history": progress.history,
        }
        folder.update(training=training, prices=prices, **self._parents_results())
        if progress.rank_sums is not None:
            suspects.write(folder.path, data, course.mean_ranks(progress)[: len(data.train)])
        self._test(model, data.test, [])
        refusal = None
        try:
            if self.config.runtime.export:
                for report in of_run.export(model, folder, self._examples, self.quantize):
                    log.info("%s", report)
        except ExportError as error:  # The same weights would be refused again.
            refusal = error
        folder.update(finished=True)
        shutil.rmtree(self.checkpoints.folder)
        if refusal:
            raise ExportError(
                f"{refusal} The run is otherwise finished: it can predict, and "
                f"`keras-poe export --model_dir={folder.path}` takes another `--quantize`, or none."
            ) from refusal

    def _examples(self, split: str, most: int | None = None) -> Examples:
        """A model that is trained for other cameras must know them, and keep its promise there."""
        examples = self.data.train if split == "train" else self.data.validation
        return examples.through_camera(self.config.augment.camera)

    def _test(
        self, model: OrdinalRegressor, test: Any, notes: list[str], keep: bool = False
    ) -> None:
        results.write(
            Predictor.of_model(model),
            test,
            self.folder.path,
            self.config,
            self.folder,
            self.data.notes + notes,
            self.render if self.config.runtime.report else None,
            keep=keep,
        )

    def _parents_results(self) -> dict[str, Any]:
        """The continued model's results on this run's test images."""
        if not self.data.continues:
            return {}
        path, test = self.config.model.start_from, self.data.test
        parent = Predictor.of_model(RunFolder(Path(path).expanduser()).load_model())
        if parent.schema.shapes.keys() != test.shapes.keys():
            return {}
        manifest = dataclasses.replace(test.manifest, labels=dict(test.manifest.labels))
        for target, grades in manifest.grades.items():  # It may have known fewer grades.
            ranks = np.append(parent.schema.scales[target].measure(grades), np.nan)
            manifest.labels[target] = ranks[
                np.nan_to_num(manifest.labels[target], nan=-1).astype(int)
            ]
        with contextlib.closing(
            decode(manifest, parent.schema.preprocessing, stored.scratch())
        ) as own:
            result = gather.run_on(parent, own)
            found = summarize(
                gather.gather(parent, own, result, self.config.evaluation, {}, title="")
            )
        kept = ("mae", "coverage", "interval_width")
        targets = {
            t: {key: numbers[key] for key in kept} for t, numbers in found["targets"].items()
        }
        return {"parent": {"path": path, "examples": test.digest(), "targets": targets}}
