"""Changing a config: from a dict, a YAML file, or `--params_override`."""

import dataclasses
import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from recipes.config.experiment import ExperimentConfig
from recipes.errors import UserError


def override(
    config: ExperimentConfig, changes: Mapping[str, Any], source: str = "config"
) -> ExperimentConfig:
    """A copy of `config` with `changes`, whose keys are nested, dotted or both."""
    merged = OmegaConf.structured(config)
    known = dict(_leaves(config))
    for key, value in _flatten(changes, known):
        setting = next((name for name in known if f"{key}.".startswith(f"{name}.")), None)
        if setting is None:
            raise UserError(
                f"{source}: unknown key `{key}`. Did you mean `{_nearest(key, known)}`?"
            )
        if key == setting and isinstance(known[key], list) and not isinstance(value, list | tuple):
            value = [] if value is None else [value]
        try:
            if key != setting and not OmegaConf.is_dict(OmegaConf.select(merged, setting)):
                OmegaConf.update(merged, setting, {}, merge=False)
            OmegaConf.update(merged, key, value, merge=False)
        except OmegaConfBaseException as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{source}: `{key}` cannot be {value!r}: {cause}") from error
    return cast(ExperimentConfig, OmegaConf.to_object(merged))


def read_file(path: Path) -> dict[str, Any]:
    try:
        return _parse(path.read_text(encoding="utf-8-sig"), str(path))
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
    return {k: _parse(f"value: {v}", f"{source}, `{k}`")["value"] for k, v in listed.items()}


def to_yaml(config: ExperimentConfig) -> str:
    return yaml.safe_dump(dataclasses.asdict(config), sort_keys=False, allow_unicode=True)


def differences(a: ExperimentConfig, b: ExperimentConfig) -> dict[str, tuple[Any, Any]]:
    """Both values of each setting that differs."""
    other = dict(_leaves(b))
    return {key: (value, other[key]) for key, value in _leaves(a) if value != other[key]}


def _parse(text: str, source: str) -> dict[str, Any]:
    try:
        parsed = OmegaConf.to_container(OmegaConf.create(text))  # Unlike PyYAML, reads `1e-3`.
    except (yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(parsed, dict):
        raise UserError(f"{source} must hold keys and their values.")
    return {str(key): value for key, value in parsed.items()}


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


def _leaves(config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in vars(config).items():
        if dataclasses.is_dataclass(value):
            yield from _leaves(value, f"{prefix}{name}.")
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
