"""Until cli/main.py stops listing this module. `import` is in cli/start.py."""


def add_commands(commands: object) -> None:
    pass
