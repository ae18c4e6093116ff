# moved
"""Its commands are in `runs`. This goes once `main` no longer names it."""


def add_commands(commands: object) -> None:
    pass
