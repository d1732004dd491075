"""A manifest on disk: `NAME.csv` for people and programs, and `NAME.npz` with what checks need."""

import csv
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe import files
from keras_poe.data.cells import from_text_cell, text_cell
from keras_poe.data.manifest import Manifest, objects
from keras_poe.data.seen import Seen
from keras_poe.data.source import content_hash, file_bytes
from keras_poe.errors import UserError
from keras_poe.runtime.outputs import unused

_FIRST = ("image", "split", "subject", "hash")
_IN_MEMORY = "in_memory"


def write_csv(path: Path, columns: Mapping[str, Sequence[Any]]) -> None:
    """Missing values are empty, and text never runs as a formula."""

    def cell(value: Any) -> Any:
        if isinstance(value, str):
            return text_cell(value)
        if isinstance(value, float | np.floating):
            return "" if math.isnan(value) else value
        if value is None or isinstance(value, int | np.generic):
            return value
        return "" if str(value) in ("<NA>", "NaT") else text_cell(str(value))

    with (
        files.replacing(path) as staged,
        # Names that are not UTF-8 keep their bytes.
        staged.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file,
    ):
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(text_cell, columns))
        writer.writerows(map(cell, row) for row in zip(*columns.values(), strict=True))


def label_cells(manifest: Manifest, target: str) -> list[Any]:
    """A target's labels as the user knows them."""
    grades, values = manifest.grades.get(target), manifest.labels[target].tolist()
    return [
        None
        if math.isnan(x)
        else grades[int(x)]
        if grades
        else int(x)
        if x.is_integer() and abs(x) < 1e15
        else x
        for x in values
    ]


def write(path: Path, manifest: Manifest, root: Path, inherited: Iterable[Seen] = ()) -> None:
    """Paths below `root` are kept relative to it. Pictures in memory are saved beside it."""

    def where(content: Any) -> str:
        if manifest.stream:
            return str(content)
        if isinstance(content, str):
            return content.removeprefix(os.path.join(root, ""))
        saved = path.absolute().parent / _IN_MEMORY / content_hash(data := file_bytes(content))
        if not saved.exists():
            with files.replacing(saved) as staged:
                staged.write_bytes(data)
        return f":{saved.name}"

    given = (manifest.names, manifest.splits[:, 0], manifest.subjects, manifest.hashes)
    named: list[tuple[str, Any]] = list(zip(_FIRST, given, strict=True))
    named += [(target, label_cells(manifest, target)) for target in manifest.labels]
    arrays = manifest.inputs | ({} if manifest.boxes is None else {"": manifest.boxes})
    for key, values in arrays.items():
        if values.ndim == 1:
            named.append(("file" if key == "image" else f"input_{key}", list(map(where, values))))
        else:
            named += [
                (f"input_{key or 'box'}_{i}", x)
                for i, x in enumerate(values.reshape(len(values), -1).T)
            ]
    columns: dict[str, Any] = {}
    for name, values in [*named, *manifest.others.items()]:
        columns[unused(name, columns)] = values
    write_csv(path, columns)
    seen = Seen.joined([Seen.of(manifest), *inherited])
    layout = {
        "targets": {target: manifest.grades.get(target) for target in manifest.labels},
        "shapes": {key: values.shape[1:] for key, values in arrays.items()},
        "others": list(manifest.others),
        "digest": files.digest(path),
        "subjects": seen.subjects.tolist(),
    }
    with files.replacing(path.with_suffix(".npz")) as staged:
        text = np.frombuffer(json.dumps(layout).encode(), "uint8")
        hashes, exposures = seen.hashes.astype("S"), seen.exposures.astype("uint8")
        np.savez(
            staged, layout=text, hashes=hashes, thumbnails=seen.thumbnails, exposures=exposures
        )


def read_seen(path: Path) -> Seen:
    layout, stored = _read_index(path)
    hashes = objects(stored["hashes"].astype(str).tolist())
    return Seen(hashes, objects(layout["subjects"]), stored["thumbnails"], stored["exposures"])


def is_whole(path: Path) -> bool:
    try:
        return _read_index(path)[0]["digest"] == files.digest(path)
    except (UserError, OSError):
        return False


def read(path: Path, root: Path) -> Manifest:
    if not is_whole(path):
        raise _damaged(path)
    layout = _read_index(path)[0]
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        rows = list(csv.reader(file))[1:]
    columns = (objects(list(map(from_text_cell, cells))) for cells in zip(*rows, strict=True))
    names, splits, subjects, hashes = (next(columns) for _ in _FIRST)
    manifest = Manifest(
        str(path), names, np.full(len(names), None), subjects, splits[:, None], {}, {}
    )
    manifest.hashes = hashes
    for target, grades in layout["targets"].items():
        number: Any = grades.index if grades else float
        manifest.labels[target] = np.array(
            [number(x) if x else np.nan for x in next(columns)], float
        )
        manifest.grades |= {target: tuple(grades)} if grades else {}
    for key, shape in layout["shapes"].items():
        if shape:
            values = np.stack([next(columns) for _ in range(math.prod(shape))], axis=1)
            values = values.astype("float32").reshape(-1, *shape)
        else:
            saved = path.absolute().parent / _IN_MEMORY
            values = objects(
                [
                    str(saved / x[1:]) if x.startswith(":") else os.path.join(root, x)
                    for x in next(columns)
                ]
            )
        if key:
            manifest.inputs[key], manifest.shapes[key] = values, tuple(shape)
        else:
            manifest.boxes = values
    manifest.others = dict(zip(layout["others"], columns, strict=True))
    return manifest


def _read_index(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with np.load(path.with_suffix(".npz"), allow_pickle=False) as file:
            stored = {key: file[key] for key in ("layout", "hashes", "thumbnails", "exposures")}
        return json.loads(stored["layout"].tobytes()), stored
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise _damaged(path.with_suffix(".npz")) from error


def _damaged(path: Path) -> UserError:
    command = "`train`" if path.stem == "examples" else "`calibrate --data`"
    return UserError(
        f"{path} is missing, damaged or edited. The run's {command} command makes it anew."
    )
