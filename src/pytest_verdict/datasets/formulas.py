"""Keeping a spreadsheet from running a cell's text, in a way that can be undone."""

import re

_FORMULA = re.compile(r"['\s]*[=+\-@＝＋－＠]|'*[\t\r]")
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")
_BLANK = re.compile(r"['\s]*")


def spreadsheet_safe(text: str) -> str:
    """`text`, with an apostrophe before it if a spreadsheet could take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def guarded(text: str) -> str:
    """A cell that loads back as `text`. Blank text is marked too, as an empty cell is missing."""
    return f"'{text}" if _BLANK.fullmatch(text) else spreadsheet_safe(text)


def unguarded(cell: str) -> str:
    is_guarded = cell.startswith("'") and (_FORMULA.match(cell, 1) or _BLANK.fullmatch(cell))
    return cell[1:] if is_guarded else cell
