"""What a reply shows its reader, and the English in which it refuses, doubts or thinks again."""

import re

from pytest_verdict.graders.grader import NoAnswer

_THOUGHT = r"(?:think|thinking|thought|reasoning|scratchpad|reflection|analysis)"
_THINKING = re.compile(
    rf"(?P<open><{_THOUGHT}>|\[think\]|<\|begin_of_thought\|>|<\|channel\|>analysis)"
    rf"|</{_THOUGHT}>|\[/think\]|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>",
    re.IGNORECASE,
)
_END_TOKEN = re.compile(r"<\|(?:\w{0,12}end\w{0,12}|eot_id|return)\|>|</s>\s{0,4}\Z")

# A full stop in a number, or after an option's letter or an abbreviation, ends no sentence.
SENTENCE_END = re.compile(
    r"(?<!\bapprox)(?<!\bi\.e)(?<!\be\.g)(?<!\bvs)(?<!\bRs)(?<!\bMr)(?<!\bMrs)(?<!\bDr)(?<!\bSt)"
    r"(?<!\bsq)(?<![\s(*][A-Z])(?<!^[A-Z])[.!?][*\"”]{0,2}(?=\s(?![a-z])|\Z)|[。\n]"
)
REFUSAL = re.compile(
    r"\b(?:(?:can(?:no|['’])t|can not|could(?: no|n['’])t|unable to|not able to|impossible to"
    r"|not possible to|no way to|won['’]t|will not)(?: \w{1,14}){0,2}?"
    r" (?:determin|answer|sa(?:y|id)|tell|solv|calculat|comput|provid|giv|help|know|decid|pin"
    r"|choos|pick|assist|work (?:it|this|that) out|be sure|be certain|find)"
    r"|(?:do not|don['’]t) (?:know|have enough)|no idea|not (?:sure|certain)|unsure"
    r"|(?:not enough|insufficient|need more|without (?:more|further|additional))"
    r" (?:information|data|context|details)"
    r"|not (?:among|one of|in|listed in) the (?:\w{1,12} )?(?:options|choices)"
    r"|none of (?:the|these)(?: \w{1,12})?(?: above| options| choices| answers)"
    r"|no (?:correct|valid|definite|single) (?:answer|option|choice))",
    re.IGNORECASE,
)
DOUBT = re.compile(
    r"\b(?:(?:might|may|could)(?: also| well| instead)? be|maybe|perhaps|possibly)\b", re.IGNORECASE
)
RETRACTION = re.compile(
    r"\b(?:(?:that|this|which)(?:['’]s| is| was) (?:wrong|incorrect"
    r"|not (?:right|correct)|a mistake)"
    r"|(?:that|this) (?:can['’]t|cannot) be (?:right|correct)|(?:that"
    r"|this) isn['’]t (?:right|correct)"
    r"|I (?:made|have made) (?:an? )(?:\w{1,12} )?(?:mistake|error)|my (?:mistake|bad|error)"
    r"|I was (?:wrong|mistaken)|I (?:forgot|missed|overlooked|mis(?:read|counted|calculated))"
    r"|I meant?\b|correction:|scratch that|oops|(?:wait|actually|hmm|sorry)[,.…—– -]{1,4}no\b"
    r"|no[,.…—– -]{1,4}wait|let me (?:correct|fix)|on (?:second thoughts?|reflection)|make that"
    r"|(?:actually|wait|sorry|no),(?= (?:it['’]s|it is|it should be|that should be) )"
    r"|actually,?(?= \W{0,3}(?:\d{1,20}|(?-i:[A-Z]))\W{0,4}\Z)"
    r"|it(?:['’]s| is) actually)",
    re.IGNORECASE,
)
# What follows a conclusion without replacing it: a check, a note, an offer of more help.
_ASIDE = re.compile(
    r"[\W_]{0,6}(?:(?:to |let['’]?s |let me |let us |we can |you can |quick |sanity |as a )?"
    r"(?:double[- ])?(?:check|verif|confirm)|note\b|indeed\b|let me know|(?:I )?hope|feel free"
    r"|if you|would you|for (?:reference|comparison|context)|confidence|source|a common mistake"
    r"|(?:this|that|which) (?:matches|checks|confirms|agrees|is consistent|makes sense))",
    re.IGNORECASE,
)
_DANGLING = re.compile(
    r"(?:[=+×÷/^,:({\[\\]|\s[-*]|\\(?:times|cdot|frac)|\b(?:is|are|the|an|of|to|and|or|by|we|that"
    r"|so|then|which|with|from|for|be|get|gives|equals|if|but|because|need|[Tt]his|[Tt]he|[Ss]o"
    r"|[Nn]ow|[Nn]ext|[Tt]hen|[Tt]herefore|[Ww]e))\Z"
)
_WINDOW = 4000


def visible(reply: str) -> str:
    """The reply without its thinking. Raises `NoAnswer` when nothing else is there."""
    kept: list[str] = []
    position, depth = 0, 0
    for tag in _THINKING.finditer(reply):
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
    if text := _END_TOKEN.sub("", "".join(kept)).replace("\r\n", "\n").strip():
        return text
    raise NoAnswer("The reply holds only thinking." if position else "The reply is empty.")


def sentences(text: str) -> list[str]:
    """The sentences and lines towards the end of `text`, where its conclusion is."""
    text = text[-_WINDOW:]
    ends = [end.end() for end in SENTENCE_END.finditer(text)]
    parts = (text[start:end] for start, end in zip([0, *ends], [*ends, None], strict=True))
    return [part.strip() for part in parts if any(map(str.isalnum, part))]


def without_asides(text: str) -> list[str]:
    """The sentences of `text`, less checks and notes. One that is a heading takes its paragraph."""
    kept = []
    for paragraph in text[-_WINDOW:].split("\n\n"):
        for sentence in sentences(paragraph):
            if not _ASIDE.match(sentence):
                kept.append(sentence)
            elif kept and sentence.rstrip("*").endswith(":"):
                break
    return kept or sentences(text)


def is_cut_off(text: str) -> bool:
    """Whether the reply stops where no sentence or formula can."""
    return bool(_DANGLING.search(text[-20:]))
