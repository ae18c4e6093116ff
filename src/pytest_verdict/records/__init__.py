"""Eval records: tasks that carry their own grader, and the proof that it tells right from wrong.

The format is shared with evals-mcp-server. A record is kept as the JSON data that was read, so
that fields which we do not know survive, and its hashes stay the same.
"""
