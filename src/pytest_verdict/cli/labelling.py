"""The command `label`."""

import argparse

from pytest_verdict.cli.options import Commands, add_settings, whole_number
from pytest_verdict.cli.runs import RUN_HELP
from pytest_verdict.core.files import shown_path
from pytest_verdict.core.settings import Settings
from pytest_verdict.core.text import count, printable, some


def add_commands(commands: Commands) -> None:
    parser = commands.add_parser("label", help="pass or fail a run's answers, to check the judge")
    parser.add_argument("reference", metavar="RUN", nargs="?", default="latest", help=RUN_HELP)
    parser.add_argument(
        "-n", dest="size", metavar="N", type=whole_number(1), default=30, help="cases (default: 30)"
    )
    parser.add_argument("--suite", help="which suite, if the run has several")
    parser.add_argument("--metric", help="which metric, if the suite has several")
    parser.add_argument("--seed", type=whole_number(0), default=0, help="which cases (default: 0)")
    parser.add_argument("--port", type=whole_number(0), default=0, help="default: any free one")
    add_settings(parser, "store")
    parser.set_defaults(run=_run_label)


def _run_label(arguments: argparse.Namespace, settings: Settings) -> int:
    import uvicorn

    from pytest_verdict.analysis.saved_runs import find_run
    from pytest_verdict.dashboard.app import listen
    from pytest_verdict.labelling.app import labelling_app
    from pytest_verdict.labelling.sample import draw_sample

    run = find_run(arguments.reference, settings)
    chosen = {name: getattr(arguments, name) for name in ("suite", "metric", "size", "seed")}
    sample = draw_sample(run, settings, **chosen)
    server = uvicorn.Server(uvicorn.Config(labelling_app(sample), log_level="warning"))
    with listen("127.0.0.1", arguments.port) as listener:
        lines = [
            f"Labelling {sample.metric} in {sample.suite.name}:"
            f" {len(sample.cases):,} of {count(sample.population, 'case')} from run {run.run_id}.",
            *([f"For another, add one of: {some(sample.others)}"] if sample.others else []),
            f"Each label is saved at once to {shown_path(sample.path)}.",
            f"The page is at http://127.0.0.1:{listener.getsockname()[1]}/ until Ctrl-C.",
        ]
        print(printable("\n".join(lines)), flush=True)
        server.run([listener])
    return 0
