"""Languages other than English: their words, and how they write numbers."""
