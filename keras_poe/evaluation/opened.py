"""What a path holds: a run's folder or one model's file, with its settings and its data."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_poe.config import checks, overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.data import stored
from keras_poe.data.prepared import ReadBuilder
from keras_poe.data.run_folder import RunFolder, load_keras
from keras_poe.errors import UserError
from keras_poe.evaluation.predictor import Predictor
from keras_poe.text import listed

PathLike = str | os.PathLike[str]
Settings = Mapping[str, Any] | None
# The settings that say how to read a table, and so can differ for each.
_READING = frozenset(
    f"data.{key}"
    for key in ("image_dir", "columns", "subject_pattern", "missing_values", "allow_outliers")
)
_PROMISES = {"evaluation.coverage_by", "evaluation.decisions"}  # And these, for each calibration.


class Opened:
    """
    Attributes:
        folder: The run's; for a file, that of the run which it lies in, if any.
    """

    def __init__(self, path: PathLike, read_builder: ReadBuilder | None) -> None:
        given, self._read_builder = Path(path).expanduser(), read_builder
        self.path, self.is_file = given.absolute(), given.is_file()
        self._exports: dict[Path, Predictor] = {}
        self._stamp: Any = None
        folder = RunFolder(self.path.parent if self.is_file else self.path)
        self.folder: RunFolder | None = folder
        if not self.is_file:
            RunFolder(given).require_model()
            return
        try:  # A file in its run's folder knows what the run has seen.
            self.folder = folder if "training" in folder.state and folder.load_config() else None
        except UserError:
            self.folder = None
        self.predictor()  # Refuses what is not a model.

    @functools.cached_property
    def model(self) -> Any:
        if not self.is_file:
            return self.whole_run("open").load_model()
        if self.path.suffix != ".keras":
            raise UserError(f"{self.path} is an export. Load its run's folder for the Keras model.")
        if self.folder and self.path.name == "model.keras":
            return self.folder.load_model()
        return load_keras(self.path)

    def whole_run(self, action: str) -> RunFolder:
        if self.is_file or self.folder is None:
            raise UserError(f"Cannot {action} {self.path} alone. Give its run's folder.")
        return self.folder

    def predictor(self, lite: bool = False) -> Predictor:
        """With `lite`, the run's float32 export if it is up to date, which spares TensorFlow."""
        folder = self.folder
        if self.is_file and self.path.suffix != ".keras":
            return self._export(self.path)
        # A caller who has the model may have calibrated or trained it since.
        if lite and not self.is_file and "model" not in vars(self) and folder and self._is_current:
            return self._export(folder / "model.tflite")
        return Predictor.of_model(self.model)

    @property
    def _is_current(self) -> bool:
        paths = [self.path / name for name in ("model.keras", "model.tflite", "run.json")]
        stamp = [(x.st_mtime_ns, x.st_ino) for x in map(Path.stat, filter(Path.exists, paths))]
        if stamp != self._stamp:  # Hashing both files takes longer than predicting on an image.
            self._stamp, self._exports = stamp, {}
            self._precision = RunFolder(self.path).current_export()
        return self._precision == "float32"

    def _export(self, path: Path) -> Predictor:
        if path not in self._exports:
            old = self.folder and self.folder.has_format_1_data and self.folder.preprocessing
            self._exports[path] = Predictor.of_export(path, old or None)
        return self._exports[path]

    def stored(self, table: Any = None, image_dir: PathLike | None = None) -> stored.StoredData:
        """The run's own data, which may have moved to `table` or `image_dir`."""
        assert self.folder is not None
        config = self.folder.load_config().data
        config.path = str(Path(table).expanduser().absolute()) if table else config.path
        config.image_dir = (
            str(Path(image_dir).expanduser().absolute()) if image_dir else config.image_dir
        )
        return stored.StoredData(self.folder, config, self._read_builder)

    def config_for(
        self, table: Any, image_dir: PathLike | None, settings: Settings, promises: bool = False
    ) -> ExperimentConfig:
        """The run's settings, with those that say how to read another table."""
        config = self.folder.load_config() if self.folder else ExperimentConfig()
        config.data.columns.pop("box", None)  # The model's preprocessing has it.
        config.given = frozenset()
        if table is not None:
            path = (
                str(Path(table).expanduser().absolute())
                if isinstance(table, str | os.PathLike)
                else ""
            )
            kept = config.data.image_dir if path and path == config.data.path else ""
            config.data.path, config.data.builder, config.data.image_dir = path, "", kept
        config = overrides.override(config, settings or {}, "settings")
        if fixed := sorted(config.given - (free := _READING | (_PROMISES if promises else set()))):
            raise UserError(
                f"`{fixed[0]}` is fixed by training. These are not: {listed(sorted(free))}."
            )
        config.data.image_dir = os.fspath(image_dir or config.data.image_dir)
        checks.check_data(config.data)
        return config

    def results_folder(self, table: Any, digest: str) -> Path:
        if table is None and self.path == (self.folder and self.folder.path):
            return self.path
        name = (
            Path(table).stem
            if isinstance(table, str | os.PathLike)
            else "test"
            if table is None
            else "table"
        )
        model = f"{self.path.name}-" if self.is_file else ""
        return (
            (self.path.parent if self.is_file else self.path)
            / "evaluations"
            / f"{model}{name}-{digest[:6]}"
        )
