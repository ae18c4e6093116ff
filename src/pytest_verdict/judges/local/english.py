"""English as the model reads it: plain text, the terms it is compared by, and what it asserts."""

import html
import re
import unicodedata
from functools import lru_cache

from pytest_verdict.core.words import NUMBER_WORDS
from pytest_verdict.judges.local.statements import Reading

_LINK = re.compile(r"!?\[([^][]{1,200})\]\(([^()\s]{1,500})\)")
_MARKUP = re.compile(r"\*{1,3}(?=\S)|(?<=\S)\*{1,3}|__|`|</?(?:[abipu]|br|em|li|strong|[ou]l) ?/?>")
# What the model's vocabulary lacks would reach it as one and the same unknown token.
_SPELT = str.maketrans(
    {"<": " less than ", ">": " more than ", "≤": " at most ", "≥": " at least ", "≠": " is not "}
    | {"~": " about ", "≈": " about ", "×": " x ", "−": "-", "⁄": "/", "{": "(", "}": ")"}
    | {"’": "'", "‘": "'", "“": '"', "”": '"', "¥": " yen ", "₹": " rupees ", "¢": " cents "}
    | {"✓": " yes ", "✔": " yes ", "✗": " no ", "✘": " no ", "❌": " no "}
)
_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_NO_CENTS = re.compile(r"(?<=\d)\.00(?![.,]?\d)")
_AFTERNOON = re.compile(r"(?<![\d:])(1[3-9]|2[0-3]):([0-5]?\d)(?![\d:])")
_KEY = re.compile(r"""["'](\w{1,60})["']: ?(?:(true|false|null|none)\b)?""", re.IGNORECASE)
_WITHIN_KEY = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_VALUES = {"true": "yes", "false": "no", "null": "unknown", "none": "unknown", "": ""}
_ARROW = re.compile(r"[-=]>")

_WORD_OR_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?|[^\W\d_]+(?:'[a-z]+)?")
_TENS = "|".join(word for word, value in NUMBER_WORDS.items() if value >= 20)
_DIGITS = "|".join(word for word, value in NUMBER_WORDS.items() if 1 <= value <= 9)
_COMPOUND = re.compile(rf"\b({_TENS})[- ]({_DIGITS})\b")
_FUNCTION_WORDS = """a about above after again all also although am among an and another any are
    around as at be because been before being between both but by can cannot could despite did do
    does doing down due during each either even for from further had has have having he her here
    him his how however i if in including into is it its itself just like many may me might more
    most much must my no nor not now of off on once one only onto or other our out over own per same
    several shall she should since so some still such than that the their them themselves then there
    these they this those though through thus to too under until up upon us various very via was we
    well were what when where whereas whether which while who whom whose why will with within
    without would yes yet you your st nd rd th"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())


def readable(text: str) -> str:
    """One line without markup, accents or emoji, and with signs spelt out."""
    text = _AFTERNOON.sub(_on_both_clocks, _NO_CENTS.sub("", without_markup(text)))
    text = unicodedata.normalize("NFKD", _FRACTION.sub(" ", _ARROW.sub(" to ", text)))
    if not text.isascii():
        text = "".join(filter(_is_read, text.translate(_SPELT)))
    return " ".join(text.translate(_SPELT).split())


def without_markup(text: str) -> str:
    """Markdown, HTML and the keys of JSON as plain words."""
    text = _MARKUP.sub("", _LINK.sub(r"\1 (\2)", html.unescape(text)))
    return _KEY.sub(_field_in_words, text)


def _field_in_words(field: re.Match[str]) -> str:
    return f"{_WITHIN_KEY.sub(' ', field[1])}: {_VALUES[(field[2] or '').lower()]}"


def _on_both_clocks(time: re.Match[str]) -> str:
    return f"{time[0]} ({int(time[1]) - 12}:{time[2]:0>2} pm)"


def _is_read(character: str) -> bool:
    return character == "°" or unicodedata.category(character) not in {"Mn", "So", "Sk", "Cf", "Cs"}


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning, and the numbers, however they were written."""
    text = _COMPOUND.sub(
        lambda found: str(NUMBER_WORDS[found[1]] + NUMBER_WORDS[found[2]]), text.lower()
    )
    return [term for word in _WORD_OR_NUMBER.findall(text) if (term := _term(word))]


@lru_cache(maxsize=50_000)
def _term(word: str) -> str:
    if word[0].isdecimal():
        whole, _, decimals = word.replace(",", "").partition(".")
        return f"{whole.lstrip('0') or 0}.{decimals.rstrip('0')}".rstrip(".")
    if word.endswith("n't") or (word := word.partition("'")[0]) in _STOP_WORDS:
        return ""
    return str(NUMBER_WORDS[word]) if word in NUMBER_WORDS else _stem(word)


def _stem(word: str) -> str:
    from snowballstemmer import stemmer

    return str(stemmer("english").stemWord(word))


# Asides claim nothing: courtesies, abstentions and pointers to a source. Only a clause that is one
# of these from end to end is set aside. The rest of its sentence is judged.

# Where another clause begins, so that a claim may follow.
_JOINER = (
    r"(?:but|however|(?:al)?though|because|since|while|yet|so(?! much| far)|which"
    r"|(?:and|as)(?= (?:I|we|you|your|it|they|the|our|there|all)\b))\b"
)
_VERB = r"(?:is|are|was|were|will|can|cannot|ha(?:s|ve)|gets?|costs?|takes?|\w+(?:n't|'ll|'re))\b"
# Any word of the same clause, with the space before it.
_WORD = rf"(?: (?!{_JOINER})[^\s,;:!?(—–-][^\s,;:!?—–]*+)"
_TOPIC = rf"{_WORD}{{0,30}}"
# Words with no figure, address or perk among them, and words with no verb of their own either.
_VAGUE_WORD = rf"(?: (?!{_JOINER}|free\b)[a-z][a-z'-]*+(?![\d@/]|\.\w))"
_VAGUE = rf"{_VAGUE_WORD}{{0,16}}"
_THING = rf"(?:(?! {_VERB}){_VAGUE_WORD}){{0,12}}"
_TOPICS = rf"(?:{_WORD}{_TOPIC}(?:(?:,{_THING}){{0,6}}, or{_THING})?)?"

_NUMBERED = r"(?:passage|source|document|context|chunk)s? #?\d\d?\b(?:(?:, | and )\d\d?\b)*"
_SOURCE = (
    rf"(?:{_NUMBERED}|(?:(?:the|these|this|those|our|my|your) )?"
    r"(?:(?:given|provided|above|available|retrieved|supplied|first|second|third) )?"
    r"(?:passages?|context|documents?|documentation|articles?|texts?|sources?|excerpts?"
    r"|information|knowledge base)\b"
    r"(?: (?:you )?(?:provided|given|above|available|I have)\b)?(?: in the \w+ ?passages)?)"
)
_NOT = r"(?: not|n'?t|not)"
_I = r"(?:I|we)(?:'m|'re| am| are)?"
_TOLD = r"(?:\w+ly )?(?:mentioned|specified|stated|provided|given|described|addressed|covered)"
_CANNOT = (
    rf"(?:\w+ly )?(?:(?:do|can|could|did|was){_NOT}(?: able to)?|can't|(?:un|not )able to)"
    r"(?: \w+ly)?"
)
_NEWS = r"(?:information|info|details?|data|mention|answer|idea)"
# As in "no data limit" and "no information is shared", which are claims.
_NOT_NEWS = (
    r"(?:data|information) (?!(?:about|on|of|in|for|to|at|as|from|with|and|or|but|so|that|here|yet"
    r"|now|right|wh\w+|with\w+|how|if|because|since|though|\w+ly|\w{4,}ing|related|relevant"
    rf"|specific|needed|you|(?:is |was )?(?:{_TOLD}|available|found|present))\b)\w"
)
# Such as "We can't see your card details".
_PROMISE = rf"we{_WORD}{{1,5}}? (?:your (?!question)|{_NOT_NEWS})"

_COURTESIES = (
    r"(?:hi|hello|hey|dear|greetings|good (?:morning|afternoon|evening))"
    r"(?: (?:there|again|customer))?"
    r"(?:,? (?-i:[A-Z][a-z]+)(?: (?-i:[A-Z][a-z]+))?)?",
    r"sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|alright|great|oh|ah|well|wow|got it"
    r"|no (?:problem|worries)|don't worry|you(?:'re| are) (?:very )?welcome"
    r"|(?:good|great) news|(?:good)?bye"
    r"|(?:un)?fortunately|sadly|cheers|take care|good luck|(?:best|kind|warm) (?:regards|wishes)"
    r"|best|regards|sincerely|I see|understood|enjoy|happy \w+ing",
    r"(?:that's|that is|what) an? (?:\w+ ){1,2}question|(?:good|great|excellent) question",
    rf"(?:many )?thank(?:s| you)(?: (?:so|very) much| a lot| again)?(?: for{_THING})?"
    r"(?:, (?-i:[A-Z][a-z]+)(?=[.!]|$))?",
    rf"{_I} (?:\w+ly )?(?:appreciate|understand)(?: (?:your|the){_THING}| how{_VAGUE})?",
    rf"(?:{_I} |my |our )?(?:so |very |\w+ly )?(?:sorry|afraid|apologi[sz]e|apologies)"
    rf"(?: (?:for|about){_THING}(?: (?:has|have) caused(?: you)?)?"
    rf"|(?: to hear| you(?:'re| are|'ve| have)? (?:having|had|experienc\w+)){_VAGUE})?",
    rf"(?:{_I} |(?:I|we)(?:'d|'ll| would| will) be )?(?:always |more than )?(?:happy|glad|here)"
    rf" (?:to|I could) (?:help|assist)(?: you| out| further)?(?: with{_THING}| if{_VAGUE})?",
    rf"{_I} here for you",
    rf"I can (?:\w+ly )?(?:help|assist)(?: you)?(?: with{_THING})?",
    r"let me (?:check|explain|help|clarify|look|break)"
    r"(?: (?:that|this|it|with|for|you|into|up|down))*|here you go",
    rf"(?:{_I} )?hope (?:you enjoy|(?:this|that|it)(?: \w+)? (?:(?:help|answer|clarifie|clear)s"
    rf"|(?:is|was) (?:helpful|useful))){_THING}",
    rf"(?:{_I} (?:\w+ly )?(?:understand|know)(?: that)? )?(?:this|that|it) (?:is|sounds|must be)"
    r" (?:very |so |\w+ly )?(?:frustrating|disappointing|annoying|stressful|confusing)",
    rf"please (?:provide|share|send me|tell me|confirm) (?:me with )?your{_VAGUE_WORD}{{1,3}}",
    r"for (?:more|further) (?:help|assistance|details|information)",
    r"(?:(?:I |we )?hope you )?have an? \w+ (?:day|evening|weekend|week|trip|stay|flight|time|one)",
    rf"(?:please |just )?let (?:me|us) know(?: (?:if|whether|how|what){_VAGUE})?",
    r"(?:please |just )?(?:feel free to |(?:do not|don't) hesitate to )?"
    r"(?:ask|reach out|get in touch|let (?:me|us) know|contact (?:us|me))"
    rf"(?: (?:to|with) (?:us|me))?(?: again)?(?: (?:if|should you|with any){_VAGUE})?",
    r"(?:if|should) (?:you (?:have|need) (?:any |some )?(?:other |more |further |additional )?"
    rf"(?:questions|help|assistance|anything|information)|there(?:'s| is) anything){_VAGUE}",
    r"(?:please |I (?:recommend|suggest) )(?:contact|check with|reach)(?:ing)?(?: out to)?"
    r"(?: (?:our|the|customer|support|service|team|directly))+"
    r"(?: for (?:more |further )?(?:help|assistance|details|information))?",
)
_ABSTENTIONS = (
    rf"(?!{_PROMISE})(?:{_I} )?{_CANNOT} (?:know|answer|say|tell(?! you how)|find|determine|confirm"
    rf"|(?:have|see)(?: \w+){{0,3}} {_NEWS})\b{_TOPICS}",
    # With "we", these would be a policy.
    rf"I(?:'m| am)? {_CANNOT} (?:help|assist|(?:provide|give|share)(?: \w+){{0,3}} {_NEWS})\b"
    + _TOPICS,
    rf"{_I} (?:not (?:\w+ly )?(?:sure|certain)|unsure|have no {_NEWS})\b{_TOPICS}|not sure|no idea",
    rf"{_SOURCE} do(?:es)?{_NOT} (?:\w+ly )?(?:provide|contain|include|give|offer|cover|address"
    rf"|discuss|explain|indicate|answer)\b{_TOPICS}",
    rf"(?:{_SOURCE}|(?:the|our)(?: \w+){{1,2}}) do(?:es)?{_NOT} (?:\w+ly )?"
    rf"(?:say|mention|specify|state)\b{_TOPICS}",
    rf"(?<=but )does{_NOT} (?:provide|give|contain)(?: \w+){{0,2}} {_NEWS}\b{_TOPICS}",
    rf"(?:no|not enough|insufficient) (?!{_NOT_NEWS})information\b{_TOPICS}|^unknown|^n/a",
    rf"(?:none|neither) of {_SOURCE}{_TOPICS}",
    rf"there(?:'s| is| are)(?: no|{_NOT})(?: (?!{_NOT_NEWS})\w+){{0,2}}"
    rf" (?!{_NOT_NEWS}){_NEWS}\b{_TOPICS}",
    rf"[\w']+{_WORD}{{0,14}}?(?:{_NOT}| no{_WORD}{{1,4}}?| isn't) (?:{_TOLD}|available)"
    rf" (?:in|by) {_SOURCE}",
    rf"(?:none|not) {_TOLD}(?: in {_SOURCE})?|(?:it|this|that|the \w+(?: \w+){{0,3}}) is{_NOT}"
    r" (?:\w+ly )?(?:mentioned|specified|stated)",
    rf"(?:that|this) information is{_NOT} available to me",
    r"it(?:'s| is) (?:unclear|not clear|(?:difficult|hard|impossible|not possible) to"
    rf" (?:\w+ly )?(?:say|tell|determine|answer))\b{_TOPICS}|it cannot be determined{_TOPICS}",
    rf"without (?:more|further|additional) (?:context|{_NEWS})|as an AI(?: language model)?",
)
# These and the pointers take long to compile, so that is left to their first use.
_ASIDE = (
    rf"(?i)(?:^|[,;!—–] ?| - | (?={_JOINER}|and\b))(?:(?:{_JOINER}|and|or),? )?"
    rf"(?:(?P<abstention>{'|'.join(_ABSTENTIONS)})|{'|'.join(_COURTESIES)})"
    rf"(?=[.!) ]*+$| ?[,;:!(—–]| - | {_JOINER}| and (?:have|thank|sorry|let))"
)

_SAYS = (
    r"(?:also |further |specifically )?(?:(?:state|say|mention|note|suggest|indicate|explain"
    r"|highlight|describe|discuss|report|provide|show|explore|emphasize|list|conclude)s?)"
)
_POINTER = (
    rf"(?i) ?[(\[](?:see |source: )?{_NUMBERED}(?:(?:[,;]| and) {_NUMBERED})*[)\]]"
    r"| ?\[\^?\d{1,3}(?:, ?\d{1,3})*\]| ?[(\[]source: [^])]{1,80}[])]"
    r"|^sources?:(?: (?:\[\d+\]|[\w:/-]+\.[\w./-]+),?)+$"
    r"|(?:, )?(?<!is )(?<!are )\b(?:based (?:solely |only )?on|according to"
    rf"|as (?:per|{_TOLD} (?:in|by))) {_SOURCE}(?=[,.:;)]|$)"
    rf"|^(?:from|in) {_SOURCE},|(?:^|(?<=[,:] ))(?=the |passage|source|doc){_SOURCE} {_SAYS} that\b"
    rf"|(?<!in )\b(?>{_NUMBERED})(?! do(?:es)?{_NOT})(?: {_SAYS}\b(?: that\b)?)?"
    rf"|^the (?:article|passage|text) {_SAYS}\b"
)
_OPENING = re.compile(
    r"(?:[\s,;:!—–]|- |(?:but|and|so|yet|though)\b"
    r"|(?:however|therefore|thus|also|additionally|furthermore|moreover|overall|finally|lastly"
    r"|first(?:ly)?|second(?:ly)?|next|then|meanwhile|in (?:addition|summary|conclusion|short)"
    r"|for (?:example|instance)|on the other hand|in contrast|that said),"
    r"|(?:answer|note|summary|a|step \d+):"
    r"|(?:to answer|the answer to) (?:the|your) question(?: is)?[,:]"
    r"|did you know(?: that)?\b"
    r"|(?:please )?(?:note|keep in mind|remember) that\b|I'm afraid(?: that)?\b"
    r"|it(?:'s| is) (?:also )?(?:important to note|worth noting) that\b"
    r"|it (?:appears|seems|can be \w+ed) that\b|we can (?:say|see|conclude|infer) that\b)*+",
    re.IGNORECASE,
)
_QUESTION = re.compile(
    r"(?:^|[,;:—–] ?| - )(?:(?:but|and|so|or) )?(?:(?:what|wh[oy]|when|where|which|how|is|are|was"
    r"|were|do|does|did|can|could|will|would|shall|should|may|have|has)(?:n't|'s)?\b.*|right)\?\W*$",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"(?:if|when|once|before|to|just to)\b[^,;]*", re.IGNORECASE)


def without_asides(sentence: str) -> str:
    """What a `readable` sentence asserts, which may be nothing."""
    text = _trimmed(re.sub(_POINTER, "", sentence))
    if text.rstrip("\"') ").endswith("?"):
        if question := _QUESTION.search(text):
            text = text[: question.start()]
        elif "did you know" not in sentence.lower():
            return ""
    text = _trimmed(re.sub(_ASIDE, "", text))
    # Such as "If it is broken," once "let me know" has gone.
    if _CONDITION.fullmatch(text) and f"{text.rstrip('.!')}," in sentence:
        return ""
    return text if any(character.isalnum() for character in text) else ""


def abstains(sentence: str) -> bool:
    """Whether a clause of a `readable` sentence says that the answer is not known."""
    clauses = re.finditer(_ASIDE, _trimmed(re.sub(_POINTER, "", sentence)))
    return any(clause["abstention"] for clause in clauses)


def _trimmed(text: str) -> str:
    return _OPENING.sub("", text, count=1).strip()


_AUXILIARY = "(?:is|are|was|were|do|does|did|has|have|can|could|will|would|should|may|must)"
_HAS_VERB = re.compile(rf"\b(?:{_AUXILIARY}|cannot|\w+n't)\b", re.IGNORECASE)
YES = "yes|yeah|yep|sure|of course|absolutely|certainly"
NO = "no|nope|(?:unfortunately|sadly|I'm afraid),? not?"
TAG = rf"(?:,? (?:I|we|you|it|they|there) (?:{_AUXILIARY}|ca|wo)(?:n't| ?not)?)?\W*"

ENGLISH = Reading(
    readable,
    terms,
    terms,
    lambda text: terms(" ".join(re.findall(r"\d[\d,.]*", text))),
    without_asides,
    lambda text: len(text.split()) <= 5 and not _HAS_VERB.search(text),
    yes_or_no=re.compile(rf"(?:(?P<yes>{YES})|{NO}){TAG}", re.IGNORECASE),
    closed_question=re.compile(rf"(?:.*, )?{_AUXILIARY} (.+?)[ ?.!]*+", re.IGNORECASE),
    incomplete=re.compile(
        r"^(?:here|below)(?:'s| is| are)\b|\b(?:as follows|the following|these steps)\b"
        r"|\b(?:is|are|to|includes?|need)$",
        re.IGNORECASE,
    ),
)
