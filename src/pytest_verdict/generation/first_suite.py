"""Looking at a project, and drafting a commented suite for what it holds."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import distribution
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pytest_verdict.core.case import Case
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.datasets import load_cases
from pytest_verdict.datasets.names import columns_line
from pytest_verdict.datasets.sources import suffix_of
from pytest_verdict.generation.documents import SUFFIXES, files_under
from pytest_verdict.suites.discovery import files_used_by, is_eval_file, read_source

_MOST_FILES, _LARGEST_SET_BYTES, _LARGEST_MODULE_BYTES = 20_000, 20_000_000, 200_000
# What a system under test is usually called, the likeliest first.
_FUNCTIONS = ("answer", "ask", "respond", "reply", "chat", "rag", "query", "agent", "bot")
_FIRST_PARAMETERS = {"question", "query", "message", "prompt", "text", "input", "user_input", "q"}
_SIGNS_OF_A_SET = {"actual_output", "expected_output", "acceptable", "context", "grader"}
_LOG_NAME = re.compile(r"(?<![a-z])(log|trace|span)s?(?![a-z])", re.IGNORECASE)
_PASSAGE_KEYS = re.compile(r"""["'](contexts?|passages|retrieval_context|source_documents)["']""")
_SAMPLE_CASES = """\
cases:   # two samples, to replace with your own rows or with the path of a CSV or JSONL file
  - id: faithful
    question: How long do I have to return an item?
    answer: You can return an item within 30 days of delivery.
    contexts: [Items can be returned within 30 days of delivery.]
  - id: also-faithful   # change $5 to $9 in the answer, and see it fail
    question: What does shipping cost?
    answer: Standard shipping costs $5.
    contexts: [Standard shipping costs $5 and takes 3 to 5 business days.]"""
_WORKFLOW = """\
name: evals
on:
  push: {branches: [main]}
  pull_request:
permissions: {contents: read}
jobs:
  evals:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - run: INSTALL
      - uses: actions/cache@v5   # the embedded judge's model
        with: {path: ~/.cache/huggingface, key: verdict-models}
      - run: pytest --evals --evals-markdown evals.md --evals-html evals.html
        # For a chat judge, add `judge: anthropic` to the suite, and here:
        # env: {ANTHROPIC_API_KEY: "${{ secrets.ANTHROPIC_API_KEY }}", EVALS_BUDGET: "2.00"}
      - if: always() && hashFiles('evals.md') != ''
        run: cat evals.md >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v6
        with: {name: evals, path: evals.html}
"""


class Function(NamedTuple):
    """A function that may be the system under test, as `module:function`."""

    reference: str
    returns_passages: bool


@dataclass
class Project:
    folder: Path
    suites: list[Path] = field(default_factory=list)
    # The golden sets that no suite uses yet, the fullest first.
    sets: list[tuple[Path, list[Case]]] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)
    # The folder with the most documents, and files that look like logs.
    documents: Path | None = None
    logs: list[Path] = field(default_factory=list)
    # Why each table that may hold cases could not be read.
    unread: list[VerdictError] = field(default_factory=list)


def survey(folder: Path) -> Project:
    """No code of the project is run."""
    files = list(islice(files_under(folder), _MOST_FILES))
    project, used = Project(folder), set[Path]()
    for file in files:
        if is_eval_file(file, named=False):
            with suppress(VerdictError):
                source, bare = read_source(file, file.name)
                if not bare:
                    project.suites.append(file)
                    used.update(path.resolve() for path in files_used_by(source))
    for file in files:
        if file.resolve() in used or file in project.suites:
            continue
        is_data = is_eval_file(file, named=True)
        is_log = (is_data or file.suffix == ".log") and _LOG_NAME.search(file.name)
        try:
            if is_data and (cases := _cases_in(file)):
                project.sets.append((file, cases))
                continue
        except VerdictError as error:
            # Most JSON and YAML in a project is configuration.
            if not is_log and suffix_of(file) not in (".json", ".yaml", ".yml"):
                project.unread.append(error)
        if is_log:
            project.logs.append(file)
    project.sets.sort(key=lambda found: (-len(_filled(found[1])), -len(found[1])))
    ranked = sorted(found for file in files for found in _functions_in(file, folder))
    project.functions = [function for _, function in ranked]
    prose = (f for f in files if f.suffix.lower() in SUFFIXES and f.parent != folder)
    for top, _ in Counter(file.relative_to(folder).parts[0] for file in prose).most_common(1):
        project.documents = folder / top
    return project


def _cases_in(file: Path) -> list[Case]:
    if not file.is_file() or file.stat().st_size > _LARGEST_SET_BYTES:
        return []
    cases = load_cases([file])
    filled = _filled(cases)
    if filled & {"turns", "simulate", "transcript"}:
        return cases
    if cases[0].input is None and filled & _SIGNS_OF_A_SET and cases[0].metadata:
        remedy = f"Name it in a suite, as in `{columns_line(cases[0].metadata)}`."
        raise InputError("No column is known to be the question.", remedy=remedy, where=file)
    # A list of questions alone will do, but not any table with a column of that name.
    is_set = filled & _SIGNS_OF_A_SET or not cases[0].metadata
    return cases if "input" in filled and is_set else []


def _filled(cases: Sequence[Case]) -> set[str]:
    """The fields that every row has. One that only some have would make errors of the others."""
    answerable = [case for case in cases if not case.unanswerable] or cases
    return {
        name
        for name in Case.model_fields
        if all(getattr(case, name) not in (None, False, {}, "") for case in answerable)
    }


def _functions_in(file: Path, folder: Path) -> Iterator[tuple[tuple[int, int], Function]]:
    parts = file.relative_to(folder).with_suffix("").parts
    is_test = any(part.startswith(("test", "conftest")) for part in parts)
    if file.suffix != ".py" or is_test or not all(map(str.isidentifier, parts)):
        return
    try:
        if file.stat().st_size > _LARGEST_MODULE_BYTES:
            return
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return
    for node in module.body:
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) or node.name[0] == "_":
            continue
        names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
        required = set(names[: len(names) - len(node.args.defaults)])
        if not names or required - {names[0], "messages", "session_id"}:
            continue
        ranks = [rank for rank, word in enumerate(_FUNCTIONS) if word in node.name.split("_")]
        if ranks and (names[0] in _FIRST_PARAMETERS or node.name in _FUNCTIONS):
            name = ".".join(parts).removesuffix(".__init__")
            passages = bool(_PASSAGE_KEYS.search(ast.unparse(node)))
            yield (ranks[0], len(parts)), Function(f"{name}:{node.name}", passages)


class Draft(NamedTuple):
    path: Path
    text: str
    # Whether it names a target that the user has yet to write.
    needs_target: bool = False
    # Whether it scores recorded answers, though there is a function to ask.
    spares_target: bool = False


def draft_suite(project: Project) -> Draft:
    function = next(iter(project.functions), None)
    head = "# Run this with `pytest --evals`. `verdict metric list` shows what else can be scored."
    judge = "# judge: anthropic   # or any PROVIDER:MODEL; the default runs here and needs no key"
    fresh = (
        f"# target: {function.reference if function else 'bot:answer'}   # to judge fresh answers"
    )
    if not project.sets:
        metrics = "metrics:\n  faithfulness: 1.0   # the passages must support every claim"
        lines = [head, _SAMPLE_CASES, fresh, judge, metrics, ""]
        return Draft(project.folder / "sample.eval.yaml", "\n".join(lines))
    file, cases = project.sets[0]
    filled = _filled(cases)
    is_live = "actual_output" not in filled
    if is_live:
        target = function.reference if function else "bot:answer"
        fresh = f"target: {target}   # module:function, a URL, or PROVIDER:MODEL"
        filled -= {"retrieval_context", "retrieved_ids"}
        filled |= {"retrieval_context"} if function and function.returns_passages else set()
    path = json.dumps(file.relative_to(project.folder).as_posix(), ensure_ascii=False)
    metrics = "\n".join(["metrics:", *(f"  {line}" for line in _metrics_for(cases, filled))])
    text = "\n".join([head, f"cases: {path}", fresh, judge, metrics, ""])
    suite = project.folder / f"{file.name.partition('.')[0]}.eval.yaml"
    return Draft(suite, text, is_live and not function, bool(function) and not is_live)


def _metrics_for(cases: Sequence[Case], filled: set[str]) -> list[str]:
    """Judged metrics get a gate below 1, as the embedded judge fails some good answers."""
    lines = []
    references = [case.expected_output or "" for case in cases if not case.unanswerable]
    if "grader" in filled:
        lines.append("grader: {pass_rate: 0.9}   # each row's own grader")
    elif {"choices", "expected_output"} <= filled:
        lines.append("mcq: {pass_rate: 0.9}   # the right option is chosen")
    elif references and all(re.fullmatch(r"-?[\d.,/]*\d%?", gold.strip()) for gold in references):
        lines.append("numeric: {pass_rate: 0.9}   # the final figure is the expected one")
    elif filled & {"expected_output", "acceptable"}:
        lines.append("correctness: {pass_rate: 0.7}   # it says what the reference says")
    # A plain exchange holds nothing to check its answer against.
    has_evidence = all(case.tools_called or case.retrieval_context for case in cases)
    if filled & {"retrieval_context", "context"} or ("transcript" in filled and has_evidence):
        lines.append("faithfulness: {mean: 0.8}   # the share of claims that the passages support")
    if declined := [case for case in cases if case.unanswerable]:
        # They are few, so a system that never declines would pass a plain gate on all rows.
        if all("unanswerable" in case.tags for case in declined):
            gate = "pass_rate: 0.8, tags: {unanswerable: {pass_rate: 0.6}}"
        else:
            gate = f"pass_rate: {max(0.8, 1 - len(declined) / len(cases) / 2):.4g}"
        lines.append(f"abstention: {{{gate}}}   # it declines just the unanswerable rows")
    if {"retrieved_ids", "relevant_ids"} <= filled:
        lines.append("recall@5: {mean: 0.8}   # the retriever finds the right documents")
    if "expected_tools" in filled and any(case.expected_tools for case in cases):
        lines.append("tool_calls: {pass_rate: 0.9}   # the expected calls are made, and no others")
    if not lines or (len(lines) == 1 and lines[0].startswith("faithfulness")):
        # With no reference, nothing else would notice an answer that is true and beside the point.
        if all(case.question.isascii() for case in cases) or not lines:
            lines.append("answer_relevancy: {mean: 0.7}   # it keeps to the question")
        lines.append("# correctness: {pass_rate: 0.7}   # once the rows have an `expected` column")
    return lines


def workflow(folder: Path) -> tuple[str, bool]:
    """A GitHub Actions job, and whether it can install this package from where it came."""
    origin = json.loads(distribution("pytest-verdict").read_text("direct_url.json") or "{}")
    # A URL may hold a token.
    url = re.sub(r"(?<=//)[^/]*@", "", origin.get("url", ""))
    wanted = ["-r requirements.txt"] if (folder / "requirements.txt").is_file() else []
    if not wanted and (folder / "pyproject.toml").is_file():
        wanted.append(".")
    if is_public := "vcs_info" in origin and url.startswith("https://"):
        wanted.append(f"git+{url}")
    else:
        wanted.append("git+https://YOUR-COPY-OF/pytest-verdict")
    return _WORKFLOW.replace("INSTALL", " ".join(["pip install", *wanted])), is_public
