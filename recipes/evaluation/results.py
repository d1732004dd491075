"""Writes `metrics.json` and `report.html`."""

from pathlib import Path
from typing import Any

import keras_poe as poe
from recipes import files
from recipes.config.experiment import ExperimentConfig
from recipes.data import Examples, as_size
from recipes.evaluation.evidence import gather
from recipes.report.summary import summarize
from recipes.run_folder import FORMAT_VERSION, RunFolder


def write(
    model: poe.OrdinalRegressor,
    config: ExperimentConfig,
    folder: RunFolder,
    examples: Examples,
    notes: list[str],
    output_dir: Path,
) -> dict[str, Any]:
    """Tests a run's model on `examples`, and returns the content of `metrics.json`."""
    data, state = config.data, folder.state
    source = Path(data.path).resolve() if data.path else None
    training = state["training"]
    evidence = gather(
        model,
        examples,
        config,
        state["prices"],
        title=f"{folder.path.resolve().name}: {', '.join(model.targets)}",
        history=training["history"],
        best_epoch=training["best_epoch"],
        notes=notes,
        rendered=not data.path and data.builder.startswith("rendered_"),
        settings={
            "Data": f"{source.parent.name}/{source.name}" if source else data.builder,
            "Backbone": config.model.backbone,
            "Image size": "{} × {}".format(*as_size(data.image_size)),
            "Head": f"{config.model.head}, {config.model.decoding} decoding",
            "Embedding": f"Gaussian, {config.model.objective} objective"
            if model.embedding
            else "none",
            "Training": f"{config.trainer.epochs} epochs, batch {config.trainer.batch_size}, "
            f"seed {config.trainer.seed}, on {training['hardware']}",
        },
    )
    metrics = {"format_version": FORMAT_VERSION, "split": evidence.split, **summarize(evidence)}
    for name, target in evidence.targets.items():
        metrics["targets"][name] = {"unit": target.unit, **metrics["targets"][name]}
    metrics |= {"notes": notes, "training": training}
    files.write_json(output_dir / "metrics.json", metrics)
    if config.runtime.report:
        from recipes.report.page import render  # Loads matplotlib and scikit-learn.

        files.write_text(output_dir / "report.html", render(evidence))
    return metrics
