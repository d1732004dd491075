"""The folder of one run: what it holds, and who may write to it."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from recipes import files
from recipes.config import overrides
from recipes.config.experiment import ExperimentConfig
from recipes.errors import UserError

if TYPE_CHECKING:
    from keras_poe import OrdinalRegressor

FORMAT_VERSION = 1
_OUTPUTS = ("model.keras", "metrics.json", "report.html", "saved_model", "model.tflite")
# Where things are, and how the work is spread, may change while a run stays the same.
_MOVABLE = ("runtime.", "data.path", "data.tfds_dir", "data.manual_dir")


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """`run.json` holds the format version, the data's fingerprint, and whether the run ended."""

    path: Path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def state(self) -> dict[str, Any]:
        if not (self / "run.json").exists():
            return {}
        state = files.read_json(self / "run.json")
        if state["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {state['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}. Upgrade keras-poe."
            )
        return state

    @property
    def finished(self) -> bool:
        return bool(self.state.get("finished"))

    def update(self, **changes: Any) -> None:
        files.write_json(
            self / "run.json", {**self.state, "format_version": FORMAT_VERSION, **changes}
        )

    def load_config(self) -> ExperimentConfig:
        if not (self.state and (self / "config.yaml").exists()):
            raise UserError(f"{self.path} is not the folder of a run. Make one with `train`.")
        path = self / "config.yaml"
        return overrides.override(ExperimentConfig(), overrides.read_file(path), str(path))

    def require_model(self) -> None:
        self.load_config()
        if not (self / "model.keras").exists():
            raise UserError(f"{self.path} has no model yet. Run its `train` command to the end.")

    def load_model(self) -> OrdinalRegressor:
        self.require_model()
        path = self / "model.keras"
        import keras

        import keras_poe  # noqa: F401  Registers the layers.

        try:
            return keras.saving.load_model(path, compile=False)
        except (OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile) as error:
            raise UserError(f"{path}: cannot load the model: {str(error)[-300:]}") from error

    def record_export(self, targets: list[str]) -> None:
        """Notes that `model.tflite` is the float32 export of `model.keras`."""
        self.update(export={"targets": targets, "digests": self._digests()})

    def current_export(self) -> dict[str, Any] | None:
        """That note, if neither file has changed since."""
        export = self.state.get("export")
        return export if export and export["digests"] == self._digests() else None

    def _digests(self) -> list[str]:
        digests = []
        for path in filter(Path.exists, [self / "model.keras", self / "model.tflite"]):
            with path.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        return digests

    def check(self, config: ExperimentConfig, fingerprint: str | None = None) -> None:
        """Refuses a folder that holds anything but this very run, or nothing."""
        advice = "Choose another --model_dir, or delete this one."
        if not self.state:
            names = (*_OUTPUTS, "config.yaml", "checkpoints")
            if taken := [name for name in names if (self / name).exists()]:
                raise UserError(f"{self.path} holds {taken[0]}, which no run made. {advice}")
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
            raise UserError(f"{self.path} holds a run on other images or labels. {advice}")

    def start(self, config: ExperimentConfig, fingerprint: str) -> None:
        self.check(config, fingerprint)
        self.update(data_fingerprint=fingerprint)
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
