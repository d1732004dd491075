"""The examples of runs that release 0.1.0 began, which kept no manifest.

Their split is made again by that release's rules and checked against its fingerprint. Where the
data has gone or changed, a finished run's hashes of decoded pixels still tell what it saw.
"""

import dataclasses
import hashlib
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data import prepared
from keras_poe.data.cells import plain
from keras_poe.data.label_file import read_table
from keras_poe.data.labels import read_labels
from keras_poe.data.locate import Locator
from keras_poe.data.manifest import SPLITS, Manifest
from keras_poe.data.seen import TRAIN, VALIDATION, Seen
from keras_poe.data.source import decode
from keras_poe.data.store import Examples
from keras_poe.errors import UserError
from keras_poe.runtime.preprocessing import Preprocessing


def preprocessing(config: DataConfig) -> Preprocessing:
    """A label file's boxes were ignored."""
    box = tuple(f"{config.box}_{i}" for i in range(4) if config.box and config.is_built)
    return prepared.preprocessing_of(config, box=box, legacy=True)


def prepare(
    config: DataConfig, scratch: Path, read_builder: prepared.ReadBuilder | None
) -> prepared.Prepared:
    """Only columns named `image`, `subject` and `split` counted, and only rows with every label."""
    if config.is_built:
        manifest = prepared.read_source(config, None, read_builder)
    else:
        path, header = Path(config.path), ["grade", "split"]
        header = header if path.is_dir() else read_table(path, Locator(path.parent)).header
        columns = {role: role * (role in map(plain, header)) for role in ("subject", "split")}
        rules = {"box": "", "columns": columns, "allow_outliers": [*header, *config.targets]}
        manifest = read_labels(path, dataclasses.replace(config, **rules))  # type: ignore[arg-type]
    manifest.splits[np.isnan(list(manifest.labels.values())).any(axis=0)] = ""
    manifest.problems = [x for x in manifest.problems if "split is made by subject" not in x[1]]
    source = prepared.load(manifest, config, scratch, legacy=True)

    digest, images = hashlib.sha256(repr(source.store.shapes).encode()), np.arange(len(source))
    first: dict[bytes, int] = {}
    for index in np.flatnonzero(source.records >= 0).tolist():
        pixels = hashlib.sha256()
        for array in source.read([index]).values():
            (pixels if array.ndim == 4 else digest).update(array.tobytes())
        digest.update(pixels.digest())
        images[index] = first.setdefault(pixels.digest(), index)
    planned = prepared.divide(source.manifest, config, images)
    rounded = {
        t: labels.astype("float32").astype(str).astype(float)
        for t, labels in manifest.labels.items()
    }
    labelled = dataclasses.replace(source.manifest, labels=rounded)
    scales = prepared.choose_scales(labelled, config, planned, {}, even=True)
    examples = prepared.in_splits(source, planned)
    digest = hashlib.sha256(digest.digest() + repr(manifest.grades).encode())
    for name in SPLITS:
        part = examples.subset(examples.manifest.splits[:, 0] == name)
        digest.update(repr((len(part), list(manifest.labels))).encode())
        digest.update(part.records.astype("int64").tobytes())
        for labels in part.manifest.labels.values():
            digest.update(labels.astype("float32").tobytes())
    notes = [*manifest.notes, *planned.notes]
    return prepared.assemble(examples, config, scales, notes, digest.hexdigest(), {})


def seen_among(manifest: Manifest, path: Path, config: DataConfig) -> Seen:
    """Those examples of a manifest whose pixels are in the run's `seen_images.npz`."""
    wanted = np.flatnonzero((manifest.splits != "").any(axis=1) & (manifest.hashes != ""))
    part = manifest.subset(wanted)
    keys = [key for key in ("image", *config.inputs) if key in part.shapes]
    part.shapes, part.boxes = {key: part.shapes[key] for key in keys}, None
    part.inputs = {key: part.inputs[key] for key in keys if key in part.inputs}
    examples = decode(part, preprocessing(config), Path(tempfile.gettempdir()))
    hashes = _pixel_hashes(examples)
    examples.close()
    try:
        with np.load(path, allow_pickle=False) as stored:
            trained, validated = (np.isin(hashes, stored[name]) for name in SPLITS[:2])
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is missing or damaged, so what the run saw is unknown.") from error
    exposures = np.where(trained, TRAIN, validated * VALIDATION)
    found = examples.manifest
    return Seen(found.hashes, found.subjects, found.thumbnails, exposures).where(exposures > 0)


def _pixel_hashes(examples: Examples) -> Any:
    records = (examples.read([index]).values() for index in range(len(examples)))
    digests = (hashlib.sha256(b"".join(x.tobytes() for x in row)).digest()[:8] for row in records)
    return np.frombuffer(b"".join(digests), "<u8")
