"""The subjects and splits that a user's table gives, and the leaks between them."""

import functools
import os
from collections.abc import Sequence

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data import roles
from keras_poe.data.cells import is_missing, same
from keras_poe.data.manifest import Manifest, Problem, objects
from keras_poe.data.table import Table
from keras_poe.text import counted


def read_subjects(
    manifest: Manifest, table: Table, column: str, config: DataConfig, strict: bool
) -> str:
    """Fills in the subjects, and says where they came from."""
    if column:
        blank = functools.cache(is_missing)
        subjects, source = ["" if blank(x) else x for x in table.cells(column)], f"`{column}`"
    elif config.subject_pattern:
        subjects = roles.subjects_by_pattern(manifest.names, config.subject_pattern)
        source = "`data.subject_pattern`"
    elif roles.named(table, config, "subject", strict) is None:
        subjects, source = roles.subjects_by_side(manifest.names), "names that differ in a side"
    else:
        return ""
    manifest.subjects = objects(subjects)
    return source if any(subjects) else ""


def read_splits(manifest: Manifest, cells: Sequence[str], column: str, use: str) -> None:
    words = {cell: roles.split_word(cell) for cell in set(cells)}
    found = set(words.values())
    # Marking only the held-out rows is clear; a gap among marked training rows is not.
    gaps_allowed = use or "train" not in found
    wrong = {x for x, word in words.items() if not word and not (is_missing(x) and gaps_allowed)}
    cause = "not train, validation or test"
    manifest.problems += [
        (i, f'`{column}` is "{x}", {cause}') for i, x in enumerate(cells) if x in wrong
    ]
    chosen = {x: word or "train" for x, word in words.items()}
    if use:
        chosen = {
            x: use * (word == use or use not in found or x in wrong) for x, word in chosen.items()
        }
    manifest.splits[:, 0] = [chosen[cell] for cell in cells]


def blank_subjects(manifest: Manifest, column: str, by_pattern: bool) -> list[Problem]:
    """Merged cells are saved as blanks, and the rest of a subject could then end up in test."""
    blank = np.flatnonzero((manifest.subjects == "") & (manifest.splits[:, 0] != "")).tolist()
    if not blank or not (by_pattern or (column and any(manifest.subjects))):
        return []
    if {"validation", "test"} <= set(manifest.splits[:, 0]) and len(blank) < len(manifest):
        manifest.notes.append(
            f"{counted(len(blank), 'row')} with no subject went unchecked for leaks."
        )
        return []
    if not column:
        return [
            (i, f'`data.subject_pattern` finds no subject in "{manifest.names[i]}"') for i in blank
        ]
    return [
        (i, f"`{column}` is empty, and the split is made by subject. Fill it in") for i in blank
    ]


def leaks(manifest: Manifest) -> list[Problem]:
    """A problem for each file and each subject that the user put in two splits."""
    splits, problems = manifest.splits[:, 0], []
    first: dict[tuple[str, str], int] = {}
    reported, real_folder, key_of = set(), functools.cache(os.path.realpath), functools.cache(same)
    for i in np.flatnonzero(splits != "").tolist():
        name, subject, file = manifest.names[i], manifest.subjects[i], manifest.inputs["image"][i]
        if isinstance(file, str) and "\0" not in file:
            folder, base = os.path.split(os.path.realpath(file) if os.path.islink(file) else file)
            file = os.path.join(real_folder(folder), base)
        else:
            name = file = ""
        for kind, shown, key in (("file", name, file), ("subject", subject, key_of(subject))):
            other = first.setdefault((kind, key), i)
            if shown and splits[other] != splits[i] and (kind, key, splits[i]) not in reported:
                reported.add((kind, key, splits[i]))
                where = f"in {splits[i]} here and in {splits[other]} at {manifest.place(other)}"
                problems.append((i, f'the {kind} "{shown}" is {where}. Keep it in one split'))
    return problems
