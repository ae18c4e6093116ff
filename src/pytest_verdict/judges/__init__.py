"""Ways to put a question to a judging model. Judges give verdicts and do no arithmetic."""
