"""Estimates gaze from eye patches with an exported model. Needs no TensorFlow and no keras_poe.

    pip install ai-edge-litert numpy pillow
    python gaze_on_device.py model.tflite --left left.png --right right.png --head_pose 5 -10

Angles are in degrees. Positive pitch is up, and positive yaw is towards the picture's left.
"""

import argparse
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image, ImageDraw, ImageOps

TARGETS = ("gaze_pitch", "gaze_yaw")
TILE_WIDTH = 480
Gaze = dict[str, Any]


class GazeModel:
    def __init__(self, path: Path) -> None:
        with zipfile.ZipFile(path) as archive:
            self.metadata = json.loads(archive.read("metadata.json"))
        if not set(TARGETS) <= set(self.metadata["targets"]):
            raise ValueError(f"{path} predicts {list(self.metadata['targets'])}, not gaze")
        self.run = Interpreter(str(path)).get_signature_runner("serving_default")

    def __call__(self, patch: Image.Image, head_pose: list[float], right: bool) -> Gaze:
        """The model knows left eyes. A right eye is mirrored, which negates every yaw."""
        specs = self.metadata["inputs"]
        _, height, width, _ = specs["image"]["shape"]
        pixels = np.asarray(patch.resize((width, height), Image.Resampling.BILINEAR))
        pitch, yaw = head_pose
        given = {
            "image": pixels[:, ::-1] if right else pixels,
            "head_pose": [pitch, -yaw if right else yaw],
        }
        outputs = self.run(**{key: np.array([given[key]], specs[key]["dtype"]) for key in specs})
        gaze = {key: value[0] for key, value in outputs.items() if value.ndim == 1}
        if right:
            gaze["gaze_yaw"] = -gaze["gaze_yaw"]
            if "gaze_yaw_lower" in gaze:
                lower, upper = gaze["gaze_yaw_lower"], gaze["gaze_yaw_upper"]
                gaze["gaze_yaw_lower"], gaze["gaze_yaw_upper"] = -upper, -lower
        return gaze


def interval(gaze: Gaze, target: str) -> tuple[float, float]:
    """The calibrated interval, or one deviation either way if the model has none."""
    value, std = gaze[target], gaze[f"{target}_std"]
    return gaze.get(f"{target}_lower", value - std), gaze.get(f"{target}_upper", value + std)


def is_sure(gaze: Gaze, max_std: float | None) -> bool:
    if max_std is not None:
        return all(gaze[f"{target}_std"] <= max_std for target in TARGETS)
    return all(gaze.get(f"{target}_accepted", True) for target in TARGETS)


def describe(gaze: Gaze, target: str, metadata: dict[str, Any]) -> str:
    calibration = metadata["targets"][target]["calibration"]
    kind = f"{100 * calibration['coverage']:g}%" if calibration else "uncalibrated"
    lower, upper = interval(gaze, target)
    name = target.removeprefix("gaze_")
    return f"{name} {gaze[target]:+.1f} deg ({kind}: {lower:+.1f} to {upper:+.1f})"


def draw(patch: Image.Image, gaze: Gaze, sure: bool) -> Image.Image:
    """The patch, enlarged, with the gaze arrow and the region in which its tip may lie."""
    size = (TILE_WIDTH, max(1, TILE_WIDTH * patch.height // patch.width))
    picture = patch.resize(size, Image.Resampling.BICUBIC)
    pen, centre = ImageDraw.Draw(picture, "RGBA"), np.array(size) / 2
    color = (0, 230, 255) if sure else (255, 150, 0)

    def tip(pitch: Any, yaw: Any) -> np.ndarray:
        pitch, yaw = np.radians(pitch), np.radians(yaw)
        return centre - min(size) * np.stack([np.cos(pitch) * np.sin(yaw), np.sin(pitch)], -1)

    (down, up), (right, left) = (interval(gaze, target) for target in TARGETS)
    pitches = np.linspace(down, up, 9)
    outline = tip(np.r_[pitches, pitches[::-1]], np.repeat([left, right], 9))
    pen.polygon(outline.ravel().tolist(), fill=(*color, 70), outline=color)
    end = tip(gaze["gaze_pitch"], gaze["gaze_yaw"])
    x, y = 12 * (end - centre) / max(float(np.linalg.norm(end - centre)), 12.0)
    barbs = [end - (x + side * y, y - side * x) for side in (0.5, -0.5)]
    for start in (centre, *barbs):
        pen.line([*start, *end], fill=color, width=3)
    if not sure:
        pen.text((8, 6), "too unsure", fill=color, font_size=20, stroke_width=2, stroke_fill=0)
    return picture


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a .tflite file from keras-poe")
    parser.add_argument("--left", type=Path, nargs="+", default=[], help="patches of a left eye")
    parser.add_argument("--right", type=Path, nargs="+", default=[], help="patches of a right eye")
    parser.add_argument("--head_pose", type=float, nargs=2, metavar=("PITCH", "YAW"))
    parser.add_argument("--max_std", type=float, help="replaces the model's rule for 'too unsure'")
    parser.add_argument("--output", type=Path, default=Path("gaze.png"), help="the picture")
    args = parser.parse_args()
    eyes = [(path, side) for side in ("left", "right") for path in getattr(args, side)]
    if not eyes:
        parser.error("give at least one patch, with --left or --right")
    if args.output.resolve() in [path.resolve() for path, _ in eyes]:
        parser.error(f"{args.output} is an input: give another --output")
    if not np.isfinite(args.head_pose or 0).all():
        parser.error("--head_pose must be two finite angles")

    try:
        model, tiles = GazeModel(args.model), []
        if "head_pose" in model.metadata["inputs"] and args.head_pose is None:
            parser.error("this model needs --head_pose PITCH YAW")
        for path, side in eyes:
            patch = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
            gaze = model(patch, args.head_pose or [0, 0], side == "right")
            sure = is_sure(gaze, args.max_std)
            angles = ", ".join(describe(gaze, target, model.metadata) for target in TARGETS)
            print(f"{path} ({side} eye): {angles}{'' if sure else ', too unsure'}")
            tiles.append(draw(patch, gaze, sure))
        sheet = Image.new("RGB", (TILE_WIDTH * len(tiles), max(tile.height for tile in tiles)))
        for index, tile in enumerate(tiles):
            sheet.paste(tile, (TILE_WIDTH * index, 0))
        sheet.save(args.output)
    except zipfile.BadZipFile:
        parser.error(f"{args.model} is not a TFLite file from keras-poe")
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
