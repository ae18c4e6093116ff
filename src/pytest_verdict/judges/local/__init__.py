"""The embedded judge: a small model that answers yes or no, on this machine's CPU."""

from pytest_verdict.judges.local.embedded import LocalJudge

__all__ = ["LocalJudge"]
