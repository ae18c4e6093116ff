"""The Markdown and LaTeX that answers come wrapped in."""

import re
from collections.abc import Iterator

# Two stars after a name or a digit are a power, as in x**2.
BOLD = re.compile(r"(?<![\w)*])(?:\*\*|__)(?=[^\s*_])([^\n]{1,300}?)(?<=\S)(?:\*\*|__)(?!\w)")
FENCE = re.compile(r"^[ \t]{0,8}```[\w+-]{0,20}[ \t]{0,8}$", re.MULTILINE)
DISPLAY = re.compile(
    r"\$\$.{1,999}?\$\$|\\\[.{1,999}?\\\]|\\begin\{(\w{1,12}\*?)\}.{1,999}?\\end\{\1\}", re.DOTALL
)
_BRACE = re.compile(r"\\[\\{}]|(\\[a-zA-Z]{1,20} ?)?\{|\}")
_DELIMITER = re.compile(r"\\\\|\\[()\[\],;]|\$")
_WRAPPERS = frozenset({"text", "mathrm", "mathbf", "boxed"})
_STYLES = _WRAPPERS | {"textbf", "textit", "textrm", "mbox", "fbox", "mathit", "boldsymbol"}
_PAIRS: tuple[str, ...] = (
    "****",
    "____",
    "$$$$",
    r"\(\)",
    r"\[\]",
    "**",
    "``",
    "$$",
    '""',
    "''",
    "“”",
    "‘’",
)
_PAIRS += ("「」", "『』", "„“", "«»")


def commands(text: str, names: frozenset[str]) -> Iterator[tuple[int, int, int]]:
    r"""Where each `\name{...}` starts, where its content starts, and where its brace closes."""
    open_braces: list[re.Match[str]] = []
    for brace in _BRACE.finditer(text):
        if brace[0] == "}":
            if open_braces and ((opening := open_braces.pop())[1] or "").strip("\\ ") in names:
                yield opening.start(), opening.end(), brace.start()
        elif brace[1] or brace[0] == "{":
            open_braces.append(brace)


def _without_commands(text: str, names: frozenset[str]) -> str:
    cuts = sorted(
        cut
        for start, content, close in commands(text, names)
        for cut in ((start, content), (close, close + 1))
    )
    starts = [0, *(end for _, end in cuts)]
    ends = [*(start for start, _ in cuts), len(text)]
    return "".join(text[start:end] for start, end in zip(starts, ends, strict=True))


def strip_latex(text: str, names: frozenset[str] = _WRAPPERS) -> str:
    r"""`text` without maths delimiters, thin spaces and wrappers such as `\text{}`."""
    bare = _without_commands(text, names)
    return _DELIMITER.sub(lambda found: found[0] if found[0] == "\\\\" else "", bare)


def strip_styles(text: str) -> str:
    return strip_latex(text, _STYLES)


def stressed(text: str) -> list[re.Match[str]]:
    """The bold phrases of `text`, less those that are labels, as in "**Cost**: 5"."""
    return [
        bold for bold in BOLD.finditer(text) if ":" not in (bold[1][-1], text[bold.end() :][:1])
    ]


def unbold(text: str) -> str:
    return BOLD.sub(r"\1", text).replace("`", "")


def unstyled(text: str) -> str:
    """`text` as it reads once rendered, without bold, code marks or LaTeX styles."""
    return strip_styles(unbold(text)).replace("**", "")


def unwrap(text: str) -> str:
    """`text` without the bold, quotes, fence or delimiters that enclose the whole of it."""
    text = FENCE.sub("", text).strip()
    for pair in _PAIRS:
        half = len(pair) // 2
        opening, closing, inner = pair[:half], pair[half:], text[half:-half]
        if inner and text.startswith(opening) and text.endswith(closing) and closing not in inner:
            text = inner.strip()
    return _without_commands(text, _STYLES).strip() if text.startswith("\\") else text
