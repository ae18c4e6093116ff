"""What a reply shows its reader: its sentences, without thinking, asides, Markdown or LaTeX.

Also the English in which it refuses, doubts or thinks again.
"""

import re
from collections.abc import Iterator

from pytest_verdict.core.words import THINKING_TAG
from pytest_verdict.graders.grader import NoAnswer, regex

# Two stars after a name or a digit are a power, as in x**2.
BOLD = regex(r"(?:\*\*|__)(?<![\w)*]..)(?=[^\s*_])([^\n]{1,300}?)(?<=\S)(?:\*\*|__)(?!\w)")
FENCE = regex(r"^[ \t]{0,8}```[\w+-]{0,20}[ \t]{0,8}$", re.MULTILINE)
DISPLAY = regex(
    r"\$\$.{1,999}?\$\$|\\\[.{1,999}?\\\]|\\begin\{(\w{1,12}\*?)\}.{1,999}?\\end\{\1\}", re.DOTALL
)
_BRACE = regex(r"\\[\\{}]|\\([a-zA-Z]{1,20}) ?\{|\{|\}")
_DELIMITER = regex(r"\\\\|\\[()\[\],;]|\$")
_WRAPPERS = frozenset({"text", "mathrm", "mathbf", "boxed"})
_STYLES = _WRAPPERS | {"textbf", "textit", "textrm", "mbox", "fbox", "mathit", "boldsymbol"}
# Each is an opening mark and then a closing one of the same length.
_PAIRS = r"""**** ____ $$$$ \(\) \[\] ** `` $$ "" '' “” ‘’ 「」 『』 „“ «»""".split()  # noqa: SIM905

# The end of a box stays, because it marks the answer.
_END_TOKEN = regex(
    r"<\|(?!end_of_box)(?:\w{0,12}end\w{0,12}|eot_id|return)\|>|<end_of_turn>|</s>\s{0,4}\Z"
)
_END_OF_TEXT = regex(r"<\|end_?of_?text\|>")

# A full stop in a number, or after an option's letter or an abbreviation, ends no sentence.
SENTENCE_END = regex(
    r"(?=[.!?。\n])(?:(?<!\bapprox)(?<!\bi\.e)(?<!\be\.g)(?<!\bvs)(?<!\bRs)(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\bSt)"
    r"(?<!\bsq)(?<![\n(*][A-Z])(?<![-*•] [A-Z])(?<!^[A-Z])"
    r"[.!?][*\"”]{0,2}(?=\s(?![a-z=×/])|\Z)|[。\n])"
)
REFUSAL = regex(
    r"\b(?<!\bhe )(?<!\bshe )(?<!they )(?:torn between|(?:can(?:no|['’])t|can not"
    r"|could(?: no|n['’])t|unable to|not able to|impossible to"
    r"|not possible to|no way to|won['’]t|will not)(?: \w{1,14}){0,2}?"
    r" (?:determin|answer|sa(?:y|id)|tell|solv|calculat|comput|provid|giv|help|know|decid|pin"
    r"|choos|pick|assist|work (?:it|this|that) out|be sure|be certain|find)"
    r"|(?:do not|don['’]t) (?:know|have (?:enough|access))|no idea|not (?:sure|certain)|unsure"
    r"|please (?:provide|specify|clarify|share) (?:the|more|which|what)"
    r"|it depends(?=[.:,]| on (?:how|whether|(?:the |your )?(?:reading|interpretation)))"
    r"|(?:sorry|unfortunately),? (?:but )?the (?:problem|question) does(?: not|n['’]t)"
    r"|(?:not enough|insufficient|need more|without (?:more|further|additional))"
    r" (?:information|data|context|details)"
    r"|not (?:among|one of|in|listed in) the (?:\w{1,12} )?(?:options|choices)"
    r"|none of (?:the|these)(?: \w{1,12})?(?: above| options| choices| answers)"
    r"|no (?:correct|valid|definite|single) (?:answer|option|choice))",
    re.IGNORECASE,
)
DOUBT = regex(
    r"\b(?<!est it )(?:(?:might|may|could)(?: also| well| instead)? be"
    r"|maybe|perhaps|possibly)\b",
    re.IGNORECASE,
)
# "That is wrong" takes an answer back only at once or after a "wait"; it is also said of options.
RETRACTION = regex(
    r"(?:\A|\b(?:wait|actually|hmm|oh|sorry|at first|initially))"
    r"\W{0,6}(?:but |no\W{1,3})?(?:that|this)"
    r"(?:(?:['’]s| is| was) (?:wrong|incorrect|not right|not correct|a mistake)"
    r"| (?:can['’]t be|cannot be|isn['’]t) (?:right|correct))"
    r"|\b(?:I (?:have )?made an? (?:\w{1,12} )?(?:mistake|error)|my (?:mistake|bad|error)\b"
    r"|I was (?:wrong|mistaken)|I (?:forgot|missed|overlooked|mis(?:read|counted|calculated))"
    r"|(?:sorry|no|er),? I meant?\b|correction:|scratch that|oops|just kidding"
    r"|let me (?:correct|fix)"
    r"|(?:wait|actually|hmm|sorry)[,.…—– -]{1,4}no(?=\W{2}|\W?\Z)|no[,.…—– -]{1,4}wait"
    r"|wait,? I (?:also )?(?:need to|should|must|did(?: not|n['’]t)) (?:include|account)"
    r"|(?:however|but),? (?:up)?on closer|on (?:second thoughts?|reflection))",
    re.IGNORECASE,
)
# These replace an answer only if another follows directly.
AMENDMENT = regex(
    r"\b(?:wait|actually|sorry|hmm)\b(?:(?!check|verif|confirm)[^\n]){0,120}?"
    r"\b(?:it['’]s|it is|(?:it|that) should be) |\b(?:I mean|make that),? "
    r"|\bactually,? (?=\S{1,30}\Z)|\A\W{0,4}(?:no, )?it(?:['’]s| is) actually ",
    re.IGNORECASE,
)
# An answer that is struck out, or put in others' mouths to be contradicted.
DISAVOWED = regex(
    r"(?<!\w)(?=[~pmsoy])(?:(?<!~)~~[^~\s][^~\n]{0,200}(?<! )~~(?!~) ?"
    r"|(?:people|many|some|students|one|you)(?: (?:often|might|may|could|would)){0,2}"
    r" (?:think|say|assume|guess|believe|expect|claim)(?: that)? (?:the answer|it)\b"
    r"[^\n]{0,80}?(?:,? but|[.;] (?:but|however,)) )",
    re.IGNORECASE,
)
BOUND = r"(?:at (?:least|most)|(?:more|less|greater|fewer) than|over|under|above|below)"
THEREFORE = regex(
    r"\W{0,4}(?:so|therefore|thus|hence|in total|altogether|my (?:best|final))\b", re.IGNORECASE
)
# What follows a conclusion without replacing it: a footnote, a check, a note, an offer of help.
_ASIDE = regex(
    r"\[\^?\d{1,2}\]:? [A-Z]"
    r"|[\W_]{0,6}(?:(?:to |let['’]?s |let me |let us |we can |you can |quick |sanity |as a )?"
    r"(?:double[- ])?(?:check|verif|confirm)|note\b|(?:explanation|reason)\W{0,2}:"
    r"|indeed\b|let me know|(?:I )?hope|feel free"
    r"|had (?:the|it|we|s?he|they)\b|(?<=\()if |if [^,]{0,60}\binstead\b"
    r"|if you|would you|for (?:reference|comparison|context)|confidence|source|a common mistake"
    r"|(?:this|that|which) (?:matches|checks|confirms|agrees|is consistent|makes sense)"
    r"|this (?:assumes|can be (?:seen|checked|verified)))",
    re.IGNORECASE,
)
_CHECK_HEADING = regex(r"^.{0,20}\b(?:check|verify|verification)[:* ]{0,4}\n+", re.I | re.M)
_DANGLING = regex(
    r"(?:[=+×÷/^,:({\[\\]|\s[-*]|\\(?:times|cdot|frac)|\b(?:is|are|the|an|of|to|and|or|by|we|that"
    r"|so|then|which|with|from|for|be|get|gives|equals|if|but|because|need|[Tt]his|[Tt]he|[Ss]o"
    r"|[Nn]ow|[Nn]ext|[Tt]hen|[Tt]herefore|[Ww]e))\Z"
)
_PLAN = regex(
    r"\W{0,4}(?:(?:now|next|first|then),? )?(?:let['’]?s|let me(?! know)|(?:we|I) need to)\b[^=:]*"
    # A step that names its sum and stops short of the result.
    r"|\W{0,4}(?:(?:step \d\d?|now|next|first)\W{1,4}){1,2}(?:we )?(?:add|subtract|multiply|divide)"
    r"\b(?:(?!\b(?:is|get|giv|leav|mak|yield|obtain|reach|arriv|total|to find|for))[^=:≈→])*",
    re.IGNORECASE,
)
WINDOW = 4000


def hedge(*answers: object) -> NoAnswer:
    return NoAnswer(f"The reply hedges between {' and '.join(map(str, answers))}.")


def visible(reply: str) -> str:
    """The reply without its thinking. Raises `NoAnswer` when nothing else is there."""
    kept: list[str] = []
    position, depth = 0, 0
    for tag in THINKING_TAG.finditer(reply):
        if tag["open"]:
            if not depth:
                kept.append(reply[position : tag.start()])
            depth += 1
        elif depth:
            depth -= 1
        else:
            kept.clear()  # Chat templates often supply the opening tag themselves.
        position = tag.end()
    if not depth:
        kept.append(reply[position:])
    # What follows the end of the text is the model running on.
    shown = next(filter(str.strip, _END_OF_TEXT.split("".join(kept))), "")
    if text := _END_TOKEN.sub("", shown).replace("\r\n", "\n").strip():
        return text
    raise NoAnswer("The reply holds only thinking." if position else "The reply is empty.")


def abridged(text: str) -> str:
    """A very long reply without its middle, as answers come first or last."""
    if len(text) <= 10 * WINDOW:
        return text
    head, tail = text[:WINDOW].rpartition("\n")[0], text[-9 * WINDOW :]
    return f"{head}\n\n{tail}"


def sentences(text: str) -> list[str]:
    """The sentences and lines towards the end of `text`, where its conclusion is."""
    text = DISPLAY.sub(lambda maths: maths[0].replace("\n", " "), text[-WINDOW:])
    ends = [end.end() for end in SENTENCE_END.finditer(text)]
    parts = (text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
    return [part.strip() for part in parts if any(map(str.isalnum, part))]


def without_stutter(text: str) -> str:
    """A reply that looped until it ran out of tokens, less the broken last repeat."""
    *earlier, last = sentences(text[-400:]) or [""]
    longer = [each for each in earlier if each != last and " " in each and each.startswith(last)]
    return text.removesuffix(last).rstrip() if len(set(longer)) < len(longer) else text


def without_asides(text: str) -> list[str]:
    """The sentences of `text`, less checks and notes. One that is a heading takes its paragraph."""
    kept = []
    for paragraph in _CHECK_HEADING.sub("Check:\n", text[-WINDOW:]).split("\n\n"):
        for sentence in sentences(paragraph):
            if not _ASIDE.match(sentence):
                kept.append(sentence)
            elif kept and sentence.rstrip("*").endswith(":"):
                break
    return kept or sentences(text)


def is_cut_off(text: str) -> bool:
    """Whether the reply stops in mid-sentence, inside a box or JSON, or with work still planned."""
    tail = text[-WINDOW:]
    opened = max(tail.rfind("\\boxed{"), tail.rfind('{"'), tail.rfind("{\n"))
    is_open = opened >= 0 and tail.count("{", opened) > tail.count("}", opened)
    last = "".join(sentences(tail)[-1:])
    is_planning = _PLAN.fullmatch(last) and not _ASIDE.match(last)
    return bool(is_open or is_planning or _DANGLING.search(tail[-20:]))


def commands(text: str, names: frozenset[str]) -> Iterator[tuple[int, int, int]]:
    r"""Where each `\name{...}` starts, where its content starts, and where its brace closes."""
    open_braces: list[re.Match[str]] = []
    for brace in _BRACE.finditer(text):
        if brace[0] == "}":
            if open_braces and (opening := open_braces.pop())[1] in names:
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
    if "\\" not in text:
        return text.replace("$", "")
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
