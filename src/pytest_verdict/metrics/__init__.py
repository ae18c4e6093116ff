"""Stateless scoring: a `Case` in, a `Score` out."""
