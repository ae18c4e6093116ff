"""Replies in languages other than English."""
