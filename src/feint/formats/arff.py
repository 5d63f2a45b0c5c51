"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from feint.formats.files import numbered_lines
from feint.formats.frames import CELLS_PER_SHEET
from feint.formats.messages import place
from feint.formats.sheet import Sheet

_DATE_TYPE = re.compile(r"""(?i)^(@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""")
_INTEGER_TYPE = re.compile(r"(?i)^(@attribute\s.*\s)integer$")


def arff_sheets(path: Path) -> Iterator[Sheet]:
    import arff

    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for number, line in numbered_lines(path):  # noqa: B007 (the caller reads it)
            if (line := line.strip()).startswith("@"):
                # The library knows no dates, cuts integers' fractions off, and wants a space.
                line = _INTEGER_TYPE.sub(r"\1real", _DATE_TYPE.sub(r"\1string", line))
                line = " ".join(line.split(maxsplit=1))
            yield line

    try:
        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        schema = {
            name: pl.Float64 if kind in ("NUMERIC", "REAL") else pl.String
            for name, kind in content["attributes"]
        }
        numbered = ((number, row) for row in content["data"])
        while some := list(islice(numbered, max(256, CELLS_PER_SHEET // len(schema)))):
            numbers, rows = zip(*some, strict=True)
            frame = pl.DataFrame(rows, schema, orient="row")
            yield Sheet(frame, str(path), "line", np.array(numbers), spelled=True)
    except (arff.ArffException, ValueError, IndexError) as error:
        if str(path) in str(getattr(error, "args", "")):
            raise
        cause = " ".join(re.findall("[A-Z][a-z]+", type(error).__name__)).lower()
        raise ValueError(
            f"{place(str(path), 'line', number or 1)}: this is not valid ARFF ({cause}). "
            "Check the line against the @attribute declarations."
        ) from None
