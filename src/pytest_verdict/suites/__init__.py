"""Turning suite files and `Suite` objects into tasks. Nothing here scores a case."""
