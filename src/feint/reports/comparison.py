"""A comparison as CSV files and one HTML page."""

import os
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, PercentFormatter, StrMethodFormatter

from feint.bandit.storage import write_atomically
from feint.compiled import Floats, Floats2, Ints
from feint.reports.figures import COLOURS, inline_svg
from feint.reports.pages import render
from feint.simulation.comparison import Comparison
from feint.simulation.scores import CURVE_SHARES

_MOST_CURVES = 12
_MOST_PAIRS = 21
_DASHES = ["solid", "dashed", "dotted"]  # Matplotlib and CSS both know these.


def write_comparison(comparison: Comparison, folder: str | os.PathLike[str]) -> None:
    """Write `report.html`, `runs.csv`, `scores.csv` and `wins.csv` into `folder`."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    frames = {
        "runs": comparison.runs(),
        "scores": comparison.table_scores(),
        "wins": comparison.records(),
    }
    for name, frame in frames.items():
        # A spreadsheet would run a name such as "=1+1" as a formula.
        as_text = frame.with_columns(pl.col(pl.String).str.replace(r"^\s*[=+\-@]", "'$0"))
        write_atomically(Path(folder, f"{name}.csv"), as_text.write_csv().encode())
    write_atomically(Path(folder, "report.html"), comparison_page(comparison).encode())


def comparison_page(comparison: Comparison) -> str:
    """The self-contained page: scores, the win/loss matrix, learning curves and scatter plots."""
    ranked, tables = list(comparison.scores()), comparison.tables
    pairs = list(combinations(ranked, 2))
    if len(pairs) > _MOST_PAIRS:
        pairs = pairs[: len(ranked) - 1]
    curves = np.mean([table.curves for table in tables], axis=0)
    return render(
        "comparison.html",
        comparison=comparison,
        ranked=ranked,
        overall=inline_svg(partial(_draw_overall, curves), 4.4, 2.8),
        legend=[(name, *_line_style(comparison.index(name))) for name in ranked],
        curves=[
            (t.name, inline_svg(partial(_draw_curves, t.curve_rounds, t.curves), 4.4, 2.8))
            for t in tables[:_MOST_CURVES]
        ],
        scatters=[(first, second, scatter(comparison, first, second)) for first, second in pairs],
    )


def _line_style(index: int) -> tuple[str, str]:
    lap, colour = divmod(index, len(COLOURS))
    return COLOURS[colour], _DASHES[lap % len(_DASHES)]


def _draw_curves(positions: Ints | Floats, curves: Floats2, axes: Axes) -> None:
    for index, curve in enumerate(curves):
        colour, dashes = _line_style(index)
        axes.plot(positions, curve, color=colour, linestyle=dashes)
    axes.set(xscale="log", xlabel="rounds", ylabel="mean reward so far")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _draw_overall(curves: Floats2, axes: Axes) -> None:
    _draw_curves(CURVE_SHARES, curves, axes)
    axes.set_xlabel("share of each table played")
    axes.xaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))


def _shortened(name: str) -> str:
    return name if len(name) <= 36 else f"{name[:17]}…{name[-18:]}"


def scatter(comparison: Comparison, first: str, second: str, pairing: str | None = None) -> Markup:
    """One point for each table. Those below the diagonal favour `first`."""
    across, up = comparison.index(first), comparison.index(second)
    points = comparison.means()[:, [across, up]]
    x, y = points.T
    decided = comparison.verdicts(pairing)[:, across, up] != 0
    margin = 0.08 * (np.ptp(points) or abs(points.max()) or 1.0)
    ends = (points.min() - margin, points.max() + margin)

    def draw(axes: Axes) -> None:
        axes.plot(ends, ends, color="#9aa5b1", linewidth=1)
        axes.scatter(x[decided], y[decided], s=22, color=COLOURS[1], zorder=3)
        axes.scatter(x[~decided], y[~decided], s=22, c="none", edgecolors=COLOURS[0], zorder=3)
        axes.set(xlim=ends, ylim=ends, xlabel=_shortened(first), ylabel=_shortened(second))
        axes.locator_params(nbins=4)

    return inline_svg(draw, 3, 2.9)
