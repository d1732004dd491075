"""Which examples train, validate and test, with no subject or image on two sides."""

from dataclasses import dataclass

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data.manifest import SPLITS, Manifest
from keras_poe.data.seen import SPLIT_OF, VALIDATION, Overlap, group_subjects
from keras_poe.errors import UserError
from keras_poe.text import counted

MIN_VALIDATION = 9  # A 90% conformal interval is unbounded with fewer.


@dataclass
class Plan:
    splits: np.ndarray  # One of `SPLITS` for each example, or empty text.
    used: np.ndarray  # Whether an example is in a split, and `max_examples` keeps it.
    notes: list[str]


def count_folds(manifest: Manifest, config: DataConfig) -> int:
    return manifest.splits.shape[1] if config.is_built else max(1, config.folds)


def check_fold(fold: int, folds: int) -> None:
    if not 0 <= fold < folds:
        raise UserError(
            f"`data.fold` must be from 0 to {folds - 1}, as the data has "
            f"{counted(folds, 'fold')}. Received: {fold}"
        )


def plan(
    manifest: Manifest,
    config: DataConfig,
    fold: int,
    images: np.ndarray,
    earlier: Overlap | None = None,
) -> Plan:
    """Completes the source's own split. Examples with one number in `images` are copies.

    With the overlap of an `earlier` run that is continued, its examples and subjects stay put.
    """
    folds = count_folds(manifest, config)
    check_fold(fold, folds)
    splits = manifest.splits[:, fold if config.is_built else 0].copy()
    notes = [f"The split follows {manifest.split_by}."] if manifest.split_by else []
    free = np.ones(len(splits), bool)
    if earlier is not None:
        free = earlier.any == 0
        notes += _keep_earlier(splits, earlier)
    pool = int((splits != "").sum() if earlier else (splits == "train").sum())
    if "train" not in splits:
        raise UserError(f"{manifest.origin}: {manifest.split_by} leaves no example for training.")
    rng = np.random.default_rng(config.split_seed)
    groups = by_image = _Groups(manifest, group_subjects(np.full(len(free), ""), images), "image")
    if any(manifest.subjects[splits == "train"]):
        groups = _Groups(manifest, group_subjects(manifest.subjects, images), "subject")

    if not config.is_built and folds > 1 and earlier is None:
        splits[groups.fold(splits == "train", fold, folds, rng)] = "test"
        notes.append(f"The test set is fold {fold} of {folds} (from 0), made by {groups.kind}.")
    for split, share, least in (
        ("test", config.test_share, 1),
        ("validation", config.validation_share, MIN_VALIDATION),
    ):
        have, wanted, open_ = (
            (splits == split).sum(),
            round(share * pool),
            free & (splits == "train"),
        )
        # New labels all train, and results stay comparable, until they have doubled the data.
        outgrown = earlier and not manifest.split_by and 2 * have < wanted
        if have and not (outgrown and groups.count(open_) > 2):
            continue
        if split == "validation" and groups.count(splits == "train") == 1:
            if groups is not by_image:
                notes.append(
                    "Training and validation share one subject, so intervals may be narrow."
                )
            groups = by_image
        spare = 1 if "validation" in splits or split == "validation" else 2
        taken = groups.carve(open_, wanted - have, least, spare, rng)
        splits[taken] = split
        notes.append(f"Held out {counted(len(taken), 'example')} for {split}, by {groups.kind}.")

    used = splits != ""
    if config.max_examples:
        for split in SPLITS:
            used[rng.permutation(np.flatnonzero(splits == split))[config.max_examples :]] = False
        if dropped := int((splits != "").sum() - used.sum()):
            notes.append(f"`data.max_examples` left out {counted(dropped, 'example')}.")
    return Plan(splits, used, notes)


def _keep_earlier(splits: np.ndarray, earlier: Overlap) -> list[str]:
    """Gives each example the split that it, its copy or its subject had."""
    listed = splits != ""
    known = listed & (earlier.any > 0)
    splits[known] = SPLIT_OF[earlier.any[known]]
    notes = [
        f"{counted(int((listed & (earlier.content > 0)).sum()), 'earlier example')} kept their "
        f"splits; {(listed & (earlier.content == 0)).sum():,} are new."
    ]
    # A new subject column can show that a held-out example is of someone who was trained on.
    exposed = known & (earlier.content > 0) & (earlier.content < earlier.any)
    splits[exposed] = ""
    if "validation" not in splits:  # Training had one subject, and validation shared it.
        splits[exposed & (earlier.content == VALIDATION)] = "validation"
    if count := int((exposed & (splits == "")).sum()):
        notes.append(
            f"Left out {counted(count, 'held-out example')} whose subject the model has seen."
        )
    return notes


class _Groups:
    """Sets of examples that stay together: a subject's, or the copies of one image."""

    def __init__(self, manifest: Manifest, ids: np.ndarray, kind: str) -> None:
        self.kind, self._manifest, self._ids = kind, manifest, ids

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
            remedy = "Add more, or set `data.columns.subject=null` to split by image"
            images = "Add more; if they only look alike, set `data.find_copies=false`"
            raise UserError(
                f"{self._manifest.origin}: too little data to split, with "
                f"{counted(len(ids), 'distinct ' + self.kind)} left where {needed} are needed. "
                f"{remedy if self.kind == 'subject' else images}."
            )
        labels = [values[pool][first] for values in self._manifest.labels.values()]
        order = np.lexsort([rng.random(len(ids)), *(labels[::-1] if self.kind == "image" else [])])
        return ids[order], sizes[order]
