"""What readers of model output must agree on: its language, thinking tags, numbers and terms."""

import re
import unicodedata
from contextvars import ContextVar

# A tag such as `de` or `pt-BR`, while a case of a suite with `language:` is being scored.
suite_language: ContextVar[str | None] = ContextVar("verdict_language", default=None)

_THOUGHT = r"(?:(?:seed:)?think|thinking|thought|reasoning|scratchpad|reflection|analysis)"
# Matches either end of a block of thinking. The group `open` is set for its start.
THINKING_TAG = re.compile(
    rf"(?P<open><{_THOUGHT}>|\[think\]|◁think▷|<\|begin_of_thought\|>|<\|channel\|>analysis)"
    rf"|</{_THOUGHT}>|\[/think\]|◁/think▷|<\|end_of_thought\|>|<\|channel\|>final<\|message\|>"
    r"|assistantfinal|\.\.\.done thinking\.",
    re.IGNORECASE,
)
_NATIVE_OPENING = re.compile(r"\s*<(think|thinking|reasoning)>")

_UNDER_TWENTY = """zero one two three four five six seven eight nine ten eleven twelve thirteen
    fourteen fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: value for value, word in enumerate(_UNDER_TWENTY.split())}
NUMBER_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), start=2)}


def split_thinking(reply: str) -> tuple[str, str]:
    """The thinking that a server left at the start of a reply, and the rest.

    It takes fewer tags than `THINKING_TAG`: an `<analysis>` may be just what a prompt asked for.
    """
    if opening := _NATIVE_OPENING.match(reply):
        thinking, _, rest = reply[opening.end() :].partition(f"</{opening[1]}>")
    elif "\n</think>" in reply and "<think>" not in reply:
        # Some chat templates open the block themselves, so the reply holds only its end.
        thinking, _, rest = reply.partition("\n</think>")
    else:
        return "", reply
    return thinking.strip(), rest.lstrip()


_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\u0e00-\u0e7f"
# Words, and pairs of letters in the scripts that put no space between them.
# It takes long to compile, so that is left to its first use.
_TERM = rf"(?=([{_UNSPACED}]{{2}}))|([^\W{_UNSPACED}]{{2,}})"


def terms(text: str) -> set[str]:
    """For telling roughly what two texts have in common."""
    return {pair or word for pair, word in re.findall(_TERM, text.casefold())}


def numbers_in(text: str) -> set[int]:
    """Every run of digits, and each number that is a word or a character such as 五."""
    digits = {int(run) for run in re.findall(r"\d{1,18}", text)}
    words = {NUMBER_WORDS[word] for word in terms(text) & NUMBER_WORDS.keys()}
    return digits | words | {int(unicodedata.numeric(c)) for c in set(text) if c.isnumeric()}
