"""The time of each other thing that users call, with ResNet-18 on utkface."""

import contextlib
import functools
import tempfile

import numpy as np
import tensorflow as tf

import keras_poe as poe
from benchmarks.common import Row, Setup, median_seconds, seconds
from benchmarks.endurance import measure, write_images

_COUNTS = (1, 100, 10_000)


def interfaces(setup: Setup) -> list[Row]:
    config = setup.budget_config("utkface")
    folder, _ = setup.train("utkface-0", config)
    run = poe.load(folder.path)
    model = run.model
    times: dict[str, float] = {}
    with contextlib.closing(setup.prepare(config)) as data:
        images = data.test.plain(np.arange(max(_COUNTS)) % len(data.test))["image"]
        model.predict(images[:33], verbose=0)
        for count in _COUNTS:
            call = functools.partial(model.predict, images[:count], verbose=0)
            name = f"`model.predict`, {count:,}"
            times |= median_seconds({name: call}, 9) if count <= 100 else {name: seconds(call)}
        run.export()  # As `train` does by default.
        times["`metrics.json` and the report, 1,600 test images"] = seconds(
            lambda: run.evaluate(output_dir=setup.output_dir / "report")
        )
    saved, lite = setup.output_dir / "saved_model", setup.output_dir / "model.tflite"
    for name, export, path in (
        ("SavedModel", poe.export.saved_model, saved),
        ("TFLite", poe.export.tflite, lite),
    ):
        times[f"Export to {name}"] = seconds(
            functools.partial(export, model, path, images[:16], verbose=False)
        )
    loaded, runner = tf.saved_model.load(str(saved)), poe.export.load_tflite(lite, num_threads=2)
    for count in _COUNTS[:2]:
        signature, batch = loaded.signatures["serving_default"], images[:count]
        times |= median_seconds(
            {f"SavedModel, {count}": functools.partial(signature, image=batch)}, 9
        )
        times |= median_seconds({f"TFLite, {count}": functools.partial(runner, batch)}, 9)
    for count in _COUNTS:
        flags = [f"--model_dir={folder.path}", f"--data={write_images(setup.output_dir, count)}"]
        output = f"--output={setup.output_dir / 'out.csv'}"
        folder_of_images = write_images(setup.output_dir, count).parent
        times[f"`Run.predict`, {count:,}"] = seconds(
            functools.partial(poe.load(folder.path).predict, folder_of_images)
        )
        times[f"`keras-poe predict`, {count:,}"] = measure("predict", *flags, output)[0]
    times["Building `rendered_eyes`, 35,000 images"] = seconds(_build_eyes)
    return [{"Call, images": name, "Seconds": value} for name, value in times.items()]


def _build_eyes() -> None:
    import tensorflow_datasets as tfds

    import tfds_builders  # noqa: F401  Registers the builders.

    with tempfile.TemporaryDirectory() as folder:
        tfds.builder("rendered_eyes", data_dir=folder).download_and_prepare()
