"""Which examples train, validate and test, with no subject or image on two sides."""

from dataclasses import dataclass

import numpy as np

from recipes.config.data import DataConfig
from recipes.data.files import plain
from recipes.data.listing import SPLITS, Listing, counted
from recipes.errors import UserError

MIN_VALIDATION = 9  # A 90% conformal interval is unbounded with fewer.


@dataclass
class Plan:
    splits: np.ndarray  # One of `SPLITS` for each example, or empty text.
    used: np.ndarray  # Whether an example is in a split, and `max_examples` keeps it.
    notes: list[str]


def count_folds(listing: Listing, config: DataConfig) -> int:
    return max(1, config.folds) if config.path else len(listing.splits)


def check_settings(config: DataConfig) -> None:
    shares = config.validation_share, config.test_share
    if not (min(shares) > 0 and sum(shares) < 1):
        raise UserError(
            "`data.validation_share` and `data.test_share` must be above 0, and add up to less "
            f"than 1. Received: {shares[0]} and {shares[1]}"
        )
    for key in ("folds", "split_seed", "max_examples"):
        if getattr(config, key) < 0:
            raise UserError(f"`data.{key}` cannot be negative. Received: {getattr(config, key)}")


def check_fold(fold: int, folds: int) -> None:
    if not 0 <= fold < folds:
        raise UserError(
            f"`data.fold` must be from 0 to {folds - 1}, as the data has "
            f"{counted(folds, 'fold')}. Received: {fold}"
        )


def plan(listing: Listing, config: DataConfig, fold: int, images: np.ndarray) -> Plan:
    """Completes the source's own split. Examples with one number in `images` are copies."""
    folds = count_folds(listing, config)
    check_fold(fold, folds)
    splits = listing.splits[0 if config.path else fold].copy()
    pool = int((splits == "train").sum())
    if not pool:
        raise UserError(f"{listing.origin}: {listing.split_by} leaves no example for training.")
    notes = [f"The split follows {listing.split_by}."] if listing.split_by else []
    rng = np.random.default_rng(config.split_seed)
    by_image = _Groups(listing, images, "image")
    groups = by_image
    if any(listing.subjects[splits == "train"]):
        keys = [plain(s) or f"\0{image}" for s, image in zip(listing.subjects, images, strict=True)]
        groups = _Groups(listing, np.array(keys, dtype=object), "subject")

    if config.path and folds > 1:
        splits[groups.fold(splits == "train", fold, folds, rng)] = "test"
        notes.append(f"The test set is fold {fold} of {folds} (from 0), made by {groups.kind}.")
    for split, share, least in (
        ("test", config.test_share, 1),
        ("validation", config.validation_share, MIN_VALIDATION),
    ):
        if split in splits:
            continue
        if split == "validation" and groups.count(splits == "train") == 1:
            if groups is not by_image:
                notes.append(
                    "Training and validation share one subject, so intervals may be narrow."
                )
            groups = by_image
        spare = 1 if "validation" in splits or split == "validation" else 2
        taken = groups.carve(splits == "train", round(share * pool), least, spare, rng)
        splits[taken] = split
        notes.append(f"Held out {counted(len(taken), 'example')} for {split}, by {groups.kind}.")

    used = splits != ""
    if config.max_examples:
        for split in SPLITS:
            used[rng.permutation(np.flatnonzero(splits == split))[config.max_examples :]] = False
        if dropped := int((splits != "").sum() - used.sum()):
            notes.append(f"`data.max_examples` left out {counted(dropped, 'example')}.")
    return Plan(splits, used, notes)


class _Groups:
    """Sets of examples that stay together: a subject's, or the copies of one image."""

    def __init__(self, listing: Listing, keys: np.ndarray, kind: str) -> None:
        self.kind = kind
        self._listing = listing
        # Numbered by first appearance, so that the split does not depend on how names are spelt.
        numbers: dict[object, int] = {}
        self._ids = np.array([numbers.setdefault(key, len(numbers)) for key in keys.tolist()])

    def count(self, pool: np.ndarray) -> int:
        return len(np.unique(self._ids[pool]))

    def carve(
        self, pool: np.ndarray, wanted: int, least: int, spare: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The indices of about `wanted` examples of the pool, leaving `spare` groups if it can.

        It takes `least` examples or more, unless that is over half of the pool.
        """
        ids, sizes = self._ordered(pool, 2, rng)
        most, half = max(1, len(ids) - spare), sizes.sum() // 2
        wanted = max(wanted, min(least, half))
        taken = np.zeros(len(ids), bool)
        if self.kind == "image":  # Even steps through the sorted labels keep their proportions.
            count = int(np.clip(round(wanted / sizes.mean()), 1, most))
            taken[((np.arange(count) + rng.random()) * len(ids) / count).astype(int)] = True
        else:
            total = count = 0
            for index, size in enumerate(sizes):
                if count < most and total + size / 2 <= wanted:
                    taken[index], total, count = True, total + size, count + 1
        for index in np.argsort(sizes, kind="stable"):
            total = sizes[taken].sum()
            if total and (total >= least or taken.sum() >= most or total + sizes[index] > half):
                break
            taken[index] = True
        return np.flatnonzero(pool & np.isin(self._ids, ids[taken]))

    def fold(self, pool: np.ndarray, fold: int, folds: int, rng: np.random.Generator) -> np.ndarray:
        """The indices of one of `folds` parts of about equal size."""
        ids, sizes = self._ordered(pool, folds, rng)
        totals, parts = np.zeros(folds, int), np.zeros(len(ids), int)
        for index in np.argsort(-sizes, kind="stable"):
            parts[index] = totals.argmin()
            totals[parts[index]] += sizes[index]
        return np.flatnonzero(pool & np.isin(self._ids, ids[parts == fold]))

    def _ordered(
        self, pool: np.ndarray, needed: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The pool's groups and their sizes, shuffled; images are then sorted by label."""
        ids, first, sizes = np.unique(self._ids[pool], return_index=True, return_counts=True)
        if len(ids) < needed:
            remedy = "Add more, or remove the `subject` column to split by image"
            raise UserError(
                f"{self._listing.origin}: too little data to split, with "
                f"{counted(len(ids), 'distinct ' + self.kind)} left where {needed} are needed. "
                f"{remedy if self.kind == 'subject' else 'Add more images'}."
            )
        labels = [values[pool][first] for values in self._listing.labels.values()]
        order = np.lexsort([rng.random(len(ids)), *(labels[::-1] if self.kind == "image" else [])])
        return ids[order], sizes[order]
