"""Words that several readers of model output must agree on: thinking tags and English numbers."""

import re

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
