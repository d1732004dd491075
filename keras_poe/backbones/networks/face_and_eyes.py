"""iTracker (Krafka et al. 2016): gaze from a face, both eyes and the face's place in the frame."""

import keras
from keras import layers, ops

from keras_poe.backbones.networks.blocks import conv_relu, dense_relu
from keras_poe.backbones.networks.empty_batches import GuardedMaxPooling2D
from keras_poe.backbones.networks.inputs import (
    InputShapeError,
    Shapes,
    join,
    make_inputs,
    normalize,
)
from keras_poe.backbones.networks.local_response_normalization import LocalResponseNormalization
from keras_poe.backbones.records import RECORDS
from keras_poe.tensors import Tensor


def itracker(shapes: Shapes) -> keras.Model:
    """128 features from `image` (the face), `left_eye`, `right_eye` and `face_grid`."""
    images, vectors = make_inputs(shapes, RECORDS["itracker"].min_size)
    if (
        set(images) != {"image", "left_eye", "right_eye"}
        or set(vectors) != {"face_grid"}
        or images["left_eye"].shape != images["right_eye"].shape
    ):
        raise InputShapeError(
            "The inputs must be `image` (the face), `left_eye` and `right_eye` of one size, and "
            f"the vector `face_grid`. Received: shapes={shapes}"
        )
    eye_tower = _tower("eye_tower", images["left_eye"])
    eyes = dense_relu(
        join([eye_tower(images["left_eye"]), eye_tower(images["right_eye"])]), "eyes", 128
    )
    face = _tower("face_tower", images["image"])(images["image"])
    face = dense_relu(dense_relu(face, "face1", 128), "face2", 64)
    grid = dense_relu(dense_relu(vectors["face_grid"], "grid1", 256), "grid2", 128)
    feature = dense_relu(join([eyes, face, grid]), "feature", 128)
    return keras.Model(images | vectors, feature, name="itracker")


def _tower(name: str, like: Tensor) -> keras.Model:
    pixels = keras.Input(like.shape[1:])
    x = normalize(pixels, RECORDS["itracker"].normalization)
    x = conv_relu(x, "conv1", 96, 11, strides=4, padding="valid")
    x = LocalResponseNormalization()(GuardedMaxPooling2D(3, strides=2)(x))
    # Two groups as two layers: Keras compiles `groups=2` with XLA, which is slow on the CPU.
    halves = ops.split(x, 2, axis=-1)
    x = join([conv_relu(half, f"conv2.{group}", 128, 5) for group, half in enumerate(halves)])
    x = LocalResponseNormalization()(GuardedMaxPooling2D(3, strides=2)(x))
    x = conv_relu(conv_relu(x, "conv3", 384, 3), "conv4", 64, 1)
    return keras.Model(pixels, layers.Flatten()(x), name=name)
