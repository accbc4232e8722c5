"""The template syntax: `{text} [It was] {mask}[.]`.

Braces hold a slot. Square brackets mark the words that a soft prompt turns into vectors; other prompts read
them as ordinary words. A backslash makes the next character literal.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from trainables.errors import InputError, unknown_name

TEXT_SLOTS = ("text", "text2")
SLOTS = (*TEXT_SLOTS, "mask", "virtual", "sep")
# `{text:bare}` and `{text2:lower}` make a text fit into the middle of the template's sentence.
EDITS: dict[str, Callable[[str], str]] = {
    "bare": lambda text: text.rstrip(" .,;:!?\u2026\u3002\uff01\uff1f\u061f"),
    "lower": lambda text: text[:1].lower() + text[1:],
}

_WORDS = r"(?:\\.|[^][{}\\])+"
_PART = re.compile(
    rf"\{{(?P<slot>[^{{}}]*)\}}|\[(?P<soft>{_WORDS})\]|(?P<words>{_WORDS})|(?P<stray>.)", re.DOTALL
)


class Part(NamedTuple):
    kind: str  # a slot's name, "words" or "soft"
    lead: str  # the white space before it, which most tokenisers fold into the next token
    words: str = ""
    edits: tuple[str, ...] = ()


def parse_template(template: str) -> list[Part]:
    parts: list[Part] = []
    lead = ""
    for match in _PART.finditer(template):
        if match["stray"]:
            raise InputError(
                f"Unmatched '{match['stray']}' at character {match.start() + 1} of the template. "
                "Put a backslash before it to use it as text."
            )
        if match["slot"] is not None:
            parts.append(_slot(match["slot"], lead))
            lead = ""
            continue
        spaced = lead + re.sub(r"\\(.)", r"\1", match["soft"] or match["words"], flags=re.DOTALL)
        before, words, lead = spaced.partition(spaced.strip()) if spaced.strip() else ("", "", spaced)
        if words:
            parts.append(Part("soft" if match["soft"] else "words", before, words))

    kinds = [part.kind for part in parts]
    if "text" not in kinds:
        raise InputError("A template needs {text}, as in '{text} It was {mask}.'")
    for slot in SLOTS:
        if kinds.count(slot) > 1:
            raise InputError(f"A template can have {{{slot}}} only once.")
    return parts


@lru_cache(maxsize=256)  # asked several times for each point of a grid
def kinds_in(template: str) -> frozenset[str]:
    return frozenset(part.kind for part in parse_template(template))


def _slot(written: str, lead: str) -> Part:
    name, *edits = written.split(":")
    if name not in SLOTS:
        raise unknown_name("template slot", name, SLOTS)
    if edits and name not in TEXT_SLOTS:
        raise InputError(f"Only a text slot can be edited, not {{{written}}}.")
    for edit in edits:
        if edit not in EDITS:
            raise unknown_name("text edit", edit, EDITS)
    return Part(name, lead, edits=tuple(edits))
