"""From flags to the variants that a sweep trains, and the tables that show them."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from absl import flags

from keras_poe.config import overrides
from keras_poe.config.experiment import ExperimentConfig, ModelConfig
from keras_poe.errors import UserError
from recipes import config_flags, experiments
from recipes.experiments.experiment import Changes, Figure
from recipes.experiments.table import Row, Table

MAX_COMBINATIONS = 1_000

_LEAN = {"runtime.report": False, "runtime.export": False}
_OF_THE_HEAD = ("decoding", "second_loss_weight", "layer_options")
_METHOD = ("model.head", "model.embedding.enabled")
# What a pre-training shares with the runs that it feeds.
_SHAPE = ("model.backbone", "model.embedding.units", "data.image_size", "data.resize")
_ANY_DATA = ("image_size", "resize", "tfds_dir", "manual_dir", "max_examples")


@dataclasses.dataclass
class Variant:
    """A config to run for each fold and seed, in sub-folders of `path`."""

    path: Path
    config: ExperimentConfig
    pretraining: Variant | None = None


@dataclasses.dataclass
class Line:
    """A table's row. Its score is the mean of its variants'."""

    label: str
    variants: list[Variant]
    published: Mapping[str, Figure]


@dataclasses.dataclass
class Comparison:
    name: str
    title: str
    lines: list[Line]
    notes: list[str]


class Plan:
    """What the flags ask for. Rows with one config share its runs, within and across tables."""

    def __init__(self, values: flags.FlagValues) -> None:
        self._values = values
        self._bases: dict[tuple[str, bool], ExperimentConfig] = {}
        self._combinations = _combinations(values)
        self.folder = Path(values.model_dir).expanduser().absolute()
        self.variants: dict[str, Variant] = {}
        self.comparisons = [self._comparison(table) for table in _tables(values)]
        self.is_varied = any(self._combinations)

    def _comparison(self, table: Table) -> Comparison:
        values, notes = self._values, []
        rows = [row for row in table.rows if not values.data or row.data == table.rows[0].data]
        lines = [
            self._line(row, varied, alone=len(rows) == 1)
            for row in rows
            for varied in self._combinations
        ]
        if any(line.published for line in lines):
            if values.data:
                data = f" ({rows[0].data})" if rows[0].data else ""
                notes.append(f"The published figures are for the paper's data{data}, not yours.")
            if changed := [*values.config_file, *values.params_override]:
                notes.append(f"These runs change the recipe with: {'; '.join(changed)}")
            starts = [experiments.get(row.experiment).pretraining for row in rows]
            if any(starts) and not lines[0].variants[0].config.model.start_from:
                notes.append("The paper pre-trains on IMDB-WIKI, and these runs do not.")
        return Comparison(table.name, table.title, lines, notes)

    def _line(self, row: Row, varied: Changes, alone: bool) -> Line:
        variants = [
            self._variant(row.experiment, config_flags.for_data(self._values, changes), varied)
            for changes in row.variants
        ]
        parts = [] if self._values.data or not row.data else [row.data]
        parts += [] if varied and alone else [row.label]
        label = ", ".join([*parts, *_described(varied, " = ")])
        own = (
            {**experiments.get(row.experiment).changes, **row.variants[0]} if row.published else {}
        )
        as_published = all(key in own and own[key] == value for key, value in varied.items())
        return Line(label, variants, row.published if as_published else {})

    def _variant(self, experiment: str, changes: Changes, varied: Changes) -> Variant:
        own = experiments.get(experiment).changes if experiment else {}
        other_head = "model.head" in varied and varied["model.head"] != own.get("model.head")
        base = self._base(experiment, other_head)
        config = config_flags.finish(base, experiment, {**changes, **varied})
        if self._values.table:
            self._check_method(experiment, base, {**changes, **varied})
        if config.data.fold:
            raise UserError(
                "`sweep` sets `data.fold` itself. Use --folds, or `train` for one fold."
            )
        if config.data.path and self._values.folds:
            config.data.folds = self._values.folds
        usual = dict(_leaves(dict(overrides.settings(base))))
        departures = {
            key: value
            for key, value in changes.items()
            if not key.startswith("runtime.") and (key not in usual or usual[key] != value)
        }
        name = _folder_name(experiment or "default", {**departures, **varied})
        if name not in self.variants:
            self.variants[name] = variant = Variant(self.folder / name, config)
            if needed := config_flags.missing_pretraining(self._values, experiment, config):
                variant.pretraining = self._pretraining(needed, varied)
                config.model.start_from = str(variant.pretraining.path)
        self.variants[name].config.runtime.report |= config.runtime.report
        return self.variants[name]

    def _base(self, experiment: str, other_head: bool = False) -> ExperimentConfig:
        """With `other_head`, less the settings that suit only the experiment's own head."""
        if (experiment, other_head) not in self._bases:
            head = {f"model.{key}": getattr(ModelConfig(), key) for key in _OF_THE_HEAD}
            first = {**_LEAN, **(head if other_head else {})}
            self._bases[experiment, other_head] = config_flags.layered(
                self._values, experiment, first
            )
        return self._bases[experiment, other_head]

    def _check_method(self, experiment: str, base: ExperimentConfig, changes: Changes) -> None:
        own, given = experiments.get(experiment).changes, dict(overrides.settings(base))
        for key in _METHOD:
            if given[key] != own[key] and key not in changes:
                raise UserError(
                    f"`{key}` tells the table's rows apart, so it cannot be overridden. "
                    "To compare methods of your choice, use --experiment with --heads or --vary."
                )

    def _pretraining(self, experiment: str, varied: Changes) -> Variant:
        """It takes the user's overrides, apart from those that describe the other data set."""
        shape = {key: value for key, value in varied.items() if key in _SHAPE}
        config = config_flags.finish(self._base(experiment), experiment, shape)
        own = overrides.override(ExperimentConfig(), experiments.get(experiment).changes).data
        config.data = dataclasses.replace(own, **{k: getattr(config.data, k) for k in _ANY_DATA})
        return Variant(self.folder / "pretraining" / _folder_name(experiment, shape), config)


def _tables(values: flags.FlagValues) -> list[Table]:
    if values.table and values.experiment:
        raise UserError("Pass --table or --experiment, not both: a table names its experiments.")
    if values.table:
        return [experiments.get_table(name) for name in dict.fromkeys(values.table)]
    names = dict.fromkeys(name.strip() for name in (values.experiment or "").split(",") if name)
    rows = [Row(name, name, experiments.get(name).published) for name in names]
    title = Path(values.data).name if values.data else ", ".join(names)
    return [Table("sweep", title or "Sweep", rows or [Row("default", "", {})])]


def _combinations(values: flags.FlagValues) -> list[Changes]:
    """Every choice of one value for each varied setting."""
    given = [("model.head", values.heads)] if values.heads else []
    for text in values.vary:
        try:
            given += overrides.parse_params(text).items()
        except UserError as error:
            raise UserError(str(error).replace("--params_override", "--vary")) from error
    choices: dict[str, list[Any]] = {}
    for key, listed in given:
        if key in choices or listed == []:
            raise UserError(f"--vary: give `{key}` one list of values, as in {key}=1,2,3.")
        choices[key] = listed if isinstance(listed, list) else [listed]
    if (count := math.prod(map(len, choices.values()))) > MAX_COMBINATIONS:
        raise UserError(
            f"--vary gives {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}."
        )
    return [dict(zip(choices, row, strict=True)) for row in itertools.product(*choices.values())]


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _described(changes: Changes, equals: str) -> list[str]:
    return [f"{key.rpartition('.')[2]}{equals}{value}" for key, value in changes.items()]


def _folder_name(experiment: str, changes: Changes) -> str:
    """Readable, safe on any file system, and the same in every command."""
    name = "+".join([experiment, *_described(dict(sorted(changes.items())), "=")])
    safe = re.sub(r"[^a-z0-9_.+=-]+", "_", name.lower())[:150]
    plain = safe == re.sub(r"=(None|True|False)\b", lambda found: found[0].lower(), name)
    return safe if plain else f"{safe}+{hashlib.sha256(name.encode()).hexdigest()[:8]}"
