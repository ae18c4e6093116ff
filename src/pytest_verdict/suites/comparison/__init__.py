"""Comparing candidates: loading such a suite, judging its items, and drawing conclusions."""
