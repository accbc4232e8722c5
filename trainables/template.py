"""The template syntax: `{text} [It was] {mask}[.]`.

Braces hold a slot. Square brackets mark the words that a soft prompt turns into vectors; other prompts read
them as ordinary words. A backslash makes the next character literal.
"""

import re
from typing import NamedTuple

from trainables.errors import InputError, unknown_name

SLOTS = ("text", "mask")

_WORDS = r"(?:\\.|[^][{}\\])+"
_PART = re.compile(rf"\{{(?P<slot>[^{{}}]*)\}}|\[(?P<soft>{_WORDS})\]|(?P<words>{_WORDS})|(?P<stray>.)", re.S)


class Part(NamedTuple):
    kind: str  # a slot's name, "words" or "soft"
    lead: str  # the white space before it, which most tokenisers fold into the next token
    words: str = ""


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
            if match["slot"] not in SLOTS:
                raise unknown_name("template slot", match["slot"], SLOTS)
            parts.append(Part(match["slot"], lead))
            lead = ""
            continue
        spaced = lead + re.sub(r"\\(.)", r"\1", match["soft"] or match["words"], flags=re.S)
        before, words, lead = spaced.partition(spaced.strip()) if spaced.strip() else ("", "", spaced)
        if words:
            parts.append(Part("soft" if match["soft"] else "words", before, words))

    kinds = [part.kind for part in parts]
    for slot in SLOTS:
        if kinds.count(slot) != 1:
            raise InputError(f"A template needs {{{slot}}} exactly once, as in '{{text}} It was {{mask}}.'")
    return parts
