"""What `local:large` asks of its second model. Both models are scripted."""

from pytest_verdict.judges.local.checking import EnglishChecker
from pytest_verdict.judges.local.model import Logits

PASSAGE = "The shop does sell apples, bread, cheese, dates, eggs and figs."
ANSWER = " ".join(f"The shop does sell {food}." for food in ("apples", "bread", "cheese", "dates"))


class ScriptedModel:
    def __init__(self, **log_odds):
        self.log_odds, self.asked = log_odds, []

    def entails(self, evidence, claim):
        self.asked.append(food := claim.rstrip(".").split()[-1])
        return Logits(yes=self.log_odds[food], no=-20, cannot_tell=0)

    def map(self, work, items):
        return [*map(work, items)]


def test_the_four_most_doubtful_claims_are_asked_again_and_can_change_either_way():
    base = ScriptedModel(apples=-4, bread=-2, cheese=-1, dates=0, eggs=0.5)
    large = ScriptedModel(apples=5, bread=-6, cheese=3, dates=3)
    answer = f"{ANSWER} The shop does sell eggs."

    def failed(*second):
        claims = EnglishChecker(base, [PASSAGE], "", *second).check(answer)
        return [claim.text for claim in claims if claim.verdict != "supported"]

    assert failed() == ["The shop does sell apples."]
    assert failed(large) == ["The shop does sell bread."]
    assert large.asked == ["apples", "bread", "cheese", "dates"]


def test_a_claim_beyond_doubt_is_not_asked_again():
    large = ScriptedModel()
    EnglishChecker(ScriptedModel(figs=6), [PASSAGE], "", large).check("The shop does sell figs.")
    assert large.asked == []
