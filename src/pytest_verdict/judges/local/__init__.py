"""The embedded judge: a small model that answers yes or no, on this machine's CPU."""
