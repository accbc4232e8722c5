"""The failures that users are told about in a sentence, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in what was asked for. Its message names the cause and the fix."""


class SweepFailed(RuntimeError):
    """Some seed has no result, and a mean over the others would mislead."""


def resumable(cause: str) -> SweepFailed:
    return SweepFailed(f"{cause}. Finished runs are kept: mend the cause and repeat the command.")


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    nearest = get_close_matches(name.lower(), choices, n=1, cutoff=0.5)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {kind} '{name}'.{hint} Choose from: {', '.join(choices)}.")


def last_line(error: BaseException) -> str:
    """The gist of an exception that quotes a traceback."""
    return str(error).strip().rpartition("\n")[2]


def first_line(error: BaseException) -> str:
    """The gist of a library's exception, to quote in a message of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
