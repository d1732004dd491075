"""Trains a plan's unfinished runs in one process, decoding each data set once."""

import contextlib
import copy
import dataclasses
import gc
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from recipes import data, files
from recipes.config.experiment import ExperimentConfig
from recipes.errors import UserError
from recipes.evaluation import results
from recipes.run_folder import RunFolder
from recipes.sweeps.plan import Plan, Variant
from recipes.sweeps.scores import Outcome, Outcomes
from recipes.training import driver, hardware
from recipes.training.loop import Diverged
from recipes.training.model import build_model

log = logging.getLogger(__name__)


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
            by_source.setdefault(repr(variant.config.data), []).append(variant)
            first = _Run(variant, 0, 0)
            first.folder.check(first.config)
            if variant.pretraining:
                RunFolder(variant.pretraining.path).check(variant.pretraining.config)
        scratch = self.plan.folder if self.is_chief else Path(tempfile.gettempdir())
        for variants in by_source.values():
            with contextlib.closing(data.load(variants[0].config.data, scratch)) as source:
                self._run_on(source, variants)
        return self.outcomes

    def _run_on(self, source: data.Source, variants: list[Variant]) -> None:
        settings = variants[0].config.data
        if self.folds > source.folds:
            raise UserError(f"--folds is {self.folds}, but the protocol has {source.folds}.")
        folds = [
            data.split(source, dataclasses.replace(settings, fold=fold))
            for fold in range(self.folds or source.folds)
        ]
        runs = [
            _Run(variant, fold, repeat)
            for repeat in range(self.seeds)
            for fold in range(len(folds))
            for variant in variants
        ]
        for run in runs:
            run.folder.check(run.config, folds[run.fold].fingerprint)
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
                    metrics = _metrics(run.config, run.folder, folds[run.fold])
                    outcome = Outcome.of(run.folder.path, metrics, source.listing.notes)
                    self.outcomes[run.variant.path].append(outcome)

    def _train(self, run: _Run, prepared: data.Prepared) -> None:
        if (first := run.variant.pretraining) and not RunFolder(first.path).finished:
            log.info("Pre-training in %s", first.path)
            driver.train(first.config, first.path)
        try:
            driver.train(run.config, run.folder.path, prepared)
        except UserError as error:
            cause = error if isinstance(error, Diverged) else error.__cause__
            if not isinstance(cause, Diverged):
                raise
            log.warning("%s diverged. %s", run.folder.path, cause)
            if self.is_chief:
                run.folder.start(run.config, prepared.fingerprint)
                run.folder.update(diverged=str(cause))


def _metrics(
    config: ExperimentConfig, folder: RunFolder, prepared: data.Prepared
) -> dict[str, Any] | None:
    """A finished run's `metrics.json`. A report that is wanted only now is added first."""
    if not folder.finished:
        return None
    if config.runtime.report and not (folder / "report.html").exists():
        with folder.locked():
            model = folder.load_model()
            results.write(model, config, folder, prepared.test, prepared.notes, folder.path)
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
