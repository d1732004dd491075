"""`train`, `load` and `Run`: the one way in, for Python and the commands alike.

Predicting through a TFLite file needs no TensorFlow, and mistakes in the data are found before it
loads. So the parts that need it are imported where they are used.
"""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from keras_poe import console, files
from keras_poe.config import checks, overrides
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.console import log
from keras_poe.data import stored
from keras_poe.data.labels import read_images
from keras_poe.data.prepared import ReadBuilder
from keras_poe.data.run_folder import RunFolder
from keras_poe.errors import UserError
from keras_poe.evaluation import predictions
from keras_poe.evaluation.opened import Opened, PathLike, Settings
from keras_poe.evaluation.personalizing import Samples
from keras_poe.runtime.faces import model_files
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.text import counted
from keras_poe.training import session

# Up to here, importing TensorFlow takes longer than even a GPU could win back.
_MAX_LITE_IMAGES = 2_000


def train(
    table: Any,
    targets: str | Sequence[str] | None = None,
    model_dir: PathLike | None = None,
    settings: Settings = None,
    *,
    grades: Sequence[str] | None = None,
    image_dir: PathLike | None = None,
    preset: str | None = None,
) -> "Run":
    """Trains, calibrates, tests and exports a model. The same call resumes a stopped run.

    Args:
        table: A DataFrame, a label file, or a folder with a folder for each grade. A DataFrame's
            images are paths, PIL images or arrays.
        targets: The columns to predict. It can be left out if only one column could be meant.
        model_dir: The folder for the run's files; by default, a new one under `runs/`.
        settings: Any other settings, by dotted or nested keys: `{"trainer.epochs": 5}`.
        grades: The names of grades, lowest first.
        image_dir: Where the images are. By default that is below the label file's folder, or for
            a DataFrame, the working directory.
        preset: `"accurate"`, the default; `"fast"`, for a first answer; or `"phone"`.

    Raises:
        UserError: A `ValueError` that names what is wrong with the data or the settings.
    """
    config = overrides.from_arguments(
        table, settings, preset, targets=targets, grades=grades, image_dir=image_dir
    )
    if model_dir is None:
        model_dir = next(x for n in range(1, 10**9) if not (x := Path("runs", f"run_{n}")).exists())
    return train_config(config, model_dir, None if config.data.path else table) or Run(model_dir)


def train_config(
    config: ExperimentConfig,
    model_dir: PathLike,
    table: Any = None,
    read_builder: ReadBuilder | None = None,
) -> "Run | None":
    """`train`, from a whole config. Of several workers, only the chief gets the run."""
    folder = RunFolder(Path(model_dir).expanduser())
    if not session.train(config, folder, render, table, read_builder):
        return None
    console.results(files.read_json(folder / "metrics.json"))
    console.say(f"The model and its results are in {folder.path}")
    return Run(folder.path, read_builder)


def render(evidence: Any) -> str:
    from keras_poe.report import page  # It loads matplotlib and scikit-learn.

    return page.render(evidence)


def load(path: PathLike) -> "Run":
    """Opens a run's folder; or a `.tflite` export, which predicts without TensorFlow."""
    return Run(path)


class Run:
    """A trained model, from `train` or `load`.

    Every method that reads data takes `image_dir`, and `settings` such as `data.columns`.

    Attributes:
        path: The run's folder, or the `.tflite` or `.keras` file.
    """

    def __init__(self, path: PathLike, read_builder: ReadBuilder | None = None) -> None:
        self._opened = Opened(path, read_builder)
        self.path = self._opened.path
        if self._opened.folder:
            model_files.name_folder(self._opened.folder.load_config().data.face_models)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def model(self) -> Any:
        """The `OrdinalRegressor`."""
        return self._opened.model

    @property
    def preprocessing(self) -> Preprocessing:
        """Call it on a picture to get the pixels that the model and its exports take."""
        return (
            self._opened.predictor().schema.preprocessing
            if self._opened.is_file
            else self._opened.whole_run("open").preprocessing
        )

    @property
    def metrics(self) -> dict[str, Any]:
        """What the run's `metrics.json` holds."""
        return files.read_json(self._opened.whole_run("read the metrics of") / "metrics.json")

    def predict(
        self,
        images: Any,
        probabilities: bool = False,
        *,
        image_dir: PathLike | None = None,
        settings: Settings = None,
        personalize: Any = None,
    ) -> Any:
        """A DataFrame with a row for each image, in input order.

        Args:
            images: A DataFrame, a label file or a folder; or a list of paths, PIL images or
                arrays, of any sizes; or one of those.
            probabilities: Whether to add a column with the probability of each level.
            image_dir: As in `train`.
            settings: As in `train`. `data.crop="face"` also serves a model of cropped faces.
            personalize: A table of a few labelled images of the same person, which correct the
                numeric targets. See docs/gaze.md.

        An image that cannot be read has no prediction, and its cause in the column `error`.
        """
        columns = self.prediction_columns(images, probabilities, image_dir, settings, personalize)
        if failures := [cause for cause in next(reversed(columns.values())) if cause]:
            count = counted(len(failures), "image")
            log.warning(
                "No prediction for %s; see the column `error`. The first: %s.", count, failures[0]
            )
        return predictions.as_frame(columns, images.index if hasattr(images, "iloc") else None)

    def prediction_columns(
        self,
        images: Any,
        probabilities: bool,
        image_dir: PathLike | None,
        settings: Settings,
        personalize: Any = None,
    ) -> predictions.Columns:
        """What `predict` gives, as a dict of arrays."""
        if probabilities and personalize is not None:
            raise UserError("Probabilities cannot be personalised. Ask for one of the two.")
        predictor = self._opened.predictor(lite=True)
        crop, settings = _face_settings(settings, "data.crop")
        config = self._opened.config_for(images, image_dir, settings)
        manifest = read_images(images, config.data, predictor.schema)
        for note in manifest.notes:
            log.info("%s", note)
        if len(manifest) > _MAX_LITE_IMAGES:
            predictor = self._opened.predictor()
        if crop is not None:
            changed = dataclasses.replace(predictor.schema.preprocessing, face=crop == "face")
            schema = predictor.schema._replace(preprocessing=changed)
            predictor = dataclasses.replace(predictor, schema=schema)
        if personalize is None:
            return predictions.predict(predictor, manifest, probabilities)
        reading = self._opened.config_for(personalize, image_dir, settings).data
        samples = Samples(personalize, reading, predictor)
        return samples.applied(predictions.predict(predictor, manifest), manifest)

    def evaluate(
        self,
        table: Any = None,
        output_dir: PathLike | None = None,
        probabilities: bool = False,
        *,
        image_dir: PathLike | None = None,
        settings: Settings = None,
    ) -> dict[str, Any]:
        """Tests the model, and returns what `metrics.json` holds.

        That file, `predictions.csv` and `report.html` are written to `output_dir`.

        Args:
            table: Labelled images, as in `train`; by default, the run's test split. If rows are
                marked as test, only those are used. What the model has seen is left out.
            output_dir: By default the run's folder for its own test, and otherwise a folder under
                `evaluations/`.
            probabilities: As in `predict`.
            image_dir: As in `train`.
            settings: As in `train`.
        """
        _, settings = _face_settings(settings)
        console.load_tensorflow()
        from keras_poe.evaluation import results

        if output_dir is not None:
            results.check_replaceable(Path(output_dir).expanduser())
        predictor, own = (
            self._opened.predictor(),
            self._opened.stored(image_dir=image_dir if table is None else None)
            if self._opened.folder
            else None,
        )
        if own and "training" not in own.folder.state:
            raise UserError(
                f"{own.folder.path} is not finished. Run its `train` command to the end."
            )
        notes = []
        if own and (table is None or (own.is_label_file(table) and not (image_dir or settings))):
            notes = ["The label file has changed since the model was trained."] * own.has_changed
            table = own.config.path if own.has_changed else None
        config = self._opened.config_for(table, image_dir, settings)
        if table is not None:
            examples, more = stored.held_out(table, config.data, predictor.schema, "test", own)
        elif own:
            examples, more = stored.unseen_test(own.examples("test"), own)
            notes = own.folder.state.get("notes", [])
        else:
            raise UserError(
                f"{self.path} is outside its run's folder. Give it labelled images, as --data."
            )
        with contextlib.closing(examples):
            if output_dir is None:
                output_dir = self._opened.results_folder(table, examples.digest())
            output_dir = Path(output_dir).expanduser()
            results.check_replaceable(output_dir)
            for note in notes + more:
                log.info("%s", note)
            arguments = (
                output_dir,
                config,
                self._opened.folder,
                notes + more,
                render,
                probabilities,
            )
            metrics = results.write(predictor, examples, *arguments)
        console.results(metrics)
        console.say(f"metrics.json, predictions.csv and report.html are in {output_dir}")
        return metrics

    def calibrate(
        self,
        table: Any = None,
        coverage: float | None = None,
        tolerable_error: float | Mapping[str, float] | None = None,
        *,
        image_dir: PathLike | None = None,
        settings: Settings = None,
    ) -> dict[str, Any]:
        """Fits the intervals again, without training, and rewrites the run's exports and results.

        What is not given stays as it was in the last calibration.

        Args:
            table: Labelled images, as in `train`, such as those of a new camera. If rows are
                marked as validation, only those are used. What was trained on is left out.
            coverage: The chance that an interval holds its label.
            tolerable_error: A mean absolute error, or one by target, for `T_accepted`. 0 turns
                that off.
            image_dir: As in `train`.
            settings: Those for reading, and `evaluation.coverage_by` and `evaluation.decisions`.

        Returns:
            The `Calibration` of each target.
        """
        folder = self._opened.whole_run("calibrate")
        if not folder.finished:
            raise UserError(f"{folder.path} is not finished. Run its `train` command to the end.")
        settings = _face_settings(settings)[1]
        config = self._opened.config_for(table, image_dir, settings, promises=True)
        own = self._opened.stored(image_dir=image_dir if table is None else None)
        console.load_tensorflow()
        from keras_poe.evaluation import recalibrating

        model = self.model
        try:
            with folder.locked():
                recalibrating.recalibrate(
                    model, own, config, table, coverage, tolerable_error, render
                )
        except BaseException:
            del self._opened.model  # It may hold a part of the new calibration, and is loaded anew.
            raise
        return model.calibration

    def export(
        self,
        quantize: str | None = None,
        output: PathLike | None = None,
        *,
        table: PathLike | None = None,
        image_dir: PathLike | None = None,
    ) -> Any:
        """Writes a TFLite file, and brings `saved_model/` up to date. Each is checked first.

        Args:
            quantize: `"float16"` or `"int8"`. Only int8 needs the run's images.
            output: The file; by default, the run's `model.tflite`.
            table: The run's label file or folder, if it has moved.
            image_dir: The folder of its images, if they have moved.

        Returns:
            The file's `ExportReport`, which also serves as its path.
        """
        folder = self._opened.whole_run("export")
        if quantize not in (None, "float16", "int8"):
            raise UserError(f'`quantize` must be "float16" or "int8". Received: {quantize!r}')
        model, own = self.model, self._opened.stored(table, image_dir)
        from keras_poe.export import of_run

        path = None if output is None else Path(output).expanduser()
        with folder.locked():
            reports = of_run.export(model, folder, own.examples, quantize, path)
        for report in reports:
            (log.info if path and files.is_stream(path) else console.say)(str(report))
        return reports[-1]


def _face_settings(settings: Settings, *more: str) -> tuple[str | None, Settings]:
    """Names the folder of `data.face_models`; gives any `data.crop`, and the other settings.

    `data.crop` stays among the others, which refuse it, unless it is in `more`.
    """
    asked = overrides.override(ExperimentConfig(), settings or {}, "settings")
    if not (taken := asked.given & {"data.face_models", *more}):
        return None, settings
    checks.check(asked)
    model_files.name_folder(asked.data.face_models)
    rest = {key: x for key, x in overrides.settings(asked) if key in asked.given - taken}
    return asked.data.crop if "data.crop" in taken else None, rest
