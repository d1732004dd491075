"""A user's label file, or folder of grades, as a `Listing`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from recipes.config.data import DataConfig
from recipes.data.columns import InputColumns
from recipes.data.files import Locator, entries, find_images, plain
from recipes.data.images import stored_size
from recipes.data.listing import Listing, counted
from recipes.data.table import Table, read_numbers, read_table
from recipes.errors import UserError

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "validate", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
Grades = Mapping[str, Sequence[str] | None]


def read_labels(config: DataConfig, known: Grades | None = None, testing: bool = False) -> Listing:
    """Lists `config.path` and its problems, without opening an image.

    Args:
        config: The source, its targets and their grades.
        known: By target, the grades of a scale that exists already; `None` for numbers.
        testing: Whether to use only the test rows, or all rows if none is marked as one.
    """
    path, known = Path(config.path).expanduser(), known or {}
    targets = list(config.targets or known)
    table, notes = _folder_table(path, targets) if path.is_dir() else (read_table(path), [])
    if not table.rows:
        raise UserError(f"{path} has no rows below its header.")
    columns = InputColumns(table, config.inputs, stored_size(config))
    targets = targets or _only_target(table, columns.columns)
    if len(set(map(plain, targets))) < len(targets):
        raise UserError(f"`--targets` names a column twice: {', '.join(targets)}.")
    names = table.cells("image")
    subjects = table.cells("subject") if table.has("subject") else [""] * len(names)
    marked = table.has("split") and any(table.cells("split")) and (testing or config.folds < 2)
    splits, problems = _read_splits(table.cells("split") if marked else [""] * len(names), testing)
    problems += [(i, cause) for i, causes in columns.problems.items() for cause in causes]

    if any(subjects) and "test" not in splits:
        # Merged cells are saved like this, and the rest of a subject could then end up in test.
        cause = "`subject` is empty, and the split is made by subject. Fill it in"
        problems += [(i, cause) for i, subject in enumerate(subjects) if not subject]

    labels, grades, empty = {}, {}, np.zeros(len(names), bool)
    for target in targets:
        cells = table.cells(target)
        order = known[target] if target in known else _grades(config, target, cells, len(targets))
        if order:
            grades[target] = tuple(order)
        labels[target], causes = _read_target(table, target, order, target in known)
        problems += [(i, f'`{target}` is "{cells[i]}", {cause}') for i, cause in causes.items()]
        empty |= np.array([not cell for cell in cells])
    empty[list(table.problems)] = False  # The label may be in the wrong column.
    hidden = np.array([_is_system_file(name) for name in names])
    for skipped, cause in ((empty & ~hidden, "with an empty label"), (hidden, "of system files")):
        if rows := np.flatnonzero(skipped & (splits != "")).tolist():
            first = ", ".join(str((table.row_numbers or names)[i]) for i in rows[:10])
            more = ", ..." if len(rows) > 10 else ""
            notes.append(f"Skipped {counted(len(rows), 'row')} {cause}: {first}{more}.")
    splits[empty | hidden] = ""
    if not (splits != "").any():
        raise UserError(f"{path} has no usable row with a label for {' and '.join(targets)}.")

    split_by = ("the folders" if path.is_dir() else "the `split` column") if marked else ""
    if testing:
        only_test = marked and "test" in map(SPLIT_NAMES.get, map(plain, table.cells("split")))
        split_by = "those marked as test" if only_test else "none is marked as test"
    listing = Listing(
        origin=str(path),
        names=names,
        subjects=np.array(subjects, dtype=object),
        labels=labels,
        grades=grades,
        splits=[splits],
        split_by=split_by,
        shapes=columns.shapes,
        inputs=lambda indices: map(columns.row, indices),
        row_numbers=table.row_numbers,
        problems=[(i, cause) for i, cause in problems if splits[i]],
        notes=notes,
    )
    if marked and not testing:
        listing.problems += _leaks(listing, Locator(table.folder))
    return listing


def _folder_table(folder: Path, targets: list[str]) -> tuple[Table, list[str]]:
    """The label file that a folder for each grade stands for."""
    if len(targets) > 1:
        raise UserError(f"{folder}: a folder of grades has one target. For more, use a CSV file.")
    paths = [path.relative_to(folder) for path in find_images(folder)]
    tops = {path.parts[0] for path in paths if len(path.parts) > 2}
    depth = 1 if any(plain(top) in SPLIT_NAMES for top in tops) else 0
    rows = [
        [path.as_posix(), path.parts[depth].strip(), path.parts[0] if depth else ""]
        for path in paths
        if len(path.parts) > depth + 1
    ]
    tables = [path for path in entries(folder) if path.suffix.lower() in (".csv", ".tsv")]
    if not rows or (tables and len({row[1] for row in rows}) == 1):
        hint = f" To use its label file, pass --data={tables[0]}." if tables else ""
        raise UserError(f"{folder} does not have a sub-folder of images for each grade.{hint}")
    loose = counted(len(paths) - len(rows), "image")
    notes = [f"Skipped {loose} outside the grades' folders."] if len(paths) > len(rows) else []
    header = ["image", targets[0] if targets else "grade", "split"]
    return Table(folder, folder, ",", header, rows), notes


def _is_system_file(name: str) -> bool:
    base = name.replace("\\", "/").rpartition("/")[2]
    return base.startswith("._") or base in (".DS_Store", "Thumbs.db", "desktop.ini")


def _only_target(table: Table, inputs: list[str]) -> list[str]:
    taken = {"", "split", "subject", *map(plain, inputs)}
    left = [name for name in table.header if plain(name) not in taken]
    if not left:
        raise UserError(f"{table.path} has no column of labels. Add one beside `image`.")
    if len(left) > 1:
        raise UserError(
            f"{table.path} has several columns that could be labels: {', '.join(left)}. "
            "Choose with --targets."
        )
    return left


def _read_splits(cells: list[str], testing: bool) -> tuple[np.ndarray, list[tuple[int, str]]]:
    found = [SPLIT_NAMES.get(plain(cell)) for cell in cells]
    # Marking only the held-out rows is clear; a gap among marked training rows is not.
    gaps_allowed = testing or "train" not in found
    problems = [
        (i, f'`split` is "{cell}", not train, validation or test')
        for i, cell in enumerate(cells)
        if found[i] is None and (cell or not gaps_allowed)
    ]
    splits = np.array([split or "train" for split in found], dtype=object)
    if testing:
        used = (splits == "test") | ("test" not in found)
        used[[i for i, _ in problems]] = True
        splits = np.where(used, "test", "").astype(object)
    return splits, problems


def _grades(config: DataConfig, target: str, cells: list[str], targets: int) -> list[str] | None:
    """The names that the config gives to a target's grades, if it has names."""
    if target in config.scales:
        given = config.scales[target]
        levels = list(given.get("levels", ())) if isinstance(given, Mapping) else []
        return levels if levels and all(isinstance(level, str) for level in levels) else None
    grades = [str(grade).strip() for grade in config.grades]
    if targets == 1:
        return grades or None
    words = {cells[i] for i in read_numbers(cells)[1]}
    return grades if set(map(plain, words)) & set(map(plain, grades)) else None


def _read_target(
    table: Table, target: str, grades: Sequence[str] | None, trained: bool
) -> tuple[np.ndarray, dict[int, str]]:
    cells = table.cells(target)
    if grades:
        ranks = {plain(grade): rank for rank, grade in enumerate(grades)}
        if len(ranks) < max(2, len(grades)) or "" in ranks:
            raise UserError(
                f"`{target}` needs at least two grades, each named once. "
                f"Received: {','.join(grades)}"
            )
        values = np.array([ranks.get(plain(cell), np.nan) for cell in cells], "float64")
        cause = f"not one of the grades {', '.join(grades)}"
        return values, {i: cause for i, cell in enumerate(cells) if cell and np.isnan(values[i])}
    values, causes = read_numbers(cells, table.delimiter)
    words = Counter(plain(cells[i]) for i, cause in causes.items() if cause == "not a number")
    if not trained and 2 * words.total() > sum(map(bool, cells)) and len(words) <= 30:
        raise UserError(
            f"{table.path}: `{target}` has names, not numbers: {', '.join(words)}. "
            "Give their order, lowest first, as in --grades=low,mid,high."
        )
    return values, causes


def _leaks(listing: Listing, locate: Locator) -> list[tuple[int, str]]:
    """A problem for each file and each subject that the user put in two splits."""
    splits, problems = listing.splits[0], []
    first: dict[tuple[str, str], int] = {}
    reported = set()
    for i in np.flatnonzero(splits != "").tolist():
        name, subject = listing.names[i], listing.subjects[i]
        file = locate.real(name)
        for kind, shown, key in (("file", name, file), ("subject", subject, plain(subject))):
            other = first.setdefault((kind, key), i)
            if shown and splits[other] != splits[i] and (kind, key, splits[i]) not in reported:
                reported.add((kind, key, splits[i]))
                where = f"in {splits[i]} here and in {splits[other]} at {listing.place(other)}"
                problems.append((i, f'the {kind} "{shown}" is {where}. Keep it in one split'))
    return problems
