"""The commands for a project that has no evals yet: `init`, `generate` and `import`."""

import argparse
import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_verdict.cli.options import Commands, add_settings, whole_number
from pytest_verdict.core.errors import InputError, VerdictError
from pytest_verdict.core.files import write_whole, writing_to
from pytest_verdict.core.limits import MAX_GENERATED_CASES
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable, some

if TYPE_CHECKING:
    from pytest_verdict.datasets.promptfoo import Config
    from pytest_verdict.generation.first_suite import Project
    from pytest_verdict.models.spec import ModelSpec


_MOST_UNREAD = 3


def add_commands(commands: Commands) -> None:
    init = commands.add_parser("init", help="write a first suite for what this project holds")
    init.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="FOLDER")
    init.add_argument("--workflow", action="store_true", help="also write a GitHub Actions job")
    init.set_defaults(run=_init)

    generate = commands.add_parser("generate", help="have a chat model write cases from documents")
    add = generate.add_argument
    add("documents", nargs="+", metavar="DOCS", help="Markdown, text or HTML: files or folders")
    add("-n", "--number", type=whole_number(1), default=40, metavar="N", help="default: 40")
    add("-o", "--output", type=Path, default=Path("cases.jsonl"), help="default: cases.jsonl")
    add("--model", metavar="SPEC", help="PROVIDER:MODEL (default: the judge, if it can chat)")
    add("--seed", type=whole_number(0), default=0, help="decides which passages are used")
    add("--encoding", metavar="NAME", help="if the documents are not UTF-8")
    add("--overwrite", action="store_true", help="replace the output file")
    spending = ("budget", "total_budget", "price", "dry_run", "cache", "cassette", "offline")
    add_settings(generate, "env_file", "concurrency", "timeout", *spending)
    generate.set_defaults(run=_generate)

    logs = commands.add_parser("import", help="make cases of logs, traces or another tool's file")
    add = logs.add_argument
    add("files", nargs="+", type=Path, metavar="FILE")
    add("-o", "--output", type=Path, default=Path("cases.jsonl"), metavar="PATH")
    add("--sample", type=whole_number(1), metavar="N", help="keep this many cases")
    add("--seed", type=int, default=0, metavar="S", help="decides the sample")
    add(
        "--column",
        action="append",
        default=[],
        metavar="FIELD=PATH",
        help="where a field is, in a shape that is not known",
    )
    add(
        "--as-expected",
        action="store_true",
        help="keep the logged replies and tool calls as the right ones, for a regression suite",
    )
    add("--encoding", metavar="NAME", help="if the files are not UTF-8")
    add("--overwrite", action="store_true", help="replace files that exist")
    logs.set_defaults(run=_import)


def _init(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.generation.first_suite import draft_suite, survey, workflow

    if args.folder.is_file():
        remedy = "Name the folder that holds it, or none."
        raise InputError("This is a file.", remedy=remedy, where=args.folder)
    with writing_to(args.folder):
        args.folder.mkdir(parents=True, exist_ok=True)
    project = survey(args.folder)
    lines, draft = list(_findings(project)), draft_suite(project)
    # A sample's green must not pass for that of cases which could not be read.
    is_wanted = bool(project.sets or not (project.suites or project.unread))
    files = {draft.path: draft.text} if is_wanted else {}
    job = args.folder / ".github/workflows/evals.yml"
    installs_itself = True
    if args.workflow and not job.exists():
        files[job], installs_itself = workflow(args.folder)
    elif args.workflow:
        lines.append(f"Left {_shown(job)} as it is.")
    for path, text in files.items():
        if os.path.lexists(path):
            lines.append(f"Left {_shown(path)} as it is.")
        else:
            write_whole(path, text.encode())
            lines.append(f"Wrote {_shown(path)}")
    lines.append("")
    if not project.sets:
        lines += [f"Could not read {error}" for error in project.unread[:_MOST_UNREAD]]
    if not project.sets and project.documents and not project.suites:
        command = f"verdict generate {_shown(project.documents)} --model PROVIDER:MODEL"
        lines.append(f"For cases from your documents: {command}")
    if not project.sets and project.logs:
        lines.append(
            f"For cases from your log: verdict import {_shown(project.logs[0])} --as-expected"
        )
    if not installs_itself:
        lines.append("In the job's `pip install` line, put your git URL of pytest-verdict.")
    if not job.exists():
        lines.append("To gate pull requests on GitHub: verdict init --workflow")
    if is_wanted and draft.needs_target:
        lines.append(
            f"The cases have no answers: set `target:` in {_shown(draft.path)} to your system."
        )
    if is_wanted and draft.spares_target:
        lines.append(
            f"It scores the recorded answers. To test your code, uncomment `target:` in"
            f" {_shown(draft.path)}."
        )
    if is_wanted or project.suites:
        lines.append(f"Next: pytest --evals {_shown(draft.path) if is_wanted else ''}".rstrip())
    else:
        lines.append("Next: mend that and run this again. For a sample, name an empty folder.")
    _say(*lines)
    return 0


def _findings(project: "Project") -> list[str]:
    found = {
        "suites": list(map(_shown, project.suites)),
        "cases": [f"{_shown(file)} ({count(len(rows), 'row')})" for file, rows in project.sets],
        "a likely target": [function.reference for function in project.functions[:1]],
        "documents": [_shown(project.documents)] if project.documents else [],
    }
    return [f"Found {what}: {some(names)}" for what, names in found.items() if names]


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line))


def _shown(path: Path) -> str:
    return shlex.quote(os.path.relpath(path))


def _generate(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.core.usage import Usage, charging
    from pytest_verdict.datasets.writing import write_cases
    from pytest_verdict.engine.runtime import Runtime
    from pytest_verdict.generation.documents import find_documents, read_passages
    from pytest_verdict.generation.questions import Generated, QuestionWriter
    from pytest_verdict.reports.wording import usage_line

    model, output = _chat_model(args.model, settings), args.output
    _check_output(output, args.number, overwrite=args.overwrite)
    by_file = {file: read_passages(file, args.encoding) for file in find_documents(args.documents)}
    if not (passages := [passage for own in by_file.values() for passage in own]):
        raise InputError("The documents have no text to ask about.", remedy="Name others.")
    if empty := [str(file) for file, own in by_file.items() if not own]:
        print(printable(f"No text to ask about in {some(empty)}"), file=sys.stderr)
    usage = Usage()
    with closing(Runtime(settings)) as runtime:
        runtime.check_model(model, capped=False)
        writer = QuestionWriter(passages, model, runtime.gateway, seed=args.seed)

        async def write() -> Generated:
            with charging(usage=usage):
                return await writer.write(args.number)

        made = runtime.wait(runtime.submit(write))
    usage.batch_saving_usd = 0  # This command has no batch mode to advise.
    if settings.dry_run:
        print(f"If no row is dropped, {count(args.number, 'case')} take {usage_line(usage)}.")
        return 0
    causes = ", ".join(f"{number} {cause}" for cause, number in made.dropped.most_common())
    dropped = f"Dropped {made.dropped.total()}{f': {causes}' if causes else ''}."
    if not made.cases:
        cause = made.stopped_by or made.last_error or "Try a stronger model, or other documents."
        raise VerdictError(
            f"No case was kept, so nothing was written. {dropped}", remedy=str(cause)
        )
    write_cases(made.cases, output, "csv" if output.suffix.lower() == ".csv" else "jsonl")
    files = {name.partition("#")[0] for case in made.cases for name in case.relevant_ids or ()}
    lines = [
        f"Wrote {count(len(made.cases), 'case')} to {_shown(output)}"
        f" ({sum(case.unanswerable for case in made.cases)} unanswerable),"
        f" from {len(files)} of {count(len(by_file), 'document')}: {usage_line(usage)}",
        dropped,
        *([f"Stopped early. {made.stopped_by}"] if made.stopped_by else []),
        "A model wrote and checked these, so read them before you gate on them.",
        "Next: verdict init",
    ]
    _say(*lines)
    return 1 if made.stopped_by else 0


def _check_output(output: Path, number: int, *, overwrite: bool) -> None:
    if number > MAX_GENERATED_CASES:
        raise InputError(
            f"The limit is {MAX_GENERATED_CASES:,} cases.", remedy="Ask for fewer.", where="-n"
        )
    if output.suffix.lower() not in (".jsonl", ".csv"):
        problem, remedy = "Cases are not written in this format.", "End its name in .jsonl or .csv."
        raise InputError(problem, remedy=remedy, where=output)
    _check_is_new(output, overwrite=overwrite)


def _check_is_new(output: Path, *, overwrite: bool) -> None:
    if output.exists() and not overwrite:
        remedy = "Give -o another name, or add --overwrite."
        raise InputError("This file exists already.", remedy=remedy, where=output)


def _chat_model(named: str | None, settings: Settings) -> "ModelSpec":
    from pytest_verdict.judges.registry import CHAT, judge_kind
    from pytest_verdict.models.spec import ModelSpec

    for spec in [named] if named else filter(None, (settings.judge, settings.decomposer)):
        if judge_kind(spec) is CHAT:
            return ModelSpec(model=spec)
    raise InputError(
        "Writing questions takes a chat model: the embedded one writes too few that can be used.",
        remedy="Name one with --model, as in `anthropic` or, with no key, `ollama:qwen3:8b`.",
    )


def _import(args: argparse.Namespace, settings: Settings) -> int:
    from pytest_verdict.datasets.columns import Columns
    from pytest_verdict.datasets.importer import Importer, entries
    from pytest_verdict.datasets.promptfoo import read_config

    output: Path = args.output
    config = read_config(args.files[0]) if len(args.files) == 1 else None
    is_suite = config is not None and output.suffix.lower() in (".yaml", ".yml")
    if output.suffix.lower() != ".jsonl" and not is_suite:
        problem = "The cases are written as JSON Lines."
        raise InputError(problem, remedy="Name it *.jsonl.", where=output)
    if output.resolve() in map(Path.resolve, args.files):
        raise InputError("This is a file to import.", remedy="Give -o another name.", where=output)
    _check_is_new(output, overwrite=args.overwrite)
    if not all("=" in pair for pair in args.column):
        raise InputError("--column takes FIELD=PATH.", remedy="For example: input=request.text")
    columns = Columns(dict(pair.split("=", 1) for pair in args.column), judged=True)
    with closing(Importer(columns, args.seed, as_expected=args.as_expected)) as importer:
        for fields, place in config.rows() if config else ():
            importer.keep(fields, place)
        for path in () if config else args.files:
            for entry in entries(path, columns, args.encoding):
                importer.read(entry)
        importer.finish()
        _say(*importer.skipped.lines("Skipped"), *importer.doubts.lines("Check"), *columns.notes)
        if not (found := importer.distinct):
            raise InputError("No case was found, so nothing is written.", remedy=importer.remedy())
        rows = importer.lines(args.sample)
        if not is_suite:
            write_whole(output, (row.encode("utf-8", "replace") for row in rows))
        kept = min(found, args.sample or found)
        drawn = f", drawn from {found:,} with seed {args.seed}" if kept < found else ""
        _say(f"Wrote {count(kept, 'case')} to {output}{drawn}.")
        if config:
            _write_suite(config, output, rows if is_suite else None, overwrite=args.overwrite)
            return 0
    _say("Logs may hold personal data and secrets. Read the cases before you commit them.")
    if not args.as_expected:
        _say("To hold your system to these replies instead, import with --as-expected.")
    _say("Next: verdict init")
    return 0


def _write_suite(
    config: "Config", output: Path, rows: Iterator[str] | None, *, overwrite: bool
) -> None:
    path = output if rows else output.with_name(f"{output.stem.removesuffix('.eval')}.eval.yaml")
    cases = "".join(f"\n  - {row.strip()}" for row in rows) if rows else json.dumps(output.name)
    text = config.suite(cases)
    if path.exists() and not overwrite:
        _say(f"Kept the suite {path}, which was there. Add --overwrite to replace it.")
    else:
        write_whole(path, text.encode("utf-8", "replace"))
        _say(f"Wrote the suite {path}. Run it: pytest --evals {path}")
    if config.left:
        _say("Not carried over:", *(f"  {each}" for each in dict.fromkeys(config.left)))
