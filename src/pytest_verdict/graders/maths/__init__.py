"""Plain and LaTeX mathematics: text → tokens → tree → values. Nothing is evaluated as code."""
