"""Our networks' features against timm's, from the same checkpoints, on two photographs.

    python -m benchmarks.checkpoints [--peer_python PYTHON]

Each side normalises the raw pixels by its own record. The status is 1 if they disagree.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

import keras_poe as poe
from benchmarks.__main__ import table
from benchmarks.common import Row, Setup
from keras_poe import console

_NAMES = ("vgg16", "vgg16_fc6", "resnet50", "efficientnet_b0")
_SIZES = ((224, 224), (97, 128))  # Strides pad odd and even sides differently.
_TOLERANCE = 1e-4
_DIFFERENCE = "Largest difference, over the largest feature"


def compare(setup: Setup) -> Iterator[Row]:
    from keras_poe.backbones import checkpoints, records

    photos = [Image.fromarray(photo) for photo in load_sample_images().images]
    images = {
        f"{h}x{w}": np.stack([np.asarray(x.resize((w, h))) for x in photos]) for h, w in _SIZES
    }
    np.savez(given := setup.output_dir / "images.npz", allow_pickle=False, **images)
    for name in _NAMES:
        record = records.RECORDS[name]
        assert record.weights is not None
        model = record.weights.repository.removeprefix("timm/")
        if not (output := setup.output_dir / f"{model}.npz").exists():
            weights = checkpoints.fetch(record.weights, checkpoints.WEIGHTS_FILE)
            setup.peer("features", model, weights, given, output)
        for size, theirs in np.load(output).items():
            backbone = poe.build_backbone(name, {"image": images[size].shape[1:]})
            ours = backbone({"image": images[size]}).numpy()
            if record.embedding:  # Where an embedding's mean starts, and then timm's ReLU.
                kernel, bias = checkpoints.read_dense(record.weights, record.embedding)
                ours = np.maximum(ours @ kernel + bias, 0)
            gap = float(np.abs(ours - theirs).max() / np.abs(theirs).max())
            yield {"Backbone": name, "Size": size, _DIFFERENCE: gap}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer_python", default=sys.executable, help="one with PyTorch and timm")
    peer_python = parser.parse_args().peer_python
    console.start()
    console.load_tensorflow()
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)
    with tempfile.TemporaryDirectory() as folder:
        rows = list(compare(Setup(Path(folder), Path(folder), peer_python)))
    print(table(rows))
    if not all(row[_DIFFERENCE] < _TOLERANCE for row in rows):
        sys.exit(f"FAILED: a difference is above {_TOLERANCE:g}.")


if __name__ == "__main__":
    main()
