"""Which of a table's columns hold the image, the subject and the split."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from keras_poe.config.experiment import DataConfig
from keras_poe.data.cells import is_missing, is_number, plain, same
from keras_poe.data.locate import has_image_suffix
from keras_poe.data.table import Table
from keras_poe.errors import UserError
from keras_poe.text import listed

_SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "validate", "dev", "development"], "validation"),
    **dict.fromkeys(["test", "testing", "tst", "holdout", "heldout"], "test"),
}
_SPLIT_HEADERS = ("set", "subset", "dataset", "partition", "usage", "phase", "fold")
TRUTHS = {
    **dict.fromkeys(["true", "yes", "y", "t"], "1"),
    **dict.fromkeys(["false", "no", "n", "f"], "0"),
}
_ID = "(ids?|uu?id|no|nr|num|number|name|code|key|idx|index|hash|ref|identifier)"
_PEOPLE = (
    "subject|subj|patient|person|people|participant|individual|identity|volunteer|donor|speaker"
    "|actor|proband|mrn"
)
_OWNERS = (
    "user|child|infant|baby|student|customer|client|driver|player|athlete|celeb|celebrity|pat|pt"
    "|sub|p|animal|cow|pig|dog|horse|mouse|fish|plant|tree"
)
_PARTS = "case|lesion|specimen|slide|study|exam|visit|eye|video|session|sequence|group"
# People come first: one person's lesions or visits must not be divided either.
_SUBJECT_HEADERS = (
    re.compile(rf"(anon(ymi[sz]ed|ymous)?|unique|{_ID})?({_PEOPLE})s?{_ID}?|({_OWNERS}){_ID}"),
    re.compile(rf"({_PARTS})(instance)?{_ID}"),
)
_SIDE = re.compile(
    r"(?<![a-z])(left|right|l|r|od|os)(?![a-z])|(?<=[a-z])(Left|Right)(?![a-z])", re.I
)
_SAMPLE = 200


def split_word(cell: str) -> str | None:
    return _SPLIT_WORDS.get(re.sub(r"[ _-]|(set|data|split)$", "", plain(cell)))


def named(table: Table, config: DataConfig, role: str, strict: bool) -> str | None:
    """The column that `data.columns` names: empty for none, or `None` if it does not say.

    Unless `strict`, a name that the table lacks is passed over: it was for another table.
    """
    if role not in config.columns:
        return None
    if not (name := str(config.columns[role] or "")):
        return ""
    return table.header[table.index(name)] if strict or table.has(name) else None


def image_column(table: Table, config: DataConfig, taken: Collection[str], strict: bool) -> str:
    """The column whose cells name the most files. `taken` are known to be something else."""
    if table.places is None:  # Bare images.
        return table.header[0]
    if name := named(table, config, "image", strict):
        return name
    free = [i for i, name in enumerate(table.header) if plain(name) not in map(plain, taken)]
    usual = [i for i in free if plain(table.header[i]) == "image"]
    best = [i for i in usual if table.in_memory(i) or _files(table, i, search=False)]
    best = best or [i for i in free if table.in_memory(i)]
    best = best or [i for i in usual if _files(table, i, search=True)]
    # Files that are named with their suffix are meant, even if they are not there.
    suffixed = [i for i in free if any(map(has_image_suffix, _sample(table, i)))]
    for search in (False, True):
        counts = {i: _files(table, i, search) for i in ([] if best else suffixed or free)}
        best = best or [i for i, n in counts.items() if n and n >= 0.8 * max(counts.values())]
    # Row numbers, ages and patients' numbers can all happen to be the names of files.
    for likelier in (
        lambda i: not is_number(next(filter(None, table.columns[i]))),
        lambda i: has_image_suffix(next(filter(None, table.columns[i]))),
        lambda i: not (table.header[i] in table.unnamed or table.header[i].startswith("Unnamed")),
        lambda i: not any(p.fullmatch(_squeezed(table.header[i])) for p in _SUBJECT_HEADERS),
    ):
        best = list(filter(likelier, best)) or best
    if (
        len({tuple(map(tuple, map(table.locate, _sample(table, i)))) for i in best[1:] and best})
        > 1
    ):
        raise _two(table, "name the images", [table.header[i] for i in best], "image")
    if not (best := best or usual or suffixed):
        raise UserError(
            f"{table.origin} has no column that names image files below {table.locate.root}. Its "
            f"columns are: {listed(table.header, 40)}. If the images are elsewhere, name their "
            "folder with --image_dir."
        )
    return table.header[best[0]]


def subject_column(table: Table, config: DataConfig, taken: Collection[str], strict: bool) -> str:
    if (name := named(table, config, "subject", strict)) is not None:
        return name
    if config.subject_pattern:
        return ""
    free = _filled(table, taken)
    for pattern in (re.compile("subject"), *_SUBJECT_HEADERS):
        if found := [name for name in free if pattern.fullmatch(_squeezed(name))]:
            if len(found) > 1:
                raise _two(table, "be the subject", found, "subject")
            return found[0]
    return ""


def split_column(table: Table, config: DataConfig, taken: Collection[str], strict: bool) -> str:
    if (name := named(table, config, "split", strict)) is not None:
        return name
    free = _filled(table, taken)
    found = [name for name in free if plain(name) == "split"]
    found = found or [name for name in free if _holds_splits(name, split_cells(table, name))]
    if len(found) > 1:
        raise _two(table, "be the split", found, "split")
    return found[0] if found else ""


def split_cells(table: Table, column: str) -> Sequence[str]:
    """The column's cells; or for one such as `is_valid`, the splits that it stands for."""
    cells, header = table.cells(column), _squeezed(column)
    split = split_word(header[2:]) if header.startswith("is") else None
    if split and {TRUTHS.get(key, key) for key in map(same, set(cells))} <= {"0", "1"}:
        sides = {"1": split, "0": "test" if split == "train" else "train"}
        return [sides[TRUTHS.get(same(cell), same(cell))] for cell in cells]
    return cells


def subjects_by_pattern(names: Collection[str], pattern: str) -> list[str]:
    """The pattern's first group, or else its whole match: in the file's name, or else its path."""
    search = re.compile(pattern).search
    matches = (search(_base(name)) or search(name) for name in names)
    return [(match and match[bool(match.re.groups)]) or "" for match in matches]


def subjects_by_side(names: Collection[str]) -> list[str]:
    """Names without their side, such as `10_*` for `10_left`; all empty if sides are rare."""
    if not any(map(_SIDE.search, names)):
        return [""] * len(names)
    bases = [_base(name) for name in names]
    # Folders count only where they tell files apart: two eyes can be in two grades' folders.
    stems = bases if len(set(bases)) == len(set(names)) else names
    stems = [stem.rpartition(".")[0] if has_image_suffix(stem) else stem for stem in stems]
    keys = [_without_side(stem) for stem in stems]
    sides = Counter(key for key, _ in set(zip(keys, stems, strict=True)) if key)
    common = 2 * sum(map(bool, keys)) > len(keys) or max(sides.values(), default=0) > 1
    return keys if common else [""] * len(keys)


def _without_side(stem: str) -> str:
    for found in reversed(list(_SIDE.finditer(stem))):
        if found[1] or found[2].istitle():
            key = f"{stem[: found.start()]}*{stem[found.end() :]}"
            # A hash such as `a3r7` has letters between digits by chance.
            by_chance = len(found[0]) < 3 and re.search(r"[^\W_]\*[^\W_]", key)
            if not by_chance:
                return key
    return ""


def _base(name: str) -> str:
    return name.replace("\\", "/").rpartition("/")[2]


def _squeezed(header: str) -> str:
    return re.sub(r"[\W_]", "", plain(header))


def _sample(table: Table, index: int) -> Sequence[str]:
    return table.columns[index][:: 1 + len(table) // _SAMPLE]


def _files(table: Table, index: int, search: bool) -> int:
    return sum(bool(table.locate(cell, search)) for cell in set(_sample(table, index)))


def _filled(table: Table, taken: Collection[str]) -> list[str]:
    pairs = zip(table.header, table.columns, strict=True)
    return [name for name, cells in pairs if plain(name) not in map(plain, taken) and any(cells)]


def _holds_splits(header: str, cells: Sequence[str]) -> bool:
    counts = Counter(cells)
    if len(counts) > 30:
        return False
    words = Counter[str | None]()
    for cell, count in counts.items():
        words[split_word(cell)] += count * (not is_missing(cell))
    splits = set(filter(None, words))
    if len(splits) > 1 or (splits and _squeezed(header) in _SPLIT_HEADERS):
        return True
    # "valid" alone is as likely to be a status.
    return 2 * words[None] < words.total() and not set(map(plain, counts)) & {"valid", "dev"}


def _two(table: Table, what: str, names: Sequence[str], role: str) -> UserError:
    return UserError(
        f"{table.origin}: {' and '.join(f'`{name}`' for name in names[:5])} could each {what}. "
        f"Choose one, as in --params_override=data.columns.{role}={names[0]}."
    )
