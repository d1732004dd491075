"""Reading long label files, and finding copies among many images."""

import contextlib
import functools
import io
import os
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

from benchmarks.common import Row, Setup, median_of_turns, seconds
from keras_poe import Preprocessing
from keras_poe.config.experiment import DataConfig
from keras_poe.data import copies, prepared
from keras_poe.data.manifest import Manifest, objects

_SETS = ("utkface", "bracol", "pointing04", "columbia_gaze", "webcam_gaze")
_FORMS = ((1.0, 60), (0.8, 85), (0.6, 75))  # A copy's size, as a share, and its JPEG quality.


def rows(setup: Setup) -> list[Row]:
    """Ids with no folder and no suffix, whose files lie in 1,000 folders."""
    found = []
    for count in (100_000, 1_000_000):
        labels = setup.output_dir / f"ids-{count}" / "labels.csv"
        if not labels.exists():
            for index in range(count):
                path = labels.parent / f"{index % 1000}" / f"{index}.jpg"
                if index < 1000:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.touch()
                else:
                    os.link(path.with_name(f"{index % 1000}.jpg"), path)
            lines = "".join(f"{n},{n % 90},{n // 4}\n" for n in range(count))
            labels.write_text(f"id,age,patient_id\n{lines}")
        read = functools.partial(prepared.read_source, DataConfig(path=str(labels)))
        found.append({"Rows": count, "Seconds": seconds(read)})
    return found


def copy_search(setup: Setup) -> list[Row]:
    """On different crops of the utkface photographs, saved at 200 px and decoded to 128."""

    def turn(config: DataConfig) -> Row:
        manifest = prepared.read_source(config)

        def decode() -> Manifest:
            with contextlib.closing(prepared.load(manifest, config, setup.output_dir)) as source:
                return source.manifest

        def search() -> None:
            decoded = decode()
            copies.find_copies(decoded.hashes, decoded.thumbnails)

        with mock.patch.object(copies, "thumbnail", lambda _: bytes(copies.LENGTH)):
            plain = seconds(decode)
        both = seconds(search)
        return {"Decoding, s": plain, "With the search": both, "Added": both / plain - 1}

    configs = {count: DataConfig(path=str(_crops(setup, count))) for count in (5_000, 50_000)}
    return [
        {"Images": n, **median_of_turns(functools.partial(turn, x))} for n, x in configs.items()
    ]


def copy_accuracy(setup: Setup) -> list[Row]:
    """How many of each set's images are joined, and how many made copies are found."""
    found, prepare = [], Preprocessing((64, 64))

    def groups(contents: list[bytes]) -> np.ndarray:
        small = b"".join(copies.thumbnail(prepare.resized(prepare.open(x))) for x in contents)
        thumbnails = np.frombuffer(small, "uint8").reshape(len(contents), -1)
        return copies.find_copies(objects(list(map(str, range(len(contents))))), thumbnails)

    for name in _SETS:
        files = [
            path.read_bytes() for path in sorted(setup.labels(name).with_name("images").iterdir())
        ]
        row: Row = {
            "Set": name,
            "Images": len(files),
            "Joined": len(files) - len(set(groups(files))),
        }
        for share, quality in _FORMS:
            both = groups(files[:500] + [_copy(x, share, quality) for x in files[:500]])
            row[f"Found at {share:.0%} of the size, quality {quality}"] = float(
                np.mean(both[:500] == both[500:])
            )
        found.append(row)
    return found


def _copy(content: bytes, share: float, quality: int) -> bytes:
    image, file = Image.open(io.BytesIO(content)), io.BytesIO()
    image.resize((round(share * image.width), round(share * image.height))).save(
        file, "JPEG", quality=quality
    )
    return file.getvalue()


def _crops(setup: Setup, count: int) -> Path:
    labels = setup.output_dir / f"crops-{count}" / "labels.csv"
    if not labels.exists():
        labels.parent.mkdir(parents=True, exist_ok=True)
        faces = sorted(setup.labels("utkface").with_name("images").iterdir())
        for index in range(count):
            face, margin = Image.open(faces[index % len(faces)]), 4 * (index // len(faces))
            box = (margin, margin, face.width - margin, face.height)
            face.resize((200, 200), Image.Resampling.BILINEAR, box).save(
                labels.with_name(f"{index}.jpg")
            )
        labels.write_text("image,y\n" + "".join(f"{n}.jpg,{n % 90}\n" for n in range(count)))
    return labels
