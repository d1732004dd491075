"""From decoded data to the three splits and their scales."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from recipes.config.data import DataConfig
from recipes.data.listing import SPLITS, counted
from recipes.data.source import Source, decode_listing, list_examples, load
from recipes.data.splits import MIN_VALIDATION, Plan, plan
from recipes.data.store import Examples
from recipes.errors import UserError

if TYPE_CHECKING:
    from keras_poe import Scale


@dataclass(eq=False)
class Prepared:
    """Everything that training needs to know about the data.

    Attributes:
        scales: By target, in the targets' order.
        units: By target, where the config or the builder gives one.
        conventions: By target, what a positive value means, where that is given.
        notes: Sentences for the user: how the split was made, and what was left out.
        fingerprint: A hash of the inputs, the labels and the split.
    """

    train: Examples
    validation: Examples
    test: Examples
    scales: dict[str, Scale]
    units: dict[str, str]
    conventions: dict[str, str]
    notes: list[str]
    fingerprint: str

    def close(self) -> None:
        """Frees the decoded images, which all folds of one `Source` share."""
        self.train.close()


def prepare(config: DataConfig, scratch: Path, scales: dict[str, Scale] | None = None) -> Prepared:
    """`load`, then `split`."""
    source = load(config, scratch, scales)
    try:
        return split(source, config, scales)
    except BaseException:
        source.close()
        raise


def split(source: Source, config: DataConfig, scales: dict[str, Scale] | None = None) -> Prepared:
    """Divides a source for `config.fold`. `scales` take the place of the config's."""
    from recipes.data.scales import choose_scale  # Loads TensorFlow.

    listing = source.listing
    # With `max_examples`, `load` chose what to decode before it could know the copies.
    images = np.arange(len(listing)) if config.max_examples else source.images
    planned = plan(listing, config, config.fold, images)
    notes = [*listing.notes, *planned.notes, *_drop_copies(planned, source)]
    # All training labels, so that a quick run on a subset has the full run's scales.
    train = np.flatnonzero(planned.splits == "train")
    chosen = {
        target: choose_scale(listing, config, target, train, (scales or {}).get(target))
        for target in listing.labels
    }
    parts = {
        name: source.examples(np.flatnonzero(planned.used & (planned.splits == name)))
        for name in SPLITS
    }
    notes += _shared_subjects(parts)
    for name in ("validation", "test"):
        notes += _off_scale_notes(parts[name], chosen, name)
    if len(parts["validation"]) < MIN_VALIDATION:
        notes.append(
            f"Validation has {counted(len(parts['validation']), 'example')}; "
            f"90% intervals need at least {MIN_VALIDATION}."
        )
    digest = hashlib.sha256(source.digest + repr(listing.grades).encode())
    for part in parts.values():
        digest.update(repr((len(part), list(part.labels))).encode())
        for array in (part.records.astype("int64"), *part.labels.values()):
            digest.update(array.tobytes())
    units, conventions = listing.units | config.units, listing.conventions | config.conventions
    return Prepared(
        **parts,
        scales=chosen,
        units={target: units[target] for target in chosen if units.get(target)},
        conventions={target: conventions[target] for target in chosen if conventions.get(target)},
        notes=notes,
        fingerprint=digest.hexdigest(),
    )


def load_labelled(
    config: DataConfig, scratch: Path, scales: dict[str, Scale]
) -> tuple[Examples, list[str]]:
    """The examples of `config.path` to evaluate a trained model on, and notes about them.

    They are the rows marked `test`, or all rows if none is.
    """
    if not config.path:
        prepared = prepare(config, scratch, scales)
        return prepared.test, prepared.notes
    listing = list_examples(config, scales, testing=True)
    wanted = np.flatnonzero(listing.splits[0] != "")
    examples = decode_listing(listing, wanted, config, scratch).examples(wanted)
    used = f"Using {len(wanted):,} of {counted(len(listing), 'example')}: {listing.split_by}."
    return examples, [used, *listing.notes, *_off_scale_notes(examples, scales, "test")]


def _drop_copies(planned: Plan, source: Source) -> list[str]:
    """Takes copies of held-out images out of the splits that come before theirs."""
    notes = []
    for name, later in (("validation", ["test"]), ("train", ["validation", "test"])):
        held_out = source.images[planned.used & np.isin(planned.splits, later)]
        members = planned.used & (planned.splits == name)
        copies = members & np.isin(source.images, held_out)
        where, other = name.replace("train", "training"), " or ".join(later)
        if copies.sum() == members.sum():
            raise UserError(
                f"{source.listing.origin}: every {where} image is identical to a {other} image. "
                "Give each split its own images."
            )
        if copies.any():
            planned.splits[copies], planned.used[copies] = "", False
            count = counted(int(copies.sum()), "image")
            notes.append(f"Left {count} out of {where}: identical to a {other} image.")
    return notes


def _shared_subjects(parts: Mapping[str, Examples]) -> list[str]:
    shared = set(parts["test"].subjects) & set(parts["train"].subjects) - {""}
    count = counted(len(shared), "subject")
    return [f"The protocol puts {count} in both training and test."] if shared else []


def _off_scale_notes(examples: Examples, scales: Mapping[str, Scale], name: str) -> list[str]:
    notes = []
    for target, labels in examples.labels.items():
        if count := int((~scales[target].contains(labels)).sum()):
            notes.append(
                f"`{target}` has {counted(count, f'{name} label')} off its scale, "
                f"{scales[target]!r}. Errors are measured from the true values."
            )
    return notes
