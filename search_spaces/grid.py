"""The configs that a set of axes spans."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import ValidationError

from search_spaces.axes import Axes, Range, axis_size, explain
from trainables.config import TrialConfig
from trainables.errors import InputError

MAX_POINTS = 100_000


@dataclass(frozen=True)
class Grid:
    axes: Axes

    @property
    def swept(self) -> Axes:
        return {key: axis for key, axis in self.axes.items() if axis_size(key, axis) > 1}

    @property
    def ranges(self) -> list[str]:
        return [key for key, axis in self.axes.items() if isinstance(axis, Range)]

    def config(self, choices: Mapping[str, Any]) -> TrialConfig:
        """The config at one choice for each swept key."""
        return self._literal_config(choices).canonical()

    @cached_property
    def points(self) -> list[TrialConfig]:
        """The distinct configs. A range contributes only its two ends."""
        return list(dict.fromkeys(config.canonical() for config in self._literal_configs()))

    def varying(self, configs: Sequence[TrialConfig]) -> list[str]:
        """The swept keys in which these configs really differ. An inert key is swept but never does."""
        return [key for key in self.swept if len({getattr(config, key) for config in configs}) > 1]

    @cached_property
    def size(self) -> float:
        """How many distinct configs a search could find."""
        varying = [key for key in self.varying(self.points) if key in self.ranges]
        if not varying:
            return len(self.points)
        if math.prod(axis_size(key, self.axes[key]) for key in varying) * len(self.points) > MAX_POINTS:
            return math.inf
        spans = {key: axis for key, axis in self.axes.items() if key in varying and isinstance(axis, Range)}
        listed = {key: tuple(range(int(span.low), int(span.high) + 1)) for key, span in spans.items()}
        return Grid(self.axes | listed).size

    def inert(self, keys: Iterable[str]) -> dict[str, str]:
        """Those of `keys` that change no trial, each with the reason."""
        inert = dict.fromkeys(keys, "")
        for config in self._literal_configs():
            reasons = config.inert_keys()
            inert = {key: reasons[key] for key in inert if key in reasons}
            if not inert:
                break
        return inert

    def _literal_configs(self) -> Iterator[TrialConfig]:
        swept = {
            key: (axis.low, axis.high) if isinstance(axis, Range) else axis
            for key, axis in self.swept.items()
        }
        count = math.prod(len(values) for values in swept.values())
        if count > MAX_POINTS:
            raise InputError(
                f"The grid has {count:,} points, and the limit is {MAX_POINTS:,}. Sweep fewer values."
            )
        for values in itertools.product(*swept.values()):
            yield self._literal_config(dict(zip(swept, values, strict=True)))

    def _literal_config(self, choices: Mapping[str, Any]) -> TrialConfig:
        firsts = {key: axis[0] for key, axis in self.axes.items() if not isinstance(axis, Range)}
        try:
            return TrialConfig(**firsts | dict(choices))
        except ValidationError as error:
            raise InputError(f"{explain(error)}.") from error
