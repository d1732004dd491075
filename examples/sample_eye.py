"""Saves a test image of `rendered_eyes`, and prints the flags that give it to gaze_on_device.py."""

import argparse
import sys
from pathlib import Path

from PIL import Image

from keras_poe import console


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the PNG file to write")
    parser.add_argument("--index", type=int, default=0, help="which test image")
    args = parser.parse_args()
    console.start()
    console.load_tensorflow()
    import tensorflow_datasets as tfds

    import tfds_builders  # noqa: F401  Registers the builders.

    split = f"test[{args.index}:{args.index + 1}]"
    (eye,) = tfds.as_numpy(tfds.load("rendered_eyes", split=split))
    Image.fromarray(eye["image"]).save(args.output)
    truth = f"True gaze: pitch {eye['gaze_pitch']:+.1f} deg, yaw {eye['gaze_yaw']:+.1f} deg"
    print(truth, file=sys.stderr)
    print("--left {} --head_pose {:.2f} {:.2f}".format(args.output, *eye["head_pose"]))


if __name__ == "__main__":
    main()
