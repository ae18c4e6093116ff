"""An eval as a plain test, with the `judge` and `budget` fixtures."""

from bot import answer

from pytest_verdict import Case


def test_refund_answer_keeps_to_the_policy(judge, budget):
    question = "When are refunds paid?"
    reply = answer(question)
    case = Case(input=question, actual_output=reply["answer"], retrieval_context=reply["contexts"])

    assert judge.score("faithfulness", case) >= 0.8
    judge.check(case, hallucination=1.0)
    assert budget.spent_usd < 0.05
