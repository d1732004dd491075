"""Which images a run was trained or calibrated on, so that `evaluate` can leave them out."""

import hashlib

import numpy as np

from recipes import files
from recipes.data import Examples, Prepared
from recipes.run_folder import RunFolder

_FILE = "seen_images.npy"


def record(folder: RunFolder, data: Prepared) -> None:
    with files.replacing(folder / _FILE) as partial:
        np.save(partial, np.concatenate([_hashes(data.train), _hashes(data.validation)]))


def leave_out(folder: RunFolder, examples: Examples) -> tuple[Examples, list[str]]:
    """The examples that the run never saw, and a note on any others."""
    seen = np.isin(_hashes(examples), np.load(folder / _FILE, allow_pickle=False))
    if seen.all():
        return examples, [
            "The model was trained or calibrated on all of these images, so the results say "
            "nothing of new ones."
        ]
    if not seen.any():
        return examples, []
    note = f"Left out {seen.sum():,} of {len(seen):,} images, which the model has seen."
    return examples.subset(np.flatnonzero(~seen)), [note]


def _hashes(examples: Examples) -> np.ndarray:
    def digest(index: int) -> bytes:
        arrays = examples.read([index]).values()
        return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).digest()[:8]

    return np.frombuffer(b"".join(map(digest, range(len(examples)))), "<u8")
