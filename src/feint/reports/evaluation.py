"""A survey of a log as one self-contained page. Its chart is HTML, so that names wrap in full."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from feint.offline.evaluation import holdout_text
from feint.offline.judgement import FEW_ROWS, HEAVIEST_ROWS
from feint.offline.survey import HEADER, Survey
from feint.reports.pages import render

_MOST_BARS = 10


def evaluation_page(
    survey: Survey, warnings: Sequence[str] = (), named_context: bool = True
) -> str:
    """`warnings` are what the log's reader said."""
    logged, *cells = survey.table()
    table = list(zip(survey.findings, cells, strict=True))
    charted = list(compress(table, survey.leading(_MOST_BARS)))
    # One wide interval of a guess must not squeeze the others into dots.
    ends = [0.0, *(each.result.lift for each, _ in charted)]
    for each in [each for each, _ in charted if each.is_informative] or survey.findings[:1]:
        ends += each.result.lift_low, each.result.lift_high
    left, right = min(ends), max(ends)

    def place(lift: float) -> float:
        """Across the chart, in per cent."""
        return round(2 + 96 * min(max((lift - left) / (right - left or 1), 0), 1), 2)

    return render(
        "evaluation.html",
        survey=survey,
        name=Path(survey.source).name,
        per=survey.findings[0].result.per,
        holdout=survey.holdout and holdout_text(survey.holdout),
        notes=[*warnings, *survey.notes],
        named_context=named_context,
        header=HEADER,
        logged=logged,
        table=table,
        charted=charted,
        place=place,
        few_rows=FEW_ROWS,
        heaviest_rows=HEAVIEST_ROWS,
    )
