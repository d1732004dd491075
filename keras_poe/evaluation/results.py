"""Tests a model, and writes `metrics.json`, `predictions.csv` and `report.html`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from keras_poe import files
from keras_poe.config.experiment import ExperimentConfig, as_size
from keras_poe.data.manifest_file import write_csv
from keras_poe.data.run_folder import FORMAT_VERSION, RunFolder
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.evaluation import gather, predictions, suspects
from keras_poe.evaluation.evidence import Evidence
from keras_poe.evaluation.predictor import Predictor
from keras_poe.evaluation.summary import summarize

Render = Callable[[Evidence], str]  # Makes the report's page.


def check_replaceable(output_dir: Path) -> None:
    def is_metrics(path: Path) -> bool:
        content = files.read_json(path)
        return isinstance(content, dict) and {"format_version", "split", "targets"} <= set(content)

    def is_report(path: Path) -> bool:
        with path.open("rb") as file:
            return b'<a href="#metrics">Headline metrics</a>' in file.read(1_000_000)

    if output_dir.exists() and not output_dir.is_dir():
        raise UserError(f"--output_dir must be a folder, and {output_dir} is not one.")
    files.check_replaceable(output_dir / "metrics.json", "a model's metrics", is_metrics)
    files.check_replaceable(output_dir / "report.html", "a model's report", is_report)
    predictions.check_replaceable(output_dir / "predictions.csv")


def write(
    predictor: Predictor,
    examples: Examples,
    output_dir: Path,
    config: ExperimentConfig,
    folder: RunFolder | None,
    notes: list[str],
    render: Render | None = None,
    probabilities: bool = False,
    keep: bool = False,
) -> dict[str, Any]:
    """Returns the content of `metrics.json`. With `keep`, it writes only the missing files."""
    state = folder.state if folder else {}
    training, result = state.get("training", {}), gather.run_on(predictor, examples)
    name = (folder.path if folder else output_dir).resolve().name
    evidence = gather.gather(
        predictor,
        examples,
        result,
        config.evaluation,
        state.get("prices", {}),
        title=f"{name}: {', '.join(predictor.schema.scales)}",
        history=training.get("history", []),
        best_epoch=training.get("best_epoch"),
        notes=notes,
        suspects=suspects.read(folder.path)
        if render and folder and output_dir == folder.path
        else [],
        rendered=config.data.is_built and state.get("rendered", False),
        settings=_settings(config, training) if training else {},
    )
    if render:
        gather.probe(evidence, predictor, examples)
    metrics = {"format_version": FORMAT_VERSION, "split": evidence.split, **summarize(evidence)}
    metrics |= {"notes": notes, "training": training}
    if (parent := state.get("parent")) and parent["examples"] == examples.digest():
        metrics["parent"] = parent
    columns = predictions.as_columns(predictor, examples.manifest, result, probabilities)
    writers: dict[str, Callable[[Path], None]] = {
        "metrics.json": lambda path: files.write_json(path, metrics),
        "predictions.csv": lambda path: write_csv(path, columns),
    }
    if render:
        writers["report.html"] = lambda path: files.write_text(path, render(evidence))
    for file, save in writers.items():
        if not (keep and (output_dir / file).exists()):
            save(output_dir / file)
    return metrics


def _settings(config: ExperimentConfig, training: dict[str, Any]) -> dict[str, str]:
    data, model, trainer = config.data, config.model, config.trainer
    source = Path(data.path).resolve()
    return {
        "Data": f"{source.parent.name}/{source.name}"
        if data.path
        else data.builder or "a DataFrame",
        "Backbone": model.backbone,
        "Image size": "{} × {}".format(*as_size(data.image_size)),
        "Head": f"{model.head}, {model.decoding} decoding",
        "Embedding": f"Gaussian, {model.objective} objective"
        if model.embedding.enabled
        else "none",
        "Training": f"{len(training['history'])} epochs, batch {trainer.batch_size}, "
        f"seed {trainer.seed}, on {training['hardware']}",
    }
