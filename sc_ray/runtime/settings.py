"""Typed settings that refuse unknown keys, read from YAML and `KEY=VALUE` overrides."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from os.path import dirname
from typing import Any, TypeVar, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from sc_ray.runtime import storage
from sc_ray.runtime.errors import UserError
from sc_ray.runtime.text import read_text


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _section_without_keys(cls, value: object, info: ValidationInfo) -> object:
        """YAML reads one as null, as when its keys are commented out."""
        is_section = isinstance(cls.model_fields[str(info.field_name)].default, Settings)
        return {} if value is None and is_section else value


S = TypeVar("S", bound=Settings)


def load_settings(
    model: type[S],
    path: storage.Location | None,
    overrides: Sequence[str] = (),
    shipped: Mapping[str, str] = {},
) -> S:
    """`shipped` has the files that a bare name stands for, as `path` or in `extends`."""
    values = read_values(shipped.get(str(path), path), shipped) if path else {}
    for override in overrides:
        _apply(values, override)
    return validated(
        model, values, " with ".join(filter(None, [str(path or ""), "--set" if overrides else ""]))
    )


def named(arguments: Sequence[str]) -> list[tuple[str, str]]:
    """Each as NAME=SOURCE, or as a source with a blank name."""
    parts = [(argument, *argument.partition("=")) for argument in arguments]
    return [(name, rest) if rest and "/" not in name else ("", whole) for whole, name, _, rest in parts]


def read_values(path: storage.Location, shipped: Mapping[str, str] = {}) -> dict[str, Any]:
    return reduce(_merged, _layers(str(path), shipped, set()))


def validated(model: type[S], values: dict[str, Any], source: str) -> S:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A list whose items are all wrong also counts as too short.
        faults = [item for item in error.errors() if item["type"] != "too_short"] or error.errors()
        raise UserError("\n".join(f"{source}: {_explain(model, item)}" for item in faults)) from error


def _layers(path: str, shipped: Mapping[str, str], seen: set[str]) -> Iterator[dict[str, Any]]:
    """The keys of the files that this one `extends`, then its own. Each file counts only once."""
    if (place := storage.absolute(path)) in seen:
        return
    seen.add(place)
    values = _parse(read_text(path), path)
    values = {} if values is None else values
    if not isinstance(values, dict):
        raise UserError(f"{path} must hold `key: value` lines.")
    named = values.pop("extends", [])
    for other in map(str, named if isinstance(named, list) else [named]):
        yield from _layers(storage.join(dirname(path), shipped.get(other, other)), shipped, seen)
    yield values


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict | None)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in (over or {}).items()}


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a whole section in silence."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"the key '{repeated[0]}' is there twice. Merge the two.")
        return super().construct_mapping(node, deep)


def _parse(text: str, source: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from error


def _apply(values: dict[str, Any], override: str) -> None:
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"--set {override}: write KEY=VALUE, as in sft.epochs=2.")
    *sections, name = key.strip().split(".")
    for section in sections:
        if values.get(section) is None:
            values[section] = {}
        values = values[section]
        if not isinstance(values, dict):
            raise UserError(f"--set {override}: '{section}' is not a section.")
    values[name] = _parse(text, f"--set {override}")


def _explain(model: Any, error: Any) -> str:
    key = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        for part in error["loc"][:-1]:
            if inner := get_args(model):
                model = inner[0 if isinstance(part, int) else 1]
            else:
                model = model.model_fields[part].annotation
        return f"unknown key '{key}'. The keys there are: {', '.join(model.model_fields)}."
    if error["type"] == "missing":
        return f"'{key}' is missing."
    reason = error["msg"].removeprefix("Value error, ")
    given = re.sub(r"://[^/\s]*@", "://", repr(error["input"]))  # Without a URL's password.
    return f"'{key}' is {given}. {reason}." if key else f"{reason}."
