"""The data that every layer shares. Nothing here imports another layer."""
