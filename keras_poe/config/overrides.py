"""Changing a config: from a dict, a YAML file, or `--params_override`."""

import dataclasses
import difflib
import io
import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic
from ruamel.yaml import YAML, YAMLError

from keras_poe.config import checks
from keras_poe.config.experiment import ExperimentConfig
from keras_poe.errors import UserError

# Inside a tuple, plain dataclasses take the adapter's settings.
_VALIDATOR = pydantic.TypeAdapter(
    tuple[ExperimentConfig], config=pydantic.ConfigDict(coerce_numbers_to_str=True, extra="forbid")
)
_RETIRED = ("augment.blur_doubt",)  # Stored configs hold them, and they have no effect.
_MAX_CHARACTERS, _MAX_VALUES, _MAX_DEPTH = 1_000_000, 100_000, 20


def override(
    config: ExperimentConfig, changes: Mapping[str, Any], source: str = "config"
) -> ExperimentConfig:
    """A copy of `config` with `changes`, whose keys are nested, dotted or both."""
    merged, known = dataclasses.asdict(config), dict(settings(config))
    given = set(config.given)
    for key, value in _flatten(changes, known):
        setting = next((name for name in known if f"{key}.".startswith(f"{name}.")), None)
        if key in _RETIRED:
            continue
        if setting is None:
            nearest = _nearest(key, known)
            raise UserError(f"{source}: unknown key `{key}`. Did you mean `{nearest}`?")
        value = _plain(value)
        if key == setting and isinstance(known[key], list) and not isinstance(value, list):
            value = [] if value is None else [value]
        given.add(setting)
        *parents, last = key.split(".")
        section = merged
        for parent in parents:
            if not isinstance(section.get(parent), dict):
                section[parent] = {}
            section = section[parent]
        section[last] = value
    try:
        result = _VALIDATOR.validate_python((merged,))[0]
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][1:]))
        raise UserError(
            f"{source}: `{key}` cannot be {first['input']!r}. {first['msg']}."
        ) from error
    result.given = frozenset(given)
    return result


def from_arguments(
    table: Any, settings: Mapping[str, Any] | None, preset: str | None = None, **data: Any
) -> ExperimentConfig:
    """The checked config of a call from Python. `data` holds the arguments that are settings."""
    is_path = isinstance(table, str | os.PathLike)
    if table is None or not isinstance(settings or {}, Mapping):
        raise UserError("Expected a `table`, and `settings` such as {'trainer.epochs': 5}.")
    given = {key: value for key, value in data.items() if value is not None}
    config = override(ExperimentConfig(), {"data": given | {"path": table if is_path else ""}})
    config = override(config, settings or {}, "settings")
    config = config if preset is None else override(config, {"preset": preset})
    config.data.path, config.data.builder = os.fspath(table) if is_path else "", ""
    if not (is_path or config.data.image_dir):
        config.data.image_dir = os.getcwd()
    return checks.settle(config)


def read_file(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return _parse(file.read(_MAX_CHARACTERS + 1), str(path))
    except (OSError, UnicodeError) as error:
        raise UserError(f"{path}: cannot read the config file: {error}") from error


def parse_params(text: str) -> dict[str, Any]:
    """`a.b=1,c=[2,3]`, or a YAML mapping, as a dict."""
    source = "--params_override"
    if text.lstrip().startswith("{"):
        return _parse(text, source)
    values: dict[str, str] = {}
    key = ""
    for part in filter(str.strip, _split(text)):
        name, equals, value = part.partition("=")
        if equals:
            key = name.strip()
            values[key] = value
        elif key:  # `targets=pan,tilt` is a list.
            values[key] += f",{part}"
        else:
            raise UserError(f"{source}: expected key=value. Received: {part!r}")
    listed = {k: f"[{v}]" if len(_split(v)) > 1 else v for k, v in values.items()}
    return {
        k: _parse(f"value: {v}", f"{source}, `{k}`")["value"] if v else ""
        for k, v in listed.items()
    }


def to_yaml(config: ExperimentConfig) -> str:
    text = io.StringIO()
    _yaml().dump(dataclasses.asdict(config), text)
    return text.getvalue()


def differences(a: ExperimentConfig, b: ExperimentConfig) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting that differs."""
    other = dict(settings(b))
    return {key: (value, other[key]) for key, value in settings(a) if value != other[key]}


def _yaml() -> YAML:
    # YAML 1.2, in which `1e-3` is a number and a grade called `no` is not a boolean.
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.representer.sort_base_mapping_type_on_output = False
    return yaml


def _plain(value: Any) -> Any:
    """A copy, as a saved config would give it back."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers.


def _parse(text: str, source: str) -> dict[str, Any]:
    try:
        yaml = _yaml()  # One for both steps, since it keeps the document's version of YAML.
        document = yaml.compose(text) if len(text) <= _MAX_CHARACTERS else ...
        _check_size(document, source)
        parsed = (document and yaml.constructor.construct_document(document)) or {}
    except (YAMLError, RecursionError, TypeError) as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(parsed, dict):
        raise UserError(f"{source} must hold keys and their values.")
    return {str(key): value for key, value in parsed.items()}


def _check_size(document: Any, source: str) -> None:
    """Aliases let a few lines stand for endless values, so they are counted before they expand."""
    level, count = [document], 0
    for _ in range(_MAX_DEPTH):
        inner = (x if isinstance(x, tuple) else getattr(x, "value", None) for x in level)
        items = (item for value in inner if isinstance(value, list | tuple) for item in value)
        level = list(itertools.islice(items, _MAX_VALUES))
        count += len(level)
    if level or count >= _MAX_VALUES or document is ...:
        raise UserError(
            f"{source} is too large for settings, or has an alias that holds itself. The limits "
            f"are {_MAX_CHARACTERS:,} characters and {_MAX_VALUES:,} values, aliases expanded."
        )


def _split(text: str) -> list[str]:
    """Splits at the commas that are outside brackets and quotes."""
    parts, depth, quote = [""], 0, ""
    for character in text:
        if character == quote or (not quote and character in "'\"" and parts[-1][-1:] in "=[,"):
            quote = "" if quote else character
        depth += 0 if quote else (character in "[{") - (character in "]}")
        if character == "," and not depth and not quote:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def settings(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting's dotted key and value."""
    for name in (field.name for field in dataclasses.fields(config)):
        value = getattr(config, name)
        if dataclasses.is_dataclass(value):
            yield from settings(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _flatten(
    changes: Mapping[str, Any], known: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, value in changes.items():
        key = f"{prefix}{name}"
        if isinstance(value, Mapping) and key not in known:
            yield from _flatten(value, known, f"{key}.")
        else:
            yield key, value


def _nearest(key: str, known: Mapping[str, Any]) -> str:
    same_ending = [name for name in known if name.endswith(f".{key.rsplit('.')[-1]}")]
    return difflib.get_close_matches(key, same_ending or known, n=1, cutoff=0)[0]
