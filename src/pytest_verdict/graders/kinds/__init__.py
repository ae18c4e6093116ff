"""The built-in graders, one to a file."""

from pytest_verdict.core.hooks import hookimpl
from pytest_verdict.graders.grader import Grader
from pytest_verdict.graders.kinds.exact_match import ExactMatch
from pytest_verdict.graders.kinds.json_match import JsonMatch
from pytest_verdict.graders.kinds.llm_rubric import LlmRubric
from pytest_verdict.graders.kinds.mcq import Mcq
from pytest_verdict.graders.kinds.numeric import Numeric
from pytest_verdict.graders.kinds.regex import Regex
from pytest_verdict.graders.kinds.set_match import SetMatch
from pytest_verdict.graders.kinds.symbolic import Symbolic


@hookimpl
def verdict_graders() -> list[type[Grader]]:
    return [Numeric, ExactMatch, SetMatch, Regex, Mcq, JsonMatch, LlmRubric, Symbolic]
