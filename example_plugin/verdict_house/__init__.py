"""A team's own additions to pytest-verdict, one to a file."""
