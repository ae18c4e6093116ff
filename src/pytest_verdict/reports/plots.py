"""A run, or a metric's trend, as an image."""

import io
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib import rc_context, rcParamsDefault
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from pytest_verdict.core.errors import InputError, suggest
from pytest_verdict.core.run import Run, SuiteResult
from pytest_verdict.core.summary import Tally, with_interval
from pytest_verdict.core.text import count, one_line
from pytest_verdict.reports.charts import STEPS, Trend, distribution, find_trends

_MOST_METRICS = 16
_MOST_SUITES = 6
_GOOD, _BAD, _INK, _LINE = "#458d66", "#c6524c", "#1c1f24", "#e2e2dc"
_COLOURS = ("#2457c5", "#b4530a", "#0d7a70", "#8a3fb8", "#b02a68", "#5d636c")
_MARKERS = "osD^v*"
# Laid over the defaults, so that nobody's matplotlibrc can send a label through TeX.
_STYLE: dict[Any, Any] = {
    **{key: rcParamsDefault[key] for key in rcParamsDefault if key != "backend"},
    "text.parse_math": False,
    "font.size": 9,
    # Words stay words, which the viewer draws with fonts of its own.
    "svg.fonttype": "none",
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#a2a9b3",
    "legend.frameon": False,
    "figure.dpi": 130,
    "figure.constrained_layout.use": True,
}
# matplotlib's settings and fonts belong to the whole process.
_ONE_AT_A_TIME = threading.Lock()


def plot_run(run: Run, metric: str | None = None, *, format: str = "png") -> bytes:
    """How each metric's scores are spread, with its mean, interval and threshold."""
    panels = [
        (suite, name, candidate, tally)
        for suite in run.suites
        for name, summary in suite.metrics.items()
        for candidate, tally in summary.by_candidate.items() or [(None, summary)]
        if tally.scored
    ]
    if not panels:
        raise InputError(f"Run {run.run_id} has no scores to plot.", reason="not_found")
    if metric is not None:
        _require(metric, {name for _, name, _, _ in panels})
        panels = [panel for panel in panels if panel[1] == metric]
    title = f"Run {one_line(run.label or run.run_id, 40)}: {run.verdict}"
    if panels[_MOST_METRICS:]:
        title += f" (the first {_MOST_METRICS} of {len(panels)} charts)"
    panels = panels[:_MOST_METRICS]
    columns = 1 if len(panels) < 3 else 2
    rows = -(-len(panels) // columns)
    with _figure(title, 7 if columns == 1 else 11, 0.7 + 2.1 * rows) as figure:
        for number, panel in enumerate(panels, 1):
            _draw_scores(figure.add_subplot(rows, columns, number), *panel)
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(), loc="outside lower left", ncols=4
        )
        return _image(figure, format)


def plot_trend(runs: Iterable[Run], metric: str, *, format: str = "png") -> bytes:
    """A metric's mean and interval over the whole runs, by suite and model. Outlines will do."""
    trends = find_trends(runs)
    if not trends:
        problem = "There is no whole run to draw a trend from."
        raise InputError(problem, remedy="`pytest --evals` makes one.", reason="not_found")
    _require(metric, {trend.metric for trend in trends})
    trends = [trend for trend in trends if trend.metric == metric]
    title = f"{one_line(metric, 50)}: mean and 95% interval"
    if trends[_MOST_SUITES:]:
        title += f" (the latest {_MOST_SUITES} of {len(trends)} suites)"
    trends = trends[:_MOST_SUITES]
    with _figure(title, 9, 0.5 + 3 * len(trends)) as figure:
        for number, trend in enumerate(trends, 1):
            _draw_trend(figure.add_subplot(len(trends), 1, number), trend)
        return _image(figure, format)


def _require(metric: str, known: set[str]) -> None:
    if metric not in known:
        problem = f"There are no scores for {metric!r}."
        raise InputError(problem, remedy=suggest(metric, known), reason="not_found")


@contextmanager
def _figure(title: str, width: float, height: float) -> Iterator[Figure]:
    with _ONE_AT_A_TIME, rc_context(_STYLE), warnings.catch_warnings():
        # A character that every font lacks is drawn as a box, which says as much.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height))
        figure.suptitle(title, x=0.01, horizontalalignment="left", size=12, weight="bold")
        yield figure


def _image(figure: Figure, format: str) -> bytes:
    texts = figure.findobj(Text)
    families = ["sans-serif", *_fonts_for("".join(text.get_text() for text in texts))]
    for text in texts:
        text.set_fontfamily(families)
    image = io.BytesIO()
    figure.savefig(image, format=format)
    return image.getvalue()


def _fonts_for(text: str) -> Iterator[str]:
    """Installed fonts that have the characters which matplotlib's own lacks, such as Chinese."""
    lacking = {*map(ord, text)} - {ord("\n"), *get_font(findfont("DejaVu Sans")).get_charmap()}
    for font in sorted(fontManager.ttflist, key=lambda font: font.name):
        # Last Resort has a box for everything, and matplotlib's list may name a deleted file.
        usable = font.style == "normal" and "Last Resort" not in font.name
        if not (lacking and usable and Path(font.fname).exists()):
            continue
        if found := lacking & get_font(font.fname).get_charmap().keys():
            lacking -= found
            yield font.name


def _draw_scores(
    axes: Axes, suite: SuiteResult, metric: str, candidate: str | None, tally: Tally
) -> None:
    columns = distribution(suite, metric, candidate)
    values, failed = [c.value for c in columns], [c.failed for c in columns]
    width, top = 0.85 / STEPS, max((column.cases for column in columns), default=1)
    axes.bar(values, [c.passed for c in columns], width, bottom=failed, color=_GOOD, label="passed")
    axes.bar(values, failed, width, color=_BAD, hatch="////", ec="white", lw=0, label="fell short")
    threshold = suite.metrics[metric].threshold
    axes.axvline(threshold, color=_INK, linestyle="--", linewidth=1, label="threshold")
    if tally.mean is not None and tally.interval is not None:
        axes.hlines(top * 1.15, *tally.interval, color=_COLOURS[0], lw=5, alpha=0.35)
        axes.plot(tally.mean, top * 1.15, "o", color=_COLOURS[0], label="mean, 95% interval")
    counts = [f"{tally.passed:,} of {tally.scored:,} passed"]
    counts += [count(tally.errors, "error")] if tally.errors else []
    counts += [f"{tally.not_applicable:,} n/a"] if tally.not_applicable else []
    counts += [f"{len(suite.missing):,} with no result"] if suite.missing else []
    name = one_line(f"{metric} of {candidate}" if candidate else metric, 34)
    figures = f"{with_interval(tally.mean, tally.interval)}; {', '.join(counts)}"
    axes.set(xlim=(-0.04, 1.04), ylim=(0, top * 1.3), ylabel="cases")
    axes.set_title(f"{name} in {one_line(suite.name, 36)}\n{figures}")
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))


def _draw_trend(axes: Axes, trend: Trend) -> None:
    handles = []
    for model, marks in trend.series.items():
        colour, marker = _COLOURS[trend.styles[model][0]], _MARKERS[trend.styles[model][1]]
        steps = [mark.step for mark in marks]
        lows, highs = zip(*(mark.point.interval for mark in marks), strict=True)
        axes.vlines(steps, lows, highs, color=colour, linewidth=3, alpha=0.25)
        for point, step, joined in marks:
            if joined:
                axes.plot([joined.step, step], [joined.point.mean, point.mean], color=colour, lw=1)
        handles += axes.plot(steps, [mark.point.mean for mark in marks], marker, color=colour, ms=5)
    names = [one_line(model, 36) for model in trend.series]
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    ticks = range(0, len(trend.runs), -(-len(trend.runs) // 6))
    axes.set_xticks(ticks, [trend.runs[step].started_at.strftime("%d %b\n%H:%M") for step in ticks])
    axes.set(xlim=(-0.5, len(trend.runs) - 0.5), ylim=(trend.floor - 0.02, 1.02))
    axes.set_title(one_line(trend.suite, 70))
    axes.grid(axis="y", color=_LINE)
    axes.set_axisbelow(True)
    gaps = "; a line breaks where the cases, judge or metric changed" if trend.is_broken else ""
    latest = "the latest " if len(trend.charted) < len(trend.points) else ""
    axes.set_xlabel(f"{latest}{count(len(trend.runs), 'run')}, UTC{gaps}")
