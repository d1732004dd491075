"""Trains a plan's unfinished runs in one process, decoding each data set once."""

import contextlib
import copy
import dataclasses
import gc
from collections.abc import Iterator
from typing import Any

import keras

from keras_poe import console, files
from keras_poe import run as pipeline
from keras_poe.config import presets
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.console import log
from keras_poe.data import prepared as data
from keras_poe.data.run_folder import RunFolder
from keras_poe.data.splits import count_folds
from keras_poe.data.store import Examples
from keras_poe.data.stored import scratch
from keras_poe.errors import UserError
from keras_poe.training import hardware, session
from keras_poe.training.loop import Diverged
from keras_poe.training.model import build_model
from recipes.builders import read_builders
from recipes.sweeps.plan import Plan, Variant
from recipes.sweeps.scores import Outcome, Outcomes


@dataclasses.dataclass
class _Run:
    variant: Variant
    fold: int
    repeat: int

    def __post_init__(self) -> None:
        self.config = copy.deepcopy(self.variant.config)
        self.config.data.fold = self.fold
        self.config.trainer.seed += self.repeat
        self.folder = RunFolder(
            self.variant.path / f"fold{self.fold}_seed{self.config.trainer.seed}"
        )

    @property
    def is_over(self) -> bool:
        return self.folder.finished or "diverged" in self.folder.state


class Runner:
    """`folds` above 0 takes only the first folds of a protocol."""

    def __init__(self, plan: Plan, folds: int, seeds: int) -> None:
        self.plan, self.folds, self.seeds = plan, folds, seeds
        self.variants = list(plan.variants.values())
        self.is_chief = hardware.choose(self.variants[0].config).is_chief
        self.outcomes: Outcomes = {variant.path: [] for variant in self.variants}

    def run(self) -> Outcomes:
        by_source: dict[str, list[Variant]] = {}
        for variant in self.variants:
            variant.config = self._resolved(variant)
            by_source.setdefault(repr(variant.config.data), []).append(variant)
            first = _Run(variant, 0, 0)
            first.folder.check(first.config)
            if variant.pretraining:
                RunFolder(variant.pretraining.path).check(variant.pretraining.config)
        for variants in by_source.values():
            settings, folder = (
                variants[0].config.data,
                self.plan.folder if self.is_chief else scratch(),
            )
            with console.muted(not self.is_chief):
                manifest = data.read_source(settings, None, read_builders)
                with contextlib.closing(data.load(manifest, settings, folder)) as source:
                    self._run_on(source, variants)
        return self.outcomes

    def _resolved(self, variant: Variant) -> ExperimentConfig:
        """With what its preset decides, since that may change how the images are decoded."""
        config = _Run(variant, 0, 0).folder.with_own_defaults(variant.config)
        if not presets.chosen(config):
            return config
        return session.resolved(config, data.read_source(config.data, None, read_builders))

    def _run_on(self, source: Examples, variants: list[Variant]) -> None:
        settings = variants[0].config.data
        count = count_folds(source.manifest, settings)
        if self.folds > count:
            raise UserError(f"--folds is {self.folds}, but the protocol has {count}.")
        folds = [
            data.split(source, dataclasses.replace(settings, fold=fold))
            for fold in range(self.folds or count)
        ]
        runs = [
            _Run(variant, fold, repeat)
            for repeat in range(self.seeds)
            for fold in range(len(folds))
            for variant in variants
        ]
        for run in runs:
            old_rules = run.folder.has_format_1_data  # Its data is checked when it is resumed.
            run.folder.check(run.config, None if old_rules else folds[run.fold].fingerprint)
        for run in runs[: len(variants)]:
            if self.plan.is_varied and not run.folder.state:
                build_model(run.config, folds[0])  # Refuses a mistaken value before any training.
        with _cheap_collections():
            for number, run in enumerate(runs, start=1):
                if not run.is_over:
                    name = run.folder.path.relative_to(self.plan.folder)
                    log.info("Run %d of %d: %s", number, len(runs), name)
                    self._train(run, folds[run.fold])
                    keras.backend.clear_session()
                if self.is_chief:
                    metrics = _metrics(run.config, run.folder)
                    outcome = Outcome.of(run.folder.path, metrics, source.manifest.notes)
                    self.outcomes[run.variant.path].append(outcome)

    def _train(self, run: _Run, prepared: data.Prepared) -> None:
        if (first := run.variant.pretraining) and not RunFolder(first.path).finished:
            log.info("Pre-training in %s", first.path)
            session.train(first.config, RunFolder(first.path), pipeline.render, None, read_builders)
        try:
            session.train(run.config, run.folder, pipeline.render, None, read_builders, prepared)
        except UserError as error:
            cause = error if isinstance(error, Diverged) else error.__cause__
            if not isinstance(cause, Diverged):
                raise
            log.warning("%s diverged. %s", run.folder.path, cause)
            if self.is_chief:
                run.folder.update(diverged=str(cause))


def _metrics(config: ExperimentConfig, folder: RunFolder) -> dict[str, Any] | None:
    """A finished run's `metrics.json`. A report that is wanted only now is added first."""
    if not folder.finished:
        return None
    if config.runtime.report and not (folder / "report.html").exists():
        with folder.locked(), console.muted(True):
            pipeline.Run(folder.path, read_builders).evaluate()
        keras.backend.clear_session()
    return files.read_json(folder / "metrics.json")


@contextlib.contextmanager
def _cheap_collections() -> Iterator[None]:
    """Keeps the collector, which frees each run's graphs, off the frameworks' lasting objects."""
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
