"""The parts of a sentence that claim nothing: courtesies, abstentions and pointers to a source.

Only a clause that is one of these from end to end is set aside. The rest of its sentence is judged.
"""

import re

from pytest_verdict.judges.local import english, multilingual
from pytest_verdict.judges.local.multilingual_asides import LANGUAGES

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
_OTHER_COURTESY, _OTHER_ABSTENTION, _OTHER_POINTER, _OTHER_JOINER = (
    "|".join(patterns) for patterns in zip(*LANGUAGES.values(), strict=True)
)
_OTHER_ASIDE = (
    rf"(?i)(?:^|[,;!、—–] ?| (?={_OTHER_JOINER})|(?<=지만) |(?<=[すん]が))"
    rf"¡?(?:(?:{_OTHER_JOINER}),? ?)?"
    rf"(?:(?P<abstention>{_OTHER_ABSTENTION})|{_OTHER_COURTESY})"
    rf"(?:[.!。) ]*+$|(?= ?[,;:!(、—–])| ?(?:{_OTHER_JOINER}))"
)
# The last clause of a question. Japanese asks with か, and needs no question mark.
_OTHER_QUESTION = re.compile(r"(?:¿.*|(?:^|[,;、])[^,;、]*(?:\?|(?:[すん]|しょう)か。?))\W*$")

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


def without_asides_in_any_language(sentence: str) -> str:
    """The same for a sentence that is `multilingual.readable`."""
    text = re.sub(_OTHER_ASIDE, "", re.sub(rf"(?i)^(?:{_OTHER_POINTER}) ?", "", sentence))
    if text != sentence:
        text = re.sub(rf"(?i)^[,、 ]*(?:{_OTHER_JOINER}),?", "", text)
    return without_asides(_OTHER_QUESTION.sub("", text).lstrip("、¡"))


def asserts(sentence: str) -> bool:
    """Whether a sentence, as it was written, is more than courtesies, questions and abstentions."""
    in_english = without_asides(english.readable(sentence))
    return bool(in_english and without_asides_in_any_language(multilingual.readable(sentence)))


def abstains(sentence: str) -> bool:
    """Whether a clause of a sentence, as it was written, says that the answer is not known."""
    in_english = _trimmed(re.sub(_POINTER, "", english.readable(sentence)))
    clauses = [
        *re.finditer(_ASIDE, in_english),
        *re.finditer(_OTHER_ASIDE, multilingual.readable(sentence)),
    ]
    return any(clause["abstention"] for clause in clauses)


def _trimmed(text: str) -> str:
    return _OPENING.sub("", text, count=1).strip()
