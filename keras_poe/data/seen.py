"""What a run has seen, and the one check of other examples against it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_poe.data.cells import same
from keras_poe.data.copies import find_copies
from keras_poe.data.manifest import Manifest, objects

# How much a model has learnt from an example in each split. 0 is an example that it never met.
TEST, VALIDATION, TRAIN = 1, 2, 3
SPLIT_OF = objects(["", "test", "validation", "train"])


class Overlap(NamedTuple):
    """For each example, the greatest exposure of its file or a copy; and of that or its subject."""

    content: np.ndarray
    any: np.ndarray


@dataclasses.dataclass
class Seen:
    hashes: np.ndarray
    subjects: np.ndarray
    thumbnails: np.ndarray
    exposures: np.ndarray

    @classmethod
    def of(cls, manifest: Manifest) -> Seen:
        """From decoded examples, each in its split."""
        exposures = (manifest.splits[:, :1] == SPLIT_OF).argmax(axis=1)
        return cls(manifest.hashes, manifest.subjects, manifest.thumbnails, exposures)

    @classmethod
    def joined(cls, parts: Sequence[Seen]) -> Seen:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def where(self, mask: np.ndarray) -> Seen:
        return Seen(*(array[mask] for array in vars(self).values()))

    def overlap(self, manifest: Manifest) -> Overlap:
        """`manifest` needs hashes. Without thumbnails, only the very same files are found."""
        count = len(manifest)
        exposures = np.concatenate([np.zeros(count, int), self.exposures])
        thumbnails = manifest.thumbnails
        if thumbnails is not None:
            thumbnails = np.concatenate([thumbnails, self.thumbnails])
        images = find_copies(np.concatenate([manifest.hashes, self.hashes]), thumbnails)
        content = greatest(exposures, images)
        subjects = group_subjects(np.concatenate([manifest.subjects, self.subjects]), images)
        either = content
        while ((wider := greatest(greatest(either, subjects), images)) != either).any():
            either = wider
        return Overlap(content[:count], either[:count])


def group_subjects(subjects: np.ndarray, images: np.ndarray) -> np.ndarray:
    """A number for each subject, by first appearance. An image with none is its own."""
    numbers: dict[object, int] = {}
    key = functools.cache(same)
    pairs = zip(subjects.tolist(), images.tolist(), strict=True)
    return np.array([numbers.setdefault(key(name) or image, len(numbers)) for name, image in pairs])


def greatest(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each value, the greatest in its group."""
    most = np.zeros(groups.max() + 1, int)
    np.maximum.at(most, groups, values)
    return most[groups]
