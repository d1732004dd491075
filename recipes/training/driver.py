"""One run, from a config to a finished folder. Running it again resumes it."""

import contextlib
import dataclasses
import logging
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import keras_poe as poe
from recipes import console, files
from recipes.config import overrides
from recipes.config.experiment import ExperimentConfig
from recipes.data import Prepared, prepare
from recipes.errors import UserError
from recipes.evaluation import results, seen
from recipes.evaluation.calibrate import Prices, calibrate, check_settings
from recipes.exporting import export_run
from recipes.run_folder import RunFolder
from recipes.training.checkpoint import Checkpoints, Progress
from recipes.training.distillation import restart_similar_filters
from recipes.training.hardware import Hardware, choose, synchronize_batch_norm
from recipes.training.loop import Diverged, Loop
from recipes.training.model import build_model, set_first_weights
from recipes.training.tensorboard import log_epoch

log = logging.getLogger(__name__)


def train(
    config: ExperimentConfig, model_dir: Path, data: Prepared | None = None
) -> dict[str, Any] | None:
    """Trains, calibrates, tests and exports. The chief returns the content of `metrics.json`.

    Args:
        config: The experiment.
        model_dir: The run's folder: a new one, or that of this same run.
        data: `config.data`, if the caller has prepared it already.
    """
    hardware, folder = choose(config), RunFolder(model_dir)
    console.set_chief(hardware.is_chief)
    folder.check(config)
    with contextlib.ExitStack() as stack:
        if hardware.is_chief:
            stack.enter_context(folder.locked())
        if data is None:
            scratch = model_dir if hardware.is_chief else Path(tempfile.gettempdir())
            data = stack.enter_context(contextlib.closing(prepare(config.data, scratch)))
        folder.check(config, data.fingerprint)
        if folder.finished:
            log.info("%s is finished already.", model_dir)
        else:
            check_settings(config, data.scales)
            for earlier in filter(
                None, [config.model.start_from, *config.trainer.distillation.teachers]
            ):
                seen.refuse_leak(RunFolder(Path(earlier)), data, config.data)
            console.describe(data)
            _run_rounds(config, folder, data, hardware)
    return files.read_json(folder / "metrics.json") if hardware.is_chief else None


def _run_rounds(
    config: ExperimentConfig, folder: RunFolder, data: Prepared, hardware: Hardware
) -> None:
    """Each round of distillation but the last is a run of its own, in a sub-folder."""
    earlier: list[Path] = []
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
            _Run(part, part_folder, data, hardware, earlier).complete()
        earlier = [*earlier, part_folder.path]
    _Run(config, folder, data, hardware, earlier).complete()


@dataclasses.dataclass
class _Run:
    config: ExperimentConfig
    folder: RunFolder
    data: Prepared
    hardware: Hardware
    earlier_rounds: list[Path]

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints", writes=self.hardware.is_chief)

    def complete(self) -> None:
        progress = self._fit()
        if self.hardware.is_chief:
            self._finish(progress)
        self.hardware.agree(0)  # The others wait for the chief, whose files they may need next.

    def _fit(self) -> Progress:
        loop, chief = self._make_loop(), self.hardware.is_chief
        progress = loop.progress
        if chief:  # Only now, so that a mistaken setting leaves the folder free.
            self.folder.start(self.config, self.data.fingerprint)
        resumed = f", from step {progress.step:,}" if progress.step else ""
        log.info("Training %s on %s%s.", self.config.model.backbone, self.hardware, resumed)

        def on_epoch(row: dict[str, float]) -> None:
            console.epoch(row, self.config.trainer.epochs, row["epoch"] == progress.best_epoch)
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
        return progress

    def _make_loop(self) -> Loop:
        config, strategy = self.config, self.hardware.strategy
        if min(config.trainer.batch_size, len(self.data.train)) < strategy.num_replicas_in_sync:
            raise UserError(
                "`trainer.batch_size` and the training set must each hold an example for each of "
                f"the {strategy.num_replicas_in_sync} replicas."
            )
        if self.earlier_rounds:
            teachers = [*config.trainer.distillation.teachers, *map(str, self.earlier_rounds)]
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
        if strategy.num_replicas_in_sync > 1:
            synchronize_batch_norm(model.backbone)
        return Loop(model, self.data, config, self.hardware, self.checkpoints)

    def _save_model(self, progress: Progress) -> tuple[poe.OrdinalRegressor, Prices]:
        """The best weights in a plain float32 model, calibrated on the validation split."""
        model = build_model(self.config, self.data)
        self.checkpoints.restore_best(model.weights, progress)
        prices = calibrate(model, self.data.validation, self.config)
        seen.record(self.folder, self.data)
        with files.replacing(self.folder / "model.keras") as partial:
            model.save(partial)
        return model, prices

    def _finish(self, progress: Progress) -> None:
        config, data, folder = self.config, self.data, self.folder
        model, prices = self._save_model(progress)
        folder.update(
            training={
                "best_epoch": progress.best_epoch,
                "seconds": progress.seconds,
                "hardware": str(self.hardware),
                "history": progress.history,
            },
            prices=prices,
        )
        results.write(model, config, folder, data.test, data.notes, folder.path)
        if config.runtime.export:
            for report in export_run(model, config, folder, data):
                log.info("%s", report)
        folder.update(finished=True)
        shutil.rmtree(self.checkpoints.folder)
