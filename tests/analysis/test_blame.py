import pytest

from pytest_verdict import Score
from pytest_verdict.analysis.outcomes import assign_blame

ERROR = Score(None, "No reply.", error="judge_error")


@pytest.mark.parametrize(
    ("values", "blame"),
    [
        ({"recall@5": 1, "faithfulness": 1}, None),
        ({"recall@5": 0, "faithfulness": 1}, "retriever"),
        ({"recall@5": 1, "faithfulness": 0}, "generator"),
        ({"recall@5": 0, "faithfulness": 0}, "both"),
        # An honest "I don't know", without the evidence and with it.
        ({"recall@5": 0, "faithfulness": None, "answer_relevancy": 0}, "retriever"),
        ({"recall@5": 1, "faithfulness": None, "answer_relevancy": 0}, "generator"),
        ({"recall@1": 0, "recall@5": 1, "contains": 0}, "generator"),
        ({"contextual_recall": 1, "contextual_precision": 0, "faithfulness": 0}, "generator"),
        ({"contextual_recall": 1, "contextual_relevancy": 0, "faithfulness": 1}, "retriever"),
        ({"contextual_recall": None, "mrr": 0, "faithfulness": 0}, "both"),
        ({"recall@5": 0, "mrr": 0}, None),
        ({"mrr_of_mine": 0, "faithfulness": 0}, None),
        ({"contextual_recall": ERROR, "mrr": 1, "faithfulness": 0}, None),
    ],
)
def test_blame(values, blame):
    scores = {name: value if value is ERROR else Score(value) for name, value in values.items()}
    assert assign_blame(scores) == blame
