"""Text with named pieces in braces, as in `id_format`, `conf` and `logical_date`.

Filling is plain substitution, done once. Braces in a piece's value stay text.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

_TOKEN = re.compile(r"\{\{|\}\}|\{([A-Za-z_]\w*)\}|[{}]", re.ASCII)


@dataclass(frozen=True, slots=True)
class Template:
    """There is one more literal than there are names, and each name stands between two."""

    literals: tuple[str, ...]
    names: tuple[str, ...]

    def fill(self, pieces: Mapping[str, str]) -> str:
        """Raises `KeyError` for a piece that is missing."""
        rest = zip(self.names, self.literals[1:], strict=True)
        return self.literals[0] + "".join(pieces[name] + literal for name, literal in rest)

    def pieces_of(self, text: str) -> dict[str, str] | None:
        """None if the text does not fit. Each piece takes as few characters as it can, but some.

        This never goes back to try a longer piece, so the time is in proportion to the text.
        """
        first, last = self.literals[0], self.literals[-1]
        if not self.names:
            return {} if text == first else None
        if not (text.startswith(first) and text.endswith(last)):
            return None
        pieces: dict[str, str] = {}
        start, end = len(first), len(text) - len(last)
        for number, name in enumerate(self.names, start=1):
            literal = self.literals[number]
            stop = end if number == len(self.names) else text.find(literal, start + 1, end)
            # A name that comes twice must have the same value both times.
            if stop <= start or pieces.setdefault(name, text[start:stop]) != text[start:stop]:
                return None
            start = stop + len(literal)
        return pieces


@cache
def parse_template(text: str) -> Template:
    """Raises `ValueError` with a phrase that follows the key's name."""
    literals, names, position = [""], [], 0
    for token in _TOKEN.finditer(text):
        literals[-1] += text[position : token.start()]
        position = token.end()
        if token[1]:
            names.append(token[1])
            literals.append("")
        elif token[0] in {"{{", "}}"}:
            literals[-1] += token[0][0]
        else:
            raise ValueError(
                "must have only a piece's name between braces, as in {date}. "
                "For a brace itself, write {{ or }}"
            )
    literals[-1] += text[position:]
    return Template(tuple(literals), tuple(names))
