"""Inputs and conversions that the backbone tests share."""

import keras
import numpy as np
import tensorflow as tf

EYE = {"image": (36, 60, 3), "head_pose": (2,)}
PHONE = {
    "image": (48, 48, 3),
    "left_eye": (36, 36, 3),
    "right_eye": (36, 36, 3),
    "face_grid": (625,),
}


def random_inputs(shapes, rows=3):
    rng = np.random.default_rng(0)
    return {
        name: rng.integers(0, 256 if len(shape) == 3 else 2, (rows, *shape), dtype="uint8")
        for name, shape in shapes.items()
    }


def signature(shapes):
    return [{name: tf.TensorSpec((None, *shape), name=name) for name, shape in shapes.items()}]


def to_tflite(model, shapes, folder):
    """A TFLite file with a dynamic batch axis. The converter allows built-in ops only."""
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", lambda x: {"y": model(x)}, signature(shapes))
    archive.write_out(str(folder), verbose=False)
    return tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert()
