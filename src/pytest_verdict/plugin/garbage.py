"""Sparing the garbage collector, which would otherwise take a sixth of a quick run."""

import atexit
import gc

import pytest

_ALLOCATIONS_BETWEEN_PASSES = 50_000


class Garbage:
    """What is imported or collected lives to the end, so there is no use in looking at it again."""

    def __init__(self, config: pytest.Config) -> None:
        # Undone for a caller that goes on after pytest, and done again when the process ends.
        config.add_cleanup(gc.unfreeze)
        atexit.unregister(gc.freeze)
        atexit.register(gc.freeze)
        thresholds = gc.get_threshold()
        config.add_cleanup(lambda: gc.set_threshold(*thresholds))
        # 0 means that the user has turned collection off.
        gc.set_threshold(thresholds[0] and max(thresholds[0], _ALLOCATIONS_BETWEEN_PASSES))

    def pytest_collection_finish(self) -> None:
        gc.freeze()

    def pytest_unconfigure(self) -> None:
        # One pass finds what tests left unclosed. pytest's own five then have nothing to look at.
        gc.collect()
        gc.freeze()
