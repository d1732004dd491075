"""Times PyTorch's training step, input pipeline and one-image latency, and prints JSON.

    python -m benchmarks.peer.speed training --image_size 112 --batch_size 32
    python -m benchmarks.peer.speed pipeline --label_file D/utkface/labels.csv --image_size 64
    python -m benchmarks.peer.speed latency --image_size 112

Each measure is taken in several configurations, and `best` is the fastest of them.
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import timm
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset
from torchvision.io import decode_image
from torchvision.transforms import v2

from benchmarks.budget import BATCH_SIZE, MAX_SHIFT
from benchmarks.peer.environment import versions

MODELS = ("resnet18", "mobilenetv3_small_100")
LAYOUTS = {"channels_first": torch.contiguous_format, "channels_last": torch.channels_last}
PRECISIONS = ("float32", "bfloat16")
WORKERS = (0, 2)


def median_seconds(call: Callable[[], object], args: argparse.Namespace) -> float:
    """The median time of `args.steps` calls, after `args.warmup` others."""
    seconds = []
    for _ in range(args.warmup + args.steps):
        started = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[args.warmup :])


def model_and_images(
    name: str, layout: str, count: int, args: argparse.Namespace
) -> tuple[nn.Module, Tensor]:
    """An untrained model and `count` random images, both in the given memory layout."""
    model = timm.create_model(name, num_classes=args.outputs)
    images = torch.randn(count, 3, *args.image_size)
    return model.to(memory_format=LAYOUTS[layout]), images.to(memory_format=LAYOUTS[layout])


def training_rate(name: str, precision: str, layout: str, args: argparse.Namespace) -> float:
    """Images a second through the forward pass, cross-entropy, the backward pass and Adam."""
    model, images = model_and_images(name, layout, args.batch_size, args)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        # Fresh labels keep the model from memorizing the batch, and gradients from vanishing.
        labels = torch.randint(args.outputs, (args.batch_size,))
        with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
            loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return args.batch_size / median_seconds(step, args)


def training(args: argparse.Namespace) -> dict[str, Any]:
    rates: dict[str, dict[str, Any]] = {name: {} for name in args.models}
    for name, precision in itertools.product(args.models, PRECISIONS):
        by_layout = {layout: training_rate(name, precision, layout, args) for layout in LAYOUTS}
        rates[name][precision] = with_best(by_layout, max)
    for by_precision in rates.values():
        by_precision["best"] = max(by_precision[precision]["best"] for precision in PRECISIONS)
    return {"images_per_second": rates}


def latency(args: argparse.Namespace) -> dict[str, Any]:
    torch.set_num_threads(1)

    def milliseconds(name: str, layout: str) -> float:
        model, image = model_and_images(name, layout, 1, args)
        model.eval()
        with torch.inference_mode():
            return 1000 * median_seconds(lambda: model(image), args)

    return {
        "milliseconds": {
            name: with_best({layout: milliseconds(name, layout) for layout in LAYOUTS}, min)
            for name in args.models
        }
    }


class ImageFiles(Dataset):
    """A label file's training images: decoded, resized, shifted and mirrored, as uint8."""

    def __init__(self, label_file: Path, size: tuple[int, int], limit: int | None) -> None:
        table = pd.read_csv(label_file)
        if "split" in table:
            table = table[table["split"] == "train"]
        self.paths = [str(label_file.parent / name) for name in table["image"]][:limit]
        self.transform = v2.Compose(
            [v2.Resize(size), v2.RandomCrop(size, padding=MAX_SHIFT), v2.RandomHorizontalFlip()]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(decode_image(self.paths[index], mode="RGB")), index


def pipeline(args: argparse.Namespace) -> dict[str, Any]:
    files = ImageFiles(args.label_file, args.image_size, args.limit)
    for path in files.paths:  # So that no configuration pays for a cold disk cache.
        Path(path).read_bytes()

    def seconds(workers: int) -> float:
        started = time.perf_counter()
        loader = DataLoader(
            files,
            args.batch_size,
            shuffle=True,
            num_workers=workers,
            persistent_workers=workers > 0,
        )
        for _ in range(args.epochs):
            for _batch in loader:
                pass
        return time.perf_counter() - started

    times = with_best({f"{workers}_workers": seconds(workers) for workers in WORKERS}, min)
    images = args.epochs * len(files)
    return {"images": images, "seconds": times, "images_per_second": images / times["best"]}


def with_best(figures: dict[str, float], pick: Callable[..., float]) -> dict[str, float]:
    return {**figures, "best": pick(figures.values())}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive number, received {text}")
    return int(text)


def image_size(text: str) -> tuple[int, int]:
    """Height and width, from "64" or "64x128"."""
    height, _, width = text.partition("x")
    return positive(height), positive(width or height)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="measure", required=True)
    train = commands.add_parser("training", help="images a second for a whole training step")
    load = commands.add_parser("pipeline", help="seconds for a DataLoader to read JPEG files")
    infer = commands.add_parser("latency", help="milliseconds for one image on one thread")
    for command, function in ((train, training), (load, pipeline), (infer, latency)):
        command.set_defaults(function=function)
        command.add_argument("--image_size", type=image_size, required=True, help="64 or 64x128")
    for command in (train, load):
        command.add_argument("--batch_size", type=positive, default=BATCH_SIZE)
    for command, warmup, steps in ((train, 3, 10), (infer, 20, 200)):
        command.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
        command.add_argument("--outputs", type=positive, default=100, help="width of the head")
        command.add_argument("--warmup", type=positive, default=warmup)
        command.add_argument("--steps", type=positive, default=steps)
    load.add_argument("--label_file", type=Path, required=True)
    load.add_argument("--epochs", type=positive, default=5)
    load.add_argument("--limit", type=positive, help="use only this many images")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.manual_seed(0)
    result = args.function(args)
    settings = {name: value for name, value in vars(args).items() if name != "function"}
    result |= {"settings": settings, "threads": torch.get_num_threads(), "versions": versions()}
    print(json.dumps(result, indent=2, default=str))


if __name__ == "__main__":
    main()
