"""The values that one config key takes, as written in a space file or after `--set`."""

import math
from collections.abc import Iterable
from functools import cache
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError, model_validator

from trainables.config import TrialConfig
from trainables.errors import InputError, unknown_name

_NOTHING = ("none", "null", "~")


class Range(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """An interval for Optuna to sample."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("a range needs low below high, and above 0 on a log scale")
        return self


Axis = tuple[Any, ...] | Range
Axes = dict[str, Axis]


def explain(error: ValidationError) -> str:
    first = error.errors()[0]
    cause = first.get("ctx", {}).get("error")
    if cause:
        return str(cause).rstrip(".")
    where = ".".join(str(part) for part in first["loc"])
    return f"{where}{where and ': '}{first['msg'][0].lower()}{first['msg'][1:]}"


def read_axis(key: str, written: Any) -> Axis:
    """One value, a list of values or a range, checked against the config's own rules for `key`."""
    if key not in TrialConfig.model_fields:
        raise unknown_name("config key", key, TrialConfig.model_fields)
    if isinstance(written, dict):
        if not is_integer(key) and TrialConfig.model_fields[key].annotation not in (float, float | None):
            raise InputError(f"{key} is not a number, so it takes no range. Put text with braces in quotes.")
        try:
            interval = Range.model_validate(written)
        except ValidationError as error:
            raise InputError(
                f"{key} is not a range like {{low: 1e-5, high: 1e-3, log: true}}: {explain(error)}."
            ) from error
        for end in (interval.low, interval.high):
            _checked(key, end)
        return interval
    is_one_list = key == "label_words" and not any(isinstance(words, list) for words in written)
    values = written if isinstance(written, list) and not is_one_list else [written]
    if not values:
        raise InputError(f"{key} has an empty list of values.")
    return tuple(dict.fromkeys(_checked(key, value) for value in values))


def read_settings(settings: Iterable[str]) -> Axes:
    """Axes from `KEY=V[,V...]` strings. A key that is given again gains values."""
    written: dict[str, list[Any]] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, as in --set lr=1e-5,1e-4, but got '{setting}'.")
        key, pieces = key.strip(), [piece.strip() for piece in text.split(",")]
        # In these a comma is part of the value.
        whole_values: dict[str, list[Any]] = {"template": [text], "ensemble": [text], "label_words": [pieces]}
        written.setdefault(key, []).extend(whole_values.get(key, pieces))
    return {key: read_axis(key, values) for key, values in written.items()}


def is_integer(key: str) -> bool:
    return TrialConfig.model_fields[key].annotation in (int, int | None)


def axis_size(key: str, axis: Axis) -> float:
    if not isinstance(axis, Range):
        return len(axis)
    return axis.high - axis.low + 1 if is_integer(key) else math.inf


def _checked(key: str, value: Any) -> Any:
    if TrialConfig.model_fields[key].default is None and str(value).lower() in _NOTHING:
        return None
    try:
        return _adapter(key).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{key} cannot be {value!r}: {explain(error)}.") from error


@cache
def _adapter(key: str) -> TypeAdapter:
    return TypeAdapter(
        TrialConfig.model_fields[key].rebuild_annotation(), config=ConfigDict(allow_inf_nan=False)
    )
