"""`verdict label`: a page on which a person passes or fails a sample of a run's answers."""
