"""Scoring an answer from 1 to 5 by a rubric that is written in Markdown."""
