"""The pass that reads and decodes images: to the store, or in batches for prediction."""

import dataclasses
import hashlib
import io
import itertools
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from keras_poe import console
from keras_poe.data import copies, depth
from keras_poe.data.manifest import Inputs, Manifest, Picture, Shapes
from keras_poe.data.store import Examples, Store, StreamedStore, dtype_of, fits
from keras_poe.errors import UserError
from keras_poe.runtime import images
from keras_poe.runtime.arrays import Arrays
from keras_poe.runtime.faces.cropping import NoFace
from keras_poe.runtime.images import BadImage
from keras_poe.runtime.preprocessing import Preprocessing
from keras_poe.text import counted, listed

THREADS = min(16, os.cpu_count() or 1)
Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclasses.dataclass(slots=True)
class _Decoded:
    source: Inputs
    arrays: Arrays
    problems: list[str]
    hash: str = ""
    identity: str = ""
    thumbnail: bytes = b""
    spread: tuple[float, ...] = (math.nan,) * 4
    faceless: bool = False


def file_bytes(content: Any) -> bytes:
    """A file's bytes; or for a picture in memory, those of a NumPy file of its pixels."""
    if isinstance(content, str | bytes):
        return content if isinstance(content, bytes) else images.read_bytes(content)
    opened, file = images.open_image(content), io.BytesIO()
    pixels = opened if isinstance(opened, np.ndarray) else images.as_rgb(opened)
    np.save(file, np.ascontiguousarray(pixels))
    return file.getvalue()


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def with_hashes(manifest: Manifest) -> Manifest:
    """Reads the files that are in a split, and decodes none. An unreadable one has no hash."""

    def hashed(row: Any) -> str:
        try:
            return content_hash(file_bytes(row["image"].content))
        except BadImage:
            return ""

    wanted, hashes = (
        np.flatnonzero((manifest.splits != "").any(axis=1)),
        np.full(len(manifest), "", object),
    )
    hashes[wanted] = list(map_ahead(hashed, manifest.read(wanted)))
    return dataclasses.replace(manifest, hashes=hashes)


def decode(
    manifest: Manifest,
    preprocessing: Preprocessing,
    scratch: Path,
    wanted: np.ndarray | None = None,
    survey: bool = False,
    skip_faceless: bool = False,
) -> Examples:
    """Stores the examples at the increasing indices `wanted`, or lists all their problems.

    A file must match the hash that the manifest has for it. In a `survey`, which comes before the
    depth is known, each deep image is given its own. With `skip_faceless`, a picture that should
    be cropped to a face and has none is left out of the result, with a note.
    """
    count, problems, known = len(manifest), list(manifest.problems), manifest.hashes
    wanted = np.arange(count) if wanted is None else wanted
    store = _store(
        scratch, _shapes(manifest, preprocessing.stored_size), len(wanted), preprocessing, survey
    )
    manifest = dataclasses.replace(
        manifest,
        hashes=np.full(count, "", object),
        thumbnails=np.zeros((count, copies.LENGTH), "uint8"),
    )
    examples = Examples(
        manifest,
        preprocessing,
        store,
        np.full(count, -1),
        np.full(count, "", object),
        np.full((count, 4), np.nan),
    )
    stored, faceless = 0, np.zeros(count, bool)
    decoded = map_ahead(
        lambda row: _decode(row, preprocessing, True, survey), manifest.read(wanted)
    )
    bar = console.progress(decoded, "Reading images", len(wanted), unit="image")
    try:
        rows = zip(wanted.tolist(), bar, strict=True)
        while chunk := list(itertools.islice(rows, 32)):
            for index, found in chunk:
                faceless[index] = skip_faceless and found.faceless
            chunk = [(index, found) for index, found in chunk if not faceless[index]]
            for index, found in chunk:
                problems += [(index, cause) for cause in found.problems]
                if known is not None and found.hash and known[index] not in ("", found.hash):
                    problems.append((index, f'"{manifest.names[index]}" has changed'))
            if chunk and not problems:
                indices, parts = (list(part) for part in zip(*chunk, strict=True))
                store.append([part.source for part in parts], [part.arrays for part in parts])
                examples.records[indices] = np.arange(stored, stored := stored + len(parts))
                manifest.hashes[indices] = [part.hash for part in parts]
                thumbnails = np.frombuffer(b"".join(part.thumbnail for part in parts), "uint8")
                manifest.thumbnails[indices] = thumbnails.reshape(len(parts), -1)
                examples.identities[indices] = [part.identity for part in parts]
                examples.ranges[indices] = [part.spread for part in parts]
        remedy = "Fix or remove these images."
        if manifest.places[0] is not None:
            remedy = (
                "Fix these rows, or leave a row's label empty to skip it. Images are sought below "
                "the label file's folder, or --image_dir."
            )
        manifest.refuse(problems, remedy)
        if 2 * faceless.sum() > len(wanted):
            raise UserError(
                f"{manifest.origin}: `data.crop=face` finds no face in {faceless.sum():,} of "
                f"{len(wanted):,} images, such as {listed(list(manifest.names[faceless]), 3)}."
            )
    except BaseException:
        store.close()
        raise
    finally:
        bar.close()
    if not faceless.any():
        return examples
    left, names = counted(int(faceless.sum()), "image"), listed(list(manifest.names[faceless]), 3)
    manifest.notes = [*manifest.notes, f"Left out {left} in which no face was found: {names}."]
    return examples.subset(~faceless)


def stream(
    manifest: Manifest, preprocessing: Preprocessing, batch_size: int
) -> Iterator[tuple[Arrays, list[str]]]:
    """Batches of plain inputs, and each row's problems. A row that has any is zeros."""
    known: dict[int, list[str]] = {}
    for index, cause in manifest.problems:
        known.setdefault(index, []).append(cause)
    rows = manifest.read(np.arange(len(manifest)))
    decoded = enumerate(map_ahead(lambda row: _decode(row, preprocessing), rows, 2 * batch_size))
    shapes = _shapes(manifest, preprocessing.size)
    while chunk := list(itertools.islice(decoded, batch_size)):
        batch = {key: np.zeros((len(chunk), *x), dtype_of(x)) for key, x in shapes.items()}
        problems = ["; ".join(found.problems + known.get(index, [])) for index, found in chunk]
        for row, (_, found) in enumerate(chunk):
            for key, array in {} if problems[row] else found.arrays.items():
                batch[key][row] = preprocessing.crop(array) if array.ndim == 3 else array
        yield batch, problems


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int = 32 * THREADS
) -> Iterator[Result]:
    """`map` in threads and in order, with about `ahead` results waiting."""
    pool = ThreadPoolExecutor(THREADS, thread_name_prefix="decode")
    waiting: deque[Future[list[Result]]] = deque()
    # Handing over one small image at a time costs a good part of decoding it.
    remaining, size = iter(items), max(1, ahead // (2 * THREADS))
    try:
        while chunk := list(itertools.islice(remaining, size)):
            waiting.append(pool.submit(lambda part: list(map(function, part)), chunk))
            if len(waiting) * size > ahead:
                yield from waiting.popleft().result()
        while waiting:
            yield from waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _store(
    scratch: Path, shapes: Shapes, count: int, preprocessing: Preprocessing, survey: bool
) -> Store:
    if fits(scratch, shapes, count):
        return Store(scratch, shapes)
    console.log.info("The decoded images do not fit in %s, so each epoch decodes them.", scratch)

    def again(inputs: Inputs) -> Arrays:
        if (found := _decode(inputs, preprocessing, survey=survey)).problems:
            raise UserError(f"An image has changed since it was checked: {found.problems[0]}.")
        return found.arrays

    return StreamedStore(scratch, shapes, lambda rows: map_ahead(again, rows, len(rows)))


def _shapes(manifest: Manifest, size: tuple[int, int]) -> Shapes:
    return {key: shape or (*size, 3) for key, shape in manifest.shapes.items()}


def _decode(
    inputs: Inputs, preprocessing: Preprocessing, identify: bool = False, survey: bool = False
) -> _Decoded:
    found, identity = _Decoded(inputs, {}, []), hashlib.sha256()
    for key, value in inputs.items():
        if not isinstance(value, Picture):
            found.arrays[key] = value
            identity.update(value.astype("float32").tobytes())
            continue
        if not value.name:
            found.problems.append(f"`{key}` is empty")
            continue
        try:
            content = file_bytes(value.content) if identify else value.content
            opened, own = preprocessing.open(content), preprocessing
            if survey and isinstance(opened, np.ndarray):
                found.spread = depth.spread(opened)
                own = dataclasses.replace(
                    own, depth=depth.black_and_white(np.array([found.spread]))
                )
            if own.face and key != "image":  # A further image, as of an eye, is taken whole.
                own = dataclasses.replace(own, face=False)
            image = own.resized(opened, value.box)
        except BadImage as error:
            found.problems.append(f'"{value.name}" {error.cause}')
            found.faceless |= isinstance(error, NoFace)
            continue
        found.arrays[key] = np.asarray(image)
        if identify:
            hashed = content_hash(content)
            identity.update(hashed.encode() + np.asarray(value.box, "float32").tobytes())
            if key == "image":
                found.hash, found.thumbnail = hashed, copies.thumbnail(image)
    found.identity = identity.hexdigest()[:32]
    return found
