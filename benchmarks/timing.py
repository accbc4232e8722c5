"""Timing contenders in turn, so that a change in the machine's speed reaches them all."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch


def mean_seconds(contenders: Sequence[Callable[[Any], object]], inputs: Sequence[Any]) -> list[float]:
    times = [[seconds(contender, each) for contender in contenders] for each in inputs]
    return [statistics.fmean(column) for column in zip(*times, strict=True)]


def seconds(work: Callable[..., object], *arguments: Any) -> float:
    started = time.perf_counter()
    work(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started
