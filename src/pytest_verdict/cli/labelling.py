# moved
from pytest_verdict.cli.serve import add_label as add_commands  # noqa: F401
