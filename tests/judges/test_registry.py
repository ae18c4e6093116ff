import pytest

from pytest_verdict import Case, Judge, VerdictError
from pytest_verdict.judges.registry import kinds_able_to


def test_a_misspelt_kind_of_judge_is_suggested():
    with pytest.raises(VerdictError, match="Did you mean 'local'"):
        Judge("locl").score("contains", Case(actual_output="a"), text="a")


def test_the_kinds_that_can_do_each_thing():
    assert {
        ability: kinds_able_to(ability) for ability in ("claims", "relevancy", "chat", None)
    } == {
        "claims": ("local", "chat", "jev+chat"),
        "relevancy": ("local", "chat", "jev"),
        "chat": ("chat", "jev+chat"),
        None: (),
    }
