"""The training loop. Keras's `fit` cannot run on several workers, or resume within an epoch."""

import math
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_poe import console
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data.prepared import Prepared
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.models import OrdinalRegressor
from keras_poe.models.trainer import RANKS
from keras_poe.runtime.arrays import joined
from keras_poe.tensors import without_asserts
from keras_poe.text import counted
from keras_poe.training import course, features
from keras_poe.training.batches import TrainingBatches
from keras_poe.training.checkpoint import Checkpoints
from keras_poe.training.distillation import Teachers
from keras_poe.training.hardware import Hardware
from keras_poe.training.inference import OnReplicas
from keras_poe.training.optimizer import make_optimizer

_TIMED_STEPS, _STEPS_AHEAD = 6, 4
_MIN_WATCHED = 100


class Diverged(UserError):
    """Training met a number that is not finite. The checkpoints hold the last good state."""


def _watched(data: Prepared, config: ExperimentConfig) -> Examples:
    """The examples to validate each epoch on. A part will do, if it chooses no epoch."""
    if config.trainer.keep == "best":
        return data.validation
    most, labels = max(_MIN_WATCHED, len(data.train) // 4), data.validation.manifest.labels
    order = data.validation.sample(len(data.validation))
    rows = [order[~np.isnan(values[order])][:most] for values in labels.values()]
    return data.validation.subset(np.unique(np.concatenate(rows)))


class Loop:
    """Trains `model` from the latest checkpoint to the end."""

    def __init__(
        self,
        model: OrdinalRegressor,
        data: Prepared,
        config: ExperimentConfig,
        hardware: Hardware,
        checkpoints: Checkpoints,
        unlabelled: Examples | None = None,
    ) -> None:
        self.model, self.data, self.config = model, data, config
        self.hardware, self.checkpoints = hardware, checkpoints
        self.batches = TrainingBatches(data.train, data.scales, config, unlabelled)
        distillation = config.trainer.distillation
        with hardware.strategy.scope():
            self.pace = tf.Variable(1.0, trainable=False) if config.trainer.minutes else None
            model.compile(
                make_optimizer(
                    config, self.batches.steps, hardware.policy, data.continues, self.pace
                ),
                teacher_weight=distillation.weight if distillation.teachers else 0.0,
                auto_scale_loss=hardware.policy == "mixed_float16",
                jit_compile=False,
            )
            model.optimizer.build(model.trainable_variables)
            self.teachers = Teachers(config, model)
        weights = {id(weight) for weight in model.weights}
        seeds = [variable for variable in model.variables if id(variable) not in weights]
        self.variables = [*model.weights, *seeds, *model.optimizer.variables]
        self.predictor = OnReplicas(model, model.targets)
        self.validation = _watched(data, config)
        self._validation: features.Cache | None = None
        self._times: list[float] = []  # When each of the first steps ended.
        self.progress = checkpoints.restore(self.variables)
        if not hardware.agree(self.progress.step):
            raise UserError(
                f"The workers see different checkpoints in {checkpoints.folder}. "
                "`--model_dir` must be on a file system that they share."
            )

    @property
    def epochs(self) -> int:
        return self.progress.epochs or self.config.trainer.epochs

    def run(self, on_epoch: Callable[[dict[str, float]], None] = lambda row: None) -> None:
        progress, strategy = self.progress, self.hardware.strategy
        first_step = progress.step
        self._set_pace()
        if features.can_cache(self.model, self.config, self.data):
            console.log.info("The backbone is frozen, so its features are computed once.")
            backbone, data = self.model.features, self.data
            self.batches.features = features.Cache(backbone, [data.train], self.config.data)
            self._validation = features.Cache(backbone, [self.validation])
        self.batches.teachings = self.teachers.cached(self.batches.parts)
        batches = iter(
            strategy.distribute_datasets_from_function(
                lambda context: self.batches.dataset(first_step, context)
            )
        )
        train_step = self.step_function()
        if (
            self.data.continues
            and progress.best_error is None
            and self.config.trainer.keep == "best"
        ):
            self._keep_if_best(0, self._validate())  # The parent's weights compete too.
        while len(progress.history) < self.epochs:
            started = time.monotonic()
            terms = self._train_epoch(train_step, batches)
            errors = self._validate()
            progress.seconds += time.monotonic() - started
            epoch = len(progress.history) + 1
            progress.history.append(
                {"epoch": epoch, **terms, **errors, "seconds": progress.seconds}
            )
            self._keep_if_best(epoch, errors)
            on_epoch(progress.history[-1])
            if epoch == self.epochs or self._checkpoint_is_due(epoch_ended=True):
                self.checkpoints.save(self.variables, progress)

    def step_function(self) -> Callable[[Any, Any], tuple[tf.Tensor, tf.Tensor]]:
        """A step that returns the running mean of each loss term, and the batch's `RANKS`."""
        model, strategy = self.model, self.hardware.strategy
        model.log_ranks()
        compiled = tf.function(model.train_step, jit_compile=True, autograph=False)

        def on_replica(inputs: Any, labels: Any) -> tf.Tensor:
            return (compiled if self.hardware.xla else model.train_step)((inputs, labels))[RANKS]

        def step(inputs: Any, labels: Any) -> tuple[tf.Tensor, tf.Tensor]:
            with without_asserts():
                ranks = strategy.run(on_replica, args=(inputs, labels))
            terms = tf.stack([tracker.result() for tracker in self._trackers()])
            return terms, strategy.gather(ranks, axis=0)

        return tf.function(step, autograph=False, reduce_retracing=True)

    def _trackers(self) -> list[Any]:
        return [metric for metric in self.model.metrics if type(metric) is keras.metrics.Mean]

    def _train_epoch(self, train_step: Callable[..., tf.Tensor], batches: Any) -> dict[str, float]:
        progress, per_epoch = self.progress, self.batches.steps_per_epoch
        names = [tracker.name for tracker in self._trackers()]
        with self.hardware.strategy.scope():
            self.model.reset_metrics()
        done, title = (
            progress.step % per_epoch,
            f"Epoch {len(progress.history) + 1}/{self.epochs}",
        )
        bar = console.progress(range(done, per_epoch), title, per_epoch, initial=done)
        unread: list[tuple[int, tf.Tensor, tf.Tensor]] = []
        terms: dict[str, float] = {}
        with bar:
            for position in bar:
                inputs, labels = next(batches)
                labels = labels | self.teachers.labels(inputs, progress.step)
                means, ranks = train_step(inputs, labels)
                unread.append((progress.step, means, ranks))
                progress.step += 1
                last, timing = position + 1 == per_epoch, len(self._times) < _TIMED_STEPS
                due = not last and self._checkpoint_is_due()
                # Reading a result waits for the device, so it keeps a few steps behind.
                while len(unread) > (0 if last or timing or due else _STEPS_AHEAD):
                    step, means, ranks = unread.pop(0)
                    terms = dict(zip(names, means.numpy().tolist(), strict=True))
                    self._stop_unless_finite(terms, step)
                    course.record(progress, self.batches, step, ranks.numpy(), self.epochs)
                    bar.set_postfix_str(f"loss {terms['loss']:.4g}", refresh=False)
                if timing:
                    self._plan()
                if due and self._weights_are_finite():
                    self.checkpoints.save(self.variables, progress)
        return terms

    def _checkpoint_is_due(self, epoch_ended: bool = False) -> bool:
        return self.checkpoints.is_due(self.config.runtime.checkpoint_seconds, epoch_ended)

    def _plan(self) -> None:
        """Times the first steps, says how long the rest will take, and fits `trainer.minutes`."""
        self._times.append(time.monotonic())
        progress, per_epoch = self.progress, self.batches.steps_per_epoch
        if len(self._times) < _TIMED_STEPS:
            return
        # The first steps include tracing. An image takes about a third as long to validate.
        step = float(np.median(np.diff(self._times[1:])))
        epoch = step * (per_epoch + len(self.validation) / self.batches.batch_size / 3)
        if (minutes := self.config.trainer.minutes) and progress.epochs is None:
            fitting = min(self.hardware.each(int(60 * minutes / epoch)))
            progress.epochs = max(fitting, len(progress.history) + 1)
            self._set_pace()
        left = (self.epochs - progress.step / per_epoch) * epoch
        shown = (
            f"{left / 3600:.1f} hours"
            if left > 5400
            else f"{left / 60:.0f} min"
            if left > 90
            else f"{left:.0f} s"
        )
        console.log.info("%s will take about %s more.", counted(self.epochs, "epoch"), shown)

    def _set_pace(self) -> None:
        if self.pace is not None:
            self.pace.assign(self.config.trainer.epochs / self.epochs)

    def _validate(self) -> dict[str, float]:
        examples, scales = self.validation, self.data.scales
        size, cache = self.config.trainer.batch_size, self._validation
        batches = cache.batches(size) if cache else (x for x, _ in examples.batches(size, scales))
        predictions = joined(map(self.predictor, batches))
        errors = {
            f"val_{t}_mae": float(np.abs(predictions[t] - x)[~np.isnan(x)].mean(dtype="float64"))
            for t, x in examples.values(scales).items()
        }
        weights = 0 if self._weights_are_finite() else math.nan
        self._stop_unless_finite(errors | {"weights": weights}, self.progress.step)
        return errors

    def _keep_if_best(self, epoch: int, errors: dict[str, float]) -> None:
        # Each target counts by its share of its own range, whatever its units.
        error = sum(errors[f"val_{t}_mae"] / (s.high - s.low) for t, s in self.data.scales.items())
        best = self.progress.best_error
        if best is None or error <= best or self.config.trainer.keep == "last":
            self.checkpoints.keep_best(self.model.weights, epoch)
            self.progress.best_epoch, self.progress.best_error = epoch, error

    def _weights_are_finite(self) -> bool:
        return all(np.isfinite(weight.numpy()).all() for weight in self.model.weights)

    def _stop_unless_finite(self, terms: dict[str, float], step: int) -> None:
        if bad := [name for name, value in terms.items() if not math.isfinite(value)]:
            named = ", ".join(f"`{name}`" for name in bad if name != "loss" or len(bad) == 1)
            raise Diverged(
                f"Training stopped in epoch {len(self.progress.history) + 1}, at step "
                f"{step + 1}: not finite: {named}."
            )
