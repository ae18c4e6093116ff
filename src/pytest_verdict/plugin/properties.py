"""Scores as JUnit properties."""

from collections.abc import Mapping

import pytest

from pytest_verdict.core.score import Score


def add_properties(item: pytest.Item, scores: Mapping[str, Score]) -> None:
    """Each metric's value, or its status when it has none. A rerun replaces them."""
    item.user_properties[:] = [pair for pair in item.user_properties if pair[0] not in scores]
    for name, score in scores.items():
        value = score.status if score.value is None else round(score.value, 6)
        item.user_properties.append((name, value))
