"""Saves timm's features of some images, from a checkpoint's file. Prints JSON.

python -m benchmarks.peer.features MODEL WEIGHTS IMAGES.npz OUTPUT.npz
"""

import json
import sys

import numpy as np
import timm
import torch


def main() -> None:
    name, weights, images, output = sys.argv[1:]
    model = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": weights})
    model.reset_classifier(0)
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    features = {}
    with torch.inference_mode():
        for key, pixels in np.load(images).items():
            batch = ((torch.from_numpy(pixels) / 255 - mean) / std).permute(0, 3, 1, 2)
            features[key] = model.eval()(batch).numpy()
    np.savez(output, **features)
    print(json.dumps({"timm": timm.__version__}))


if __name__ == "__main__":
    main()
