"""The folder of one run: what it holds, and who may write to it."""

import contextlib
import dataclasses
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from types import MappingProxyType
from typing import Any

import filelock

from keras_poe import console, files
from keras_poe.config import overrides, presets
from keras_poe.config.experiment import EvaluationConfig, ExperimentConfig
from keras_poe.data import format_1
from keras_poe.data.manifest import Schema
from keras_poe.errors import UserError
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.scale import Scale

FORMAT_VERSION = 2
_OWN_NAMES = (
    *("model.keras", "metrics.json", "report.html", "saved_model", "model.tflite", "config.yaml"),
    *("checkpoints", "examples.csv", "examples.npz", "predictions.csv", "calibration.csv"),
    *("calibration.npz", "suspects.csv", "teacher"),
)
# Where things are, and how the work is spread, may change while a run stays the same.
_MOVABLE: tuple[str, ...] = (
    "runtime.",
    "data.path",
    "data.image_dir",
    "data.tfds_dir",
    "data.manual_dir",
)
_MOVABLE += ("data.face_models", "data.unlabelled")
_CHANGED_DEFAULTS = ("model.embedding.noise", "augment.blur_share")
_STATE_TYPES = {"format_version": int, "data_fingerprint": str, "training": dict, "prices": dict}
_STATE_TYPES |= {"exports": dict, "statistics": dict, "preprocessing": dict, "notes": list}


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """`run.json` holds the format version, what the data decided, and how far the run has come."""

    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def state(self) -> dict[str, Any]:
        if not (path := self / "run.json").exists():
            return {}
        state = files.read_json(path)
        version = state.get("format_version") if isinstance(state, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade keras-poe."
            )
        try:
            needed = ["data_fingerprint", *["training", "prices"] * bool(state.get("finished"))]
            needed += ["preprocessing"] * (
                "training" in needed and version != 1 and not state.get("format_1_data")
            )
            for key, kind in _STATE_TYPES.items():
                if (key in state or key in ("format_version", *needed)) and type(
                    state[key]
                ) is not kind:
                    raise TypeError(key)
            if "training" in state:
                _ = [state["training"][key] for key in ("history", "best_epoch", "hardware")]
            if "preprocessing" in state:
                Preprocessing.from_config(state["preprocessing"])
            if version == 1:
                digests = state.get("export", {}).get("digests", [])
                made = {"precision": "float32", "digests": digests}
                state |= {
                    "format_1_data": True,
                    "exports": {"model.tflite": made} if digests else {},
                }
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged, or is not a keras_poe run's.") from error
        return state

    @property
    def finished(self) -> bool:
        return bool(self.state.get("finished"))

    @property
    def has_format_1_data(self) -> bool:
        """Whether its examples are read, decoded and split by the rules of release 0.1.0."""
        return bool(self.state.get("format_1_data"))

    @property
    def preprocessing(self) -> Preprocessing:
        if self.has_format_1_data:
            return format_1.preprocessing(self.load_config().data)
        if "preprocessing" not in (state := self.state):
            raise UserError(f"{self / 'run.json'} is damaged, or is not a keras_poe run's.")
        return Preprocessing.from_config(state["preprocessing"])

    @property
    def promises(self) -> EvaluationConfig:
        """The `evaluation` settings of the latest calibration."""
        config = self.load_config()
        # Before there was such a setting, coverage held on average.
        older = {} if "evaluation.coverage_by" in config.given else {"coverage_by": "average"}
        return dataclasses.replace(config.evaluation, **older | self.state.get("promises", {}))

    def update(self, **changes: Any) -> None:
        files.write_json(
            self / "run.json", {**self.state, "format_version": FORMAT_VERSION, **changes}
        )

    def load_config(self) -> ExperimentConfig:
        if not self.state:
            raise UserError(f"{self.path} is not the folder of a run. Make one with `train`.")
        path = self / "config.yaml"
        if not ({"data", "model"} <= (changes := overrides.read_file(path)).keys()):
            raise UserError(f"{path} is damaged, or is not a keras_poe run's.")
        return overrides.override(ExperimentConfig(), changes, str(path))

    def with_own_defaults(self, config: ExperimentConfig) -> ExperimentConfig:
        """`config`, with the defaults that this run began under if they have changed since."""
        if not (self.has_work and self.state and (self / "config.yaml").exists()):
            return config
        if "preset" in (own := self.load_config()).given:
            return config
        before = dict(overrides.settings(own))
        config = presets.filled(config, {key: before[key] for key in _CHANGED_DEFAULTS})
        config.given |= {"preset"}
        return config

    def require_model(self) -> None:
        self.load_config()
        if not (self / "model.keras").exists():
            if self.finished:
                raise UserError(
                    f"{self / 'model.keras'} is missing, and cannot be made again from the other "
                    "files. Restore it, or train into another --model_dir."
                )
            raise UserError(f"{self.path} has no model yet. Run its `train` command to the end.")

    def load_model(self) -> Any:
        """The `OrdinalRegressor`, whose metadata has its preprocessing."""
        self.require_model()
        model = load_keras(self / "model.keras")
        own = {"preprocessing": self.preprocessing.get_config()}
        model.metadata = MappingProxyType({**model.metadata, **own})
        return model

    def record_export(self, name: str, precision: str) -> None:
        """Notes that the file or folder `name` is an export of `model.keras` as it is now."""
        made = {"precision": precision, "digests": self._digests(name)}
        self.update(exports={**self.state.get("exports", {}), name: made})

    def current_export(self, name: str = "model.tflite") -> str | None:
        """The precision of that export, if neither it nor the model has changed since."""
        made = self.state.get("exports", {}).get(name)
        current = isinstance(made, dict) and made.get("digests") == self._digests(name)
        return made.get("precision") if current else None

    def check(self, config: ExperimentConfig, fingerprint: str | None = None) -> None:
        """Refuses a folder that holds anything but this very run, or nothing."""
        advice = "Choose another --model_dir."
        if not self.state:
            if taken := [name for name in _OWN_NAMES if os.path.lexists(self / name)]:
                raise UserError(f"{self.path} holds {taken[0]}, which no run made. {advice}")
            return
        if not self.has_work:  # Such as one that ran out of memory in its first epoch.
            return
        if (self / "config.yaml").exists():
            changed = [
                f"`{key}` was {old!r} and is now {new!r}"
                for key, (old, new) in overrides.differences(self.load_config(), config).items()
                if not key.startswith(_MOVABLE)
            ]
            if changed:
                raise UserError(f"{self.path} holds another run: {'; '.join(changed)}. {advice}")
        if fingerprint is not None and fingerprint != self.state["data_fingerprint"]:
            raise UserError(
                f"{self.path} holds a run on other images or labels. {advice} To continue this "
                f"run there with more labels, set `model.start_from={self.path}`."
            )

    @property
    def has_work(self) -> bool:
        """Whether any training has been stored, which another run must not take the place of."""
        stored = ("checkpoints/latest.npz", "model.keras", "round_1")
        over = self.finished or "diverged" in self.state
        return over or any((self / name).exists() for name in stored)

    def start(self, config: ExperimentConfig, fingerprint: str, **decided: Any) -> None:
        self.check(config, fingerprint)
        kept = self.state if self.has_work else {}
        state = {**kept, "format_version": FORMAT_VERSION, "data_fingerprint": fingerprint}
        files.write_json(self / "run.json", state | decided)
        files.write_text(self / "config.yaml", overrides.to_yaml(config))

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other processes from writing here. A kill releases the lock."""
        lock = filelock.FileLock(self / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout as error:
            raise UserError(f"Another process is writing to {self.path}.") from error
        except OSError as error:
            raise UserError(f"{self.path}: cannot write there ({error.strerror}).") from error
        try:
            yield
        finally:
            lock.release()

    def _digests(self, name: str) -> list[str]:
        return [
            files.digest(path)
            for x in ("model.keras", name)
            for path in sorted(files.files(self / x))
        ]


def load_keras(path: Path) -> Any:
    console.load_tensorflow()
    import keras  # Only now, since predicting through an export needs none of it.

    try:
        model = keras.saving.load_model(path, compile=False)
    except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
        raise UserError(f"{path}: cannot load the model: {str(error)[-300:]}") from error
    if not hasattr(model, "scales"):
        raise UserError(f"{path} does not hold an `OrdinalRegressor`.")
    return model


def schema_of(model: Any) -> Schema:
    """What an `OrdinalRegressor` expects. With no stored preprocessing, images are stretched."""
    declared = getattr(model.backbone, "inputs", None) or []
    inputs = model.backbone.input if declared else None
    inputs = inputs if isinstance(inputs, dict) else dict(zip(["image"], declared, strict=False))
    shapes = {name: tuple(x.shape[1:]) for name, x in inputs.items()}
    scales: dict[str, Scale] = dict(model.scales)
    if stored := model.metadata.get("preprocessing"):
        preprocessing = Preprocessing.from_config(stored)
        image = {"image": (*preprocessing.size, 3)}
        return Schema(scales, shapes | image, preprocessing)
    if len(shape := shapes.get("image", ())) != 3 or shape[2] != 3 or None in shape:
        raise UserError("This model takes no RGB `image` of a fixed size. Call it on arrays.")
    return Schema(scales, shapes, Preprocessing((shape[0], shape[1])))
