"""A user's label file, folder, DataFrame or list of images as a `Manifest`. It opens no image."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_poe.config.experiment import DataConfig
from keras_poe.data import roles
from keras_poe.data.cells import NOT_A_NUMBER, is_missing, is_number, plain, read_numbers, same
from keras_poe.data.columns import read_inputs
from keras_poe.data.given_splits import blank_subjects, leaks, read_splits, read_subjects
from keras_poe.data.locate import is_system_file
from keras_poe.data.manifest import Manifest, Schema, objects
from keras_poe.data.opening import open_table
from keras_poe.data.outliers import outliers
from keras_poe.data.table import Table
from keras_poe.errors import UserError
from keras_poe.runtime.outputs import unused
from keras_poe.text import counted, listed


def read_images(source: Any, config: DataConfig, schema: Schema) -> Manifest:
    """The examples to predict on, in input order."""
    table = open_table(source, config, labelled=False)
    image = roles.image_column(
        table, config, [*schema.scales, *set(schema.shapes) - {"image"}], False
    )
    manifest, _ = read_inputs(table, image, config, schema)
    manifest.others = _others(table, [image])
    return manifest


def read_labels(
    source: Any, config: DataConfig, schema: Schema | None = None, use: str = ""
) -> Manifest:
    """Labelled examples, and their problems.

    Args:
        source: A label file, a folder with a folder for each grade, or a DataFrame.
        config: The targets, and how to read them.
        schema: What a trained model expects.
        use: For a trained model, "test" or "validation": only the rows so marked are used, or
            all if none is. They are all given that split.
    """
    targets = list(schema.scales if schema and use else config.targets)
    if len(set(map(plain, targets))) < len(targets):
        raise UserError(f"`--targets` names a column twice: {', '.join(targets)}.")
    table = open_table(source, config, labelled=True, targets=targets)
    taken, strict = [*targets, *config.inputs], not use
    image = roles.image_column(table, config, taken, strict)
    manifest, used = read_inputs(table, image, config, schema)
    rest = [
        name for name in table.header if plain(name) not in (*map(plain, used), "split", "subject")
    ]
    if not targets and len(rest) == 1:  # It is the label, even if it is called `people`.
        taken += rest
    subject = roles.subject_column(table, config, [*taken, *used], strict)
    split = roles.split_column(table, config, [*taken, *used, subject], strict)
    targets = _targets(table, targets, [*used, subject, split], every=use != "test")
    manifest.others = _others(table, [image, *targets, split, "subject"])

    found = {"images": f"`{image}`", "labels": listed([f"`{target}`" for target in targets])}
    found["subjects"] = read_subjects(manifest, table, subject, config, strict)
    if split and (use or config.folds < 2):
        found["splits"] = f"`{split}`"
        read_splits(manifest, roles.split_cells(table, split), split, use)
        manifest.split_by = "the folders" if table.places is None else f"the `{split}` column"
    elif use:
        manifest.splits[:] = use
    if table.places is not None:
        taken_for = "; ".join(f"{role} from {column}" for role, column in found.items() if column)
        manifest.reading = f"Taking {taken_for}."
    for target in targets:
        _read_target(manifest, table, target, config, schema if use else None, len(targets))
    _skip_rows(manifest, table)
    splits = manifest.splits[:, 0]
    if not (splits != "").any():
        raise UserError(f"{table.origin} has no usable row with a label for {listed(targets)}.")
    if not use:
        manifest.problems += blank_subjects(manifest, subject, bool(config.subject_pattern))
        manifest.problems += leaks(manifest) if manifest.split_by else []
    manifest.problems = [(i, cause) for i, cause in manifest.problems if splits[i]]
    return manifest


def _targets(table: Table, given: list[str], taken: list[str], every: bool) -> list[str]:
    """The targets that the table has. Without a header, its columns take their names in order."""
    taken = [*map(plain, taken), "split", "subject"]
    left = [
        name
        for name, cells in zip(table.header, table.columns, strict=True)
        if plain(name) not in taken and any(cells)
    ]
    if set(table.header) == table.unnamed:
        if len(left) == len(given or ["label"]) and not any(map(table.has, given)):
            for old, new in zip(left, given or ["label"], strict=True):
                table.header[table.index(old)] = new
            return given or ["label"]
    else:
        left = [name for name in left if name not in table.unnamed]
    if given:
        return given if every else [name for name in given if table.has(name)] or given
    left = left or [name for name in table.header if plain(name) not in taken]
    if not left:
        raise UserError(f"{table.origin} has no column of labels. Add one beside its images.")
    if len(left) > 1:
        raise UserError(
            f"{table.origin} has several columns that could be labels: {listed(left, 40)}. "
            "Choose with --targets."
        )
    return left


def _others(table: Table, taken: Sequence[str]) -> dict[str, Any]:
    others: dict[str, Any] = {}
    for index, name in enumerate(table.header):
        if plain(name) not in map(plain, taken) and not table.in_memory(index):
            given = table.originals.get(index)
            others[unused(name, others)] = objects(table.columns[index]) if given is None else given
    return others


def _grades(table: Table, config: DataConfig, target: str, targets: int) -> Sequence[str] | None:
    """The names that the config, or an ordered categorical column, gives to a target's grades."""
    if target in config.scales:
        given = config.scales[target]
        levels = list(given.get("levels", ())) if isinstance(given, Mapping) else []
        return levels if levels and all(isinstance(level, str) for level in levels) else None
    grades = [str(grade).strip() for grade in config.grades]
    original = table.originals.get(table.index(target))
    if not grades and getattr(original, "ordered", False):
        names = [str(name).strip() for name in original.categories]  # type: ignore[union-attr]
        return None if all(map(is_number, names)) else names
    if targets == 1 or not grades:
        return grades or None
    words = {plain(cell) for cell in set(table.cells(target)) if not is_number(cell)}
    return grades if words & set(map(plain, grades)) else None


def _read_target(
    manifest: Manifest,
    table: Table,
    target: str,
    config: DataConfig,
    schema: Schema | None,
    targets: int,
) -> None:
    cells, codes = table.cells(target), config.missing_values
    grades = schema.scales[target].names if schema else _grades(table, config, target, targets)
    if grades:
        ranks = {same(grade): rank for rank, grade in enumerate(grades)}
        if len(ranks) < max(2, len(grades)) or "" in ranks:
            raise UserError(
                f"`{target}` needs at least two grades, each named once. "
                f"Received: {','.join(grades)}"
            )
        found = {cell: ranks.get(same(cell), np.nan) for cell in set(cells)}
        wrong = {
            x for x, rank in found.items() if np.isnan(rank) and not is_missing(x, codes, False)
        }
        values, cause = np.array([found[cell] for cell in cells], "float64"), listed(grades, 30)
        causes = {i: f"not one of the grades {cause}" for i, x in enumerate(cells) if x in wrong}
        manifest.grades[target] = tuple(grades)
    else:
        truths = {cell: roles.TRUTHS.get(plain(cell), cell) for cell in set(cells)}
        yes_or_no = all(x in ("0", "1") or is_missing(x, codes) for x in truths.values())
        texts = [truths[cell] for cell in cells] if yes_or_no else cells
        values, causes, manifest.units[target] = read_numbers(texts, table.delimiter, codes)
        words = Counter(plain(cells[i]) for i, cause in causes.items() if cause == NOT_A_NUMBER)
        if not schema and words.total() > np.isfinite(values).sum() and len(words) <= 30:
            names = sorted({plain(cell) for cell in truths if not is_missing(cell, codes, False)})
            shown = [*words, *(name for name in names if name not in words)]
            raise UserError(
                f"{table.origin}: `{target}` has names, not numbers: {listed(shown, 30)}. "
                "Give their order, lowest first, as in --grades=low,mid,high."
            )
        if target not in config.allow_outliers and (schema or target not in config.scales):
            far = outliers(values)
            if schema:
                scale = schema.scales[target]
                far &= ~scale.contains(scale.measure(values))
            cause = (
                "far outside all the other labels. If it is a code for a missing label, list it "
                f"in `data.missing_values`; if it is real, set `data.allow_outliers={target}`"
            )
            causes |= dict.fromkeys(np.flatnonzero(far).tolist(), cause)
    manifest.labels[target] = values
    manifest.problems += [
        (i, f'`{target}` is "{cells[i]}", {cause}') for i, cause in causes.items()
    ]


def _skip_rows(manifest: Manifest, table: Table) -> None:
    """Takes rows with no label, and system files, out of every split."""
    absent = np.isnan(list(manifest.labels.values()))
    empty = np.asarray(absent.all(axis=0))
    unreadable = tuple(f"`{target}` is " for target in manifest.labels)
    empty[[i for i, cause in manifest.problems if cause.startswith(unreadable)]] = False
    empty[list(table.problems)] = False  # The label may be in the wrong column.
    hidden = np.fromiter(map(is_system_file, manifest.names), bool)
    wanted = manifest.splits[:, 0] != ""
    for skipped, cause in ((empty & ~hidden, "with no label"), (hidden, "of system files")):
        if rows := np.flatnonzero(skipped & wanted).tolist():
            first = listed([manifest.place(i).removeprefix("row ") for i in rows])
            manifest.notes.append(f"Skipped {counted(len(rows), 'row')} {cause}: {first}.")
    manifest.splits[empty | hidden] = ""
    for target, gaps in zip(manifest.labels, absent, strict=True):
        if count := int((gaps & (manifest.splits[:, 0] != "")).sum()):
            manifest.notes.append(
                f"`{target}` is missing in {counted(count, 'row')}, used for the other targets."
            )
