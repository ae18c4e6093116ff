"""Text in GitHub's Markdown that stays text."""

import re
from collections.abc import Sequence

from pytest_verdict.core.text import one_line

# An underscore inside a word means nothing, and metrics' names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>&|~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")
# GitHub finds mentions, issues, emoji and addresses after it has undone escapes. Only a
# character in their midst stops it, so they get a space of no width.
_LINKED = re.compile(r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=\S)|(?<=www)(?=\.)|(?<=gh-)(?=\d)", re.I)


def escape(text: str, limit: int = 300) -> str:
    """One line of at most `limit` characters, with no markup, link, image or mention."""
    return _LINKED.sub("&#8203;", _MARKUP.sub(r"\\\g<0>", one_line(text, limit)))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The lines of a table of plain text, whose first row is the header."""
    header, *body = (f"| {' | '.join(map(escape, row))} |" for row in rows)
    return [header, "|" + " --- |" * len(rows[0]), *body]
