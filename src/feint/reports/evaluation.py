"""A survey of a log as one self-contained page."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from feint.offline.survey import HEADER, Survey
from feint.offline.verdict import BETTER, WORSE, Finding
from feint.reports.figures import COLOURS, inline_svg
from feint.reports.pages import render

_MOST_BARS = 20
_LONGEST_LABEL = 32
_VERDICT_COLOURS = {BETTER: COLOURS[2], WORSE: COLOURS[1]}


def evaluation_page(survey: Survey) -> str:
    shown = survey.findings[:_MOST_BARS]
    height = 0.9 + 0.28 * len(shown)
    logged, *table = survey.table()
    return render(
        "evaluation.html",
        survey=survey,
        name=Path(survey.source).name,
        header=HEADER,
        logged=logged,
        table=list(zip(survey.findings, table, strict=True)),
        shown=len(shown),
        lifts=inline_svg(partial(_draw_lifts, shown), height=height),
        effective_rows=inline_svg(partial(_draw_effective_rows, shown), height=height),
        weights=inline_svg(partial(_draw_weights, shown[: len(COLOURS)])),
    )


def _label(each: Finding) -> str:
    name = each.name
    return name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"


def _list_policies(findings: list[Finding], axes: Axes) -> None:
    axes.set_yticks(range(len(findings)), list(map(_label, findings)))
    axes.set_ylim(len(findings) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def _draw_lifts(findings: list[Finding], axes: Axes) -> None:
    axes.axvline(0, color=COLOURS[-1], linewidth=1)
    for row, each in enumerate(findings):
        colour = _VERDICT_COLOURS.get(each.verdict, COLOURS[0])
        axes.plot([each.result.lift_low, each.result.lift_high], [row, row], color=colour)
        axes.plot(each.result.lift, row, "o", color=colour)
    _list_policies(findings, axes)
    axes.set_xlabel("reward per decision, less the logged policy's")


def _draw_effective_rows(findings: list[Finding], axes: Axes) -> None:
    bars = axes.barh(range(len(findings)), [each.result.effective_rows for each in findings])
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    _list_policies(findings, axes)
    axes.set_xlabel("effective rows")


def _draw_weights(findings: list[Finding], axes: Axes) -> None:
    doublings = max(2, *(len(each.weight_shares) for each in findings))
    lines = [
        axes.plot(np.pad(shares, (0, doublings - len(shares)), "edge"), marker=".")[0]
        for shares in (each.weight_shares for each in findings)
    ]
    ticks = range(0, doublings, doublings // 10 + 1)
    axes.set_xticks(ticks, [f"{2**doubling:,.6g}" for doubling in ticks])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="weight of a row, at most", ylabel="share of the estimate", ylim=(-0.03, 1.03))
    axes.legend(lines, list(map(_label, findings)), loc="upper left", bbox_to_anchor=(1, 1))
