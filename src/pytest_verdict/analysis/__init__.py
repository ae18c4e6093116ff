"""Conclusions drawn from results: outcomes, figures, gates and comparisons."""
