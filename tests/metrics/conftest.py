from support.judging import runtime, score  # noqa: F401
