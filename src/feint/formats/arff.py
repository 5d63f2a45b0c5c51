"""Weka's ARFF, dense or sparse, split into tokens by Weka's own rules."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from feint.formats.files import numbered_lines
from feint.formats.frames import CELLS_PER_SHEET
from feint.formats.header import column_names
from feint.formats.messages import place, quoted
from feint.formats.sheet import Sheet

# A comma is white space. The last two are a comment, and a quote that is never closed.
_TOKEN = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[{}]|[^\x00- ,%'"{}]+|%.*|['"]"""
_TOKENS = re.compile(_TOKEN)
_TOKENS_AND_GAPS = re.compile(rf"{_TOKEN}|(?:^|(?<=,))(?=\s*(?:,|%|$))")
_NOT_PLAIN = re.compile(r"""[\x00- %'"{}]""")
_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|[0-7]{1,2}|u[0-9a-cA-Ce-fE-F][0-9a-fA-F]{3}|.)")
_ESCAPED = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_NUMERIC = ("numeric", "real", "integer")


class _Attribute(NamedTuple):
    name: str
    numeric: bool
    nominal: list[str] | None

    @property
    def omitted(self) -> str | None:
        """Its value in a sparse row that leaves it out."""
        return "0" if self.numeric else self.nominal[0] if self.nominal else None


def arff_sheets(path: Path) -> Iterator[Sheet]:
    lines = numbered_lines(path)
    attributes = _header(path, lines)
    names, omitted = [one.name for one in attributes], [one.omitted for one in attributes]
    while some := list(islice(lines, max(256, CELLS_PER_SHEET // len(attributes)))):
        rows, numbers = [], []
        for number, line in some:
            try:
                row = _row(line.strip(" \t\n"), omitted)
            except ValueError as error:
                raise _invalid(path, number, error) from None
            if row:
                rows.append(row)
                numbers.append(number)
        text = pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
        frame = _typed(text, attributes, path, numbers)
        yield Sheet(frame, str(path), "line", np.array(numbers, np.int64), spelled=True)


def _invalid(path: Path, number: int, cause: object) -> ValueError:
    return ValueError(
        f"{place(str(path), 'line', number)}: this is not valid ARFF ({cause}). "
        "Check the line against the @attribute declarations."
    )


def _tokens(line: str, pattern: re.Pattern[str] = _TOKENS) -> list[str]:
    tokens = [token for token in pattern.findall(line) if not token.startswith("%")]
    if "'" in tokens or '"' in tokens:
        raise ValueError("a quote is not closed")
    return tokens


def _unquoted(token: str) -> str:
    def character(match: re.Match[str]) -> str:
        code = match[1]
        if code[0] in "01234567":
            return chr(int(code, 8))
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)

    return _ESCAPE.sub(character, token[1:-1]) if token.startswith(("'", '"')) else token


def _header(path: Path, lines: Iterator[tuple[int, str]]) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    number = 1
    for number, line in lines:
        if line.lstrip().lower().startswith("@relation"):
            continue
        try:
            keyword, *rest = _tokens(line) or [""]
            if keyword.lower() == "@data" and attributes:
                column_names([one.name for one in attributes], place(str(path), "line", number))
                return attributes
            if keyword:
                attributes.append(_attribute(keyword, rest))
        except ValueError as error:
            raise error if str(path) in str(error) else _invalid(path, number, error) from None
    raise _invalid(path, number, "there is no @data line")


def _attribute(keyword: str, tokens: list[str]) -> _Attribute:
    if keyword.lower() != "@attribute" or len(tokens) < 2:
        raise ValueError(f"{quoted(keyword)} stands where @attribute NAME TYPE should")
    name, kind = _unquoted(tokens[0]), tokens[1].lower()
    if kind == "{" and tokens.count("}") and tokens[2] != "}":
        return _Attribute(name, False, list(map(_unquoted, tokens[2 : tokens.index("}")])))
    if kind not in (*_NUMERIC, "string", "date"):
        raise ValueError(f"{quoted(name)} is not numeric, nominal, a string or a date")
    return _Attribute(name, kind in _NUMERIC, None)


def _row(line: str, omitted: list[str | None]) -> list[str | None]:
    """The row's values, None where one is missing. A line without a row gives none."""
    width = len(omitted)
    if not _NOT_PLAIN.search(line) and len(cells := line.split(",")) == width and line:
        return [None if cell in ("?", "") else cell for cell in cells]
    tokens = _unweighted(_tokens(line))
    if tokens[:1] == ["{"]:
        return _sparse(tokens, omitted)
    if 0 < len(tokens) < width:  # Some programs write nothing for a missing value.
        tokens = _unweighted(_tokens(line, _TOKENS_AND_GAPS))
    if tokens and len(tokens) != width:
        raise ValueError(f"it has {len(tokens)} values for {width} attributes")
    return list(map(_value, tokens))


def _value(token: str) -> str | None:
    return None if token in ("?", "") else _unquoted(token)


def _unweighted(tokens: list[str]) -> list[str]:
    return tokens[:-3] if len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}") else tokens


def _sparse(tokens: list[str], omitted: list[str | None]) -> list[str | None]:
    row = omitted.copy()
    if tokens[-1] != "}" or len(tokens) % 2:
        raise ValueError("a sparse row is {index value, ...}")
    for index, token in zip(tokens[1:-1:2], tokens[2:-1:2], strict=True):
        if not (index.isdecimal() and len(index) < 9 and int(index) < len(row)):
            raise ValueError(f"{quoted(index)} is no index of an attribute")
        row[int(index)] = _value(token)
    return row


def _typed(
    text: pl.DataFrame, attributes: list[_Attribute], path: Path, numbers: list[int]
) -> pl.DataFrame:
    columns = []
    for cells, attribute in zip(text, attributes, strict=True):
        columns.append(cells.cast(pl.Float64, strict=False) if attribute.numeric else cells)
        if attribute.nominal:
            wrong, cause = ~cells.is_in(attribute.nominal), "bad nominal value"
        elif columns[-1].null_count() > cells.null_count():
            wrong, cause = columns[-1].is_null() & cells.is_not_null(), "bad number"
        else:
            continue
        for row in wrong.arg_true()[:1]:
            raise _invalid(path, numbers[row], f"{cause} {quoted(cells[row])} for {cells.name!r}")
    return pl.DataFrame(columns)
