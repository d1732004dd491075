"""Which images a run has seen, so that later tests and students can keep clear of them."""

import hashlib
from collections.abc import Iterable

import numpy as np

from recipes import files
from recipes.config.data import DataConfig
from recipes.data import Examples, Prepared
from recipes.errors import UserError
from recipes.run_folder import RunFolder

_FILE = "seen_images.npz"


def record(folder: RunFolder, data: Prepared) -> None:
    with files.replacing(folder / _FILE) as partial:
        np.savez(
            partial,
            train=_pixel_hashes(data.train),
            validation=_pixel_hashes(data.validation),
            train_names=_name_hashes(data.train),
        )


def leave_out(folder: RunFolder, examples: Examples) -> tuple[Examples, list[str]]:
    """The examples that the run was neither trained nor calibrated on, and a note on others."""
    with np.load(folder / _FILE) as stored:
        seen = np.isin(_pixel_hashes(examples), [*stored["train"], *stored["validation"]])
    if seen.all():
        return examples, [
            "The model was trained or calibrated on all of these images, so the results say "
            "nothing of new ones."
        ]
    if not seen.any():
        return examples, []
    note = f"Left out {seen.sum():,} of {len(seen):,} images, which the model has seen."
    return examples.subset(np.flatnonzero(~seen)), [note]


def refuse_leak(earlier: RunFolder, data: Prepared, config: DataConfig) -> None:
    """Refuses to learn from a run that was trained on this one's held-out images."""
    earlier.require_model()
    theirs = earlier.load_config().data
    # At another image size the pixels differ, but in the same source the names do not.
    same_source = (theirs.path or theirs.builder) == (config.path or config.builder)
    with np.load(earlier / _FILE) as stored:
        for split, examples in (("test", data.test), ("validation", data.validation)):
            leaked = np.isin(_pixel_hashes(examples), stored["train"])
            leaked |= same_source & np.isin(_name_hashes(examples), stored["train_names"])
            if leaked.any():
                raise UserError(
                    f"{earlier.path} was trained on {leaked.sum():,} of this run's {split} images, "
                    f"such as {examples.names[leaked.argmax()]}. Give both runs the same split."
                )


def _pixel_hashes(examples: Examples) -> np.ndarray:
    records = (examples.read([index]).values() for index in range(len(examples)))
    return _hashes(b"".join(array.tobytes() for array in arrays) for arrays in records)


def _name_hashes(examples: Examples) -> np.ndarray:
    return _hashes(name.encode(errors="surrogatepass") for name in examples.names)


def _hashes(items: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha256(item).digest()[:8] for item in items), "<u8")
