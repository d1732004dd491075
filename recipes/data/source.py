"""The one pass that decodes every image, and finds everything that is wrong with the data."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from recipes.config.data import DataConfig
from recipes.data import splits
from recipes.data.images import decode_inputs, map_ahead, stored_size
from recipes.data.labels import read_labels
from recipes.data.listing import Listing, counted
from recipes.data.store import Examples, Store
from recipes.errors import UserError

if TYPE_CHECKING:
    from keras_poe import Scale


@dataclass(eq=False)
class Source:
    """Decoded data, which `split` divides for any of its folds.

    Attributes:
        folds: How many values `data.fold` can take.
        records: Each listed example's place in the store, or -1 if no fold uses it.
        images: A number for each listed example, shared by those with identical pixels.
        digest: A hash of everything in the store.
    """

    listing: Listing
    folds: int
    store: Store
    records: np.ndarray
    images: np.ndarray
    digest: bytes

    def examples(self, indices: np.ndarray) -> Examples:
        if (self.records[indices] < 0).any():
            raise ValueError("The source was loaded with other settings, and lacks some examples.")
        labels = self.listing.labels
        return Examples(
            names=[self.listing.names[i] for i in indices],
            labels={target: values[indices].astype("float32") for target, values in labels.items()},
            subjects=self.listing.subjects[indices].tolist(),
            store=self.store,
            records=self.records[indices],
        )

    def close(self) -> None:
        self.store.close()


def load(config: DataConfig, scratch: Path, scales: Mapping[str, Scale] | None = None) -> Source:
    """Decodes the examples of all folds into a temporary file under `scratch`.

    `scales`, of a trained model, give the order of named grades in place of the config.
    """
    splits.check_settings(config)
    listing = list_examples(config, scales)
    for key in ("scales", "mirror_negates"):
        for target in getattr(config, key):
            if target not in listing.labels and (config.path or key == "scales"):
                raise UserError(
                    f"`data.{key}` names `{target}`, which is not a target. "
                    f"The targets are: {', '.join(listing.labels)}."
                )
    folds = splits.count_folds(listing, config)
    splits.check_fold(config.fold, folds)
    if config.max_examples and not listing.problems:
        unknown = np.arange(len(listing))
        used = [splits.plan(listing, config, fold, unknown).used for fold in range(folds)]
    else:
        used = [given != "" for given in listing.splits]
    return decode_listing(listing, np.flatnonzero(np.any(used, axis=0)), config, scratch)


def list_examples(
    config: DataConfig, scales: Mapping[str, Scale] | None, testing: bool = False
) -> Listing:
    if config.path:
        grades = {target: scale.names for target, scale in (scales or {}).items()}
        return read_labels(config, grades, testing)
    if not config.builder:
        raise UserError("There is no data: pass --data, or set `data.path` or `data.builder`.")
    from recipes.data.builders import read_builders  # Loads TensorFlow and TFDS.

    return read_builders(config, list(config.targets or scales or ()))


def decode_listing(
    listing: Listing, wanted: np.ndarray, config: DataConfig, scratch: Path
) -> Source:
    """Stores the examples at the increasing indices `wanted`, or lists all their problems."""
    size, problems = stored_size(config), list(listing.problems)
    store = Store(Path(scratch), listing.shapes, len(wanted))
    records, images = np.full(len(listing), -1), np.arange(len(listing))
    records[wanted] = np.arange(len(wanted))
    first_copy: dict[bytes, int] = {}
    digest = hashlib.sha256(repr(listing.shapes).encode())
    decoded = map_ahead(lambda inputs: decode_inputs(inputs, size), listing.inputs(wanted))
    bar = tqdm(decoded, "Reading images", len(wanted), leave=False, unit="image", disable=None)
    try:
        for index, (arrays, causes) in zip(wanted.tolist(), bar, strict=True):
            problems += [(index, cause) for cause in causes]
            if problems:
                continue
            store.append(arrays)
            pixels = hashlib.sha256()
            for array in arrays.values():
                (pixels if array.ndim == 3 else digest).update(array.tobytes())
            digest.update(pixels.digest())
            images[index] = first_copy.setdefault(pixels.digest(), index)
        if problems:
            remedy = "Fix or remove these images."
            if listing.row_numbers:
                remedy = (
                    "Fix these rows, or leave a row's label empty to skip it. "
                    "Image paths are relative to the label file."
                )
            found = counted(len(problems), "problem")
            raise UserError(f"{found} in the data:\n{listing.describe(problems)}\n{remedy}")
    except BaseException:
        store.close()
        raise
    finally:
        bar.close()
    folds = splits.count_folds(listing, config)
    return Source(listing, folds, store, records, images, digest.digest())
