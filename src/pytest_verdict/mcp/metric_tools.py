"""The tools that list metrics and write new ones."""

import os
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from anyio.to_thread import run_sync
from pydantic import BaseModel, Field

from pytest_verdict.core.errors import InputError
from pytest_verdict.core.score import Fraction
from pytest_verdict.engine.authored import FOLDER, authored_files
from pytest_verdict.engine.judge import BoundJudge
from pytest_verdict.engine.metric_list import list_metrics
from pytest_verdict.mcp.confinement import check_path
from pytest_verdict.mcp.scoring_tools import JudgeName
from pytest_verdict.mcp.workspace import Workspace


class MetricView(BaseModel):
    """`judges` are the kinds that can score it; with none, it needs no judge."""

    name: str
    description: str
    needs: list[str]
    judges: list[str]
    threshold: float
    options: list[str]
    authored: bool


class MetricList(BaseModel):
    metrics: list[MetricView]
    judges: dict[str, str]
    default_judge: str


class NewMetric(BaseModel):
    name: str
    path: str
    version: str
    steps: list[str]
    threshold: float


@dataclass
class MetricTools:
    workspace: Workspace

    def list_metrics(self) -> MetricList:
        """List the built-in and authored metrics, the fields that each needs, and the judges."""
        self._check_files()
        judges = self.workspace.judges
        views = [
            MetricView(**metric._asdict(), authored=metric.path is not None)
            for metric in list_metrics(self.workspace.settings.root)
        ]
        return MetricList(metrics=views, judges=judges.by_name, default_judge=judges.default)

    async def author_metric(
        self,
        name: str,
        criteria: Annotated[str, Field(description="What a good output is like, in plain words")],
        examples: Annotated[
            list[str | dict[str, Any]] | None,
            Field(description="Remarks in words, or {input?, output, score: 0..1, why?}"),
        ] = None,
        steps: Annotated[
            list[str] | None, Field(description="Steps to judge by; a chat judge can write them")
        ] = None,
        threshold: Fraction | None = None,
        overwrite: bool = False,
        judge: JudgeName = None,
    ) -> NewMetric:
        """Define a metric in plain words, as a file that run_eval and pytest can use by name."""
        settings, judges = self.workspace.settings, self.workspace.judges
        self._check_files()
        keys = {"criteria": criteria, "examples": examples, "steps": steps, "threshold": threshold}
        spec = judges.choose(judge) if judge else judges.for_chat
        async with self.workspace.runtimes.open(spec, private=False) as runtime:
            author = partial(BoundJudge(runtime).author, name, keys, overwrite=overwrite)
            try:
                name, path, metric = await run_sync(author)
            except InputError as error:
                remedies = {
                    "duplicate": "Choose another name, or set `overwrite`.",
                    "judge_unable": f"Give `steps`, or use a chat judge. {judges.choices}",
                }
                error.remedy = remedies.get(error.reason, error.remedy)
                raise
        return NewMetric(
            name=name,
            path=os.path.relpath(path, settings.root),
            version=metric.version,
            steps=metric.steps or [],
            threshold=metric.threshold,
        )

    def _check_files(self) -> None:
        root = self.workspace.settings.root
        for path in (root / FOLDER, *authored_files(root, root).values()):
            check_path(path, self.workspace.settings)
