"""The examples in the README and docs/ are run, each page in an empty folder.

A fenced block with `title="NAME"` is written to that file. A `python` block without one is run, and
so is each `$ pytest` or `$ verdict` line of a `console` block; `# exits N` says how it should end.
Hosted models are played by the scripted server.
"""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from release.reference import reference

from pytest_verdict.cli.main import main

REPOSITORY = Path(__file__).parents[1]
PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
BLOCK = re.compile(r'^(`{3,})(\w*)(?: title="([^"]+)")?\n(.*?)^\1$', re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:pytest|verdict)\b.*?)(?:\s+# exits (\d))?$", re.MULTILINE)


def steps(page):
    for _, language, title, body in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            yield "write", title, body
        elif language == "python":
            yield "python", None, body
        elif language == "console":
            for command, status in COMMAND.findall(body.replace("\\\n", "")):
                yield "run", int(status or 0), command


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda p: p.name)
def test_examples(page, project, wire):
    project.pytester.syspathinsert()
    names = {"__name__": "example"}
    for kind, detail, body in steps(page):
        if kind == "write":
            project.write(detail, body)
        elif kind == "python":
            exec(compile(body, page.name, "exec"), names)
        else:
            for folder in ("example_suite", "examples") if "example" in body else ():
                shutil.copytree(REPOSITORY / folder, folder, dirs_exist_ok=True)
            program, *arguments = shlex.split(body, comments=True)
            if program == "verdict":
                assert main(arguments) == detail, body
            else:
                plugins = ["-p", "no:hypothesispytest", "-p", "no:asyncio"]
                assert project.pytester.runpytest(*plugins, *arguments).ret == detail, body


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8").lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_is_up_to_date():
    assert (REPOSITORY / "docs/reference.md").read_text(encoding="utf-8") == reference()
