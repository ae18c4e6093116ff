"""Prints docs/reference.md, from the options and commands themselves."""

import pytest

from pytest_verdict import plugin
from pytest_verdict.cli.main import build_parser

PAGE = """\
# Flags and commands

<!-- Written by `python tests/release/reference.py > docs/reference.md`. -->

## Flags of pytest

Without `--evals` the plugin reads and changes nothing, and `-p no:verdict` keeps it from loading.
From `--evals-judge` on, a flag is also a variable (`EVALS_JUDGE`) and an ini key (`evals_judge`).
Flag beats variable beats suite file beats ini. `EVALS_HOME` moves the state folder, `.evals/`.

| Flag | Meaning |
|---|---|
{flags}

## The `verdict` command

It reads the same variables and ini keys, and its flags may drop the prefix, as in `--judge`. Each
command has `--help`. Bad input exits 2.

| Command | Meaning |
|---|---|
{commands}
"""


def row(name, meaning):
    cells = (f"`{name.strip()}`", meaning.replace("%%", "%"))
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def reference():
    parser = pytest.Parser(_ispytest=True)
    plugin.pytest_addoption(parser, pytest.PytestPluginManager())
    options = [(option.names()[0], option.attrs()) for option in parser.getgroup("verdict").options]
    commands = next(action for action in build_parser()._actions if action.choices)
    return PAGE.format(
        flags="\n".join(row(f"{n} {of.get('metavar') or ''}", of["help"]) for n, of in options),
        commands="\n".join(row(f"verdict {c.dest}", c.help) for c in commands._choices_actions),
    )


if __name__ == "__main__":
    print(reference(), end="")
