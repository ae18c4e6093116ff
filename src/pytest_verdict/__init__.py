"""LLM evals as ordinary pytest tests."""
