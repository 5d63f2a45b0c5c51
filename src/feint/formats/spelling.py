"""Numbers as people and spreadsheets write them."""

import polars as pl

MISSING = [
    *("", "?", "-", "--", ".", "na", "n/a", "<na>", "nan", "null", "none", "nil", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
]

# One mark and three digits after it: a thousand and more, or a fraction.
_AMBIGUOUS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_COMMA = r"^[-+]?(\d*|\d{1,3}([.\s'’]\d{3})+),\d+([eE][-+]?\d+)?$"
_DECIMAL_POINT = r"^[-+]?(\d*|\d{1,3}([,\s'’]\d{3})+)\.\d+([eE][-+]?\d+)?$"
_NUMBER_LIKE = r"^[^a-zA-Z]*([eEiI]|$)"  # No letter comes first but an exponent's, or infinity's.
_SAMPLE_CELLS = 100_000


def is_missing(cells: pl.Series) -> pl.Series:
    return cells.str.strip_chars().str.to_lowercase().is_in(MISSING).fill_null(True)


def end_to_end(columns: pl.DataFrame) -> pl.Series:
    """All the cells, column after column, so that a wide table costs one call."""
    return pl.concat(columns.get_columns(), rechunk=True)


class Spelling:
    """One source's way with numbers.

    Most cells speak for themselves. `1,234` and `1.234` do not, and follow the decimal mark
    that the other cells show; failing that, the one that is `usual` beside the separator.
    """

    def __init__(self, mark: str | None = None, usual: str | None = None) -> None:
        self.mark = mark
        self._usual = usual

    def observe(self, text: pl.DataFrame) -> None:
        """Learn the decimal mark from these text columns, unless it is known."""
        if self.mark is not None or not text.width:
            return
        cells = end_to_end(text.head(max(20, _SAMPLE_CELLS // text.width)))
        has_comma = cells.str.contains(",", literal=True)
        cells = cells.filter(has_comma | cells.str.contains(".", literal=True))
        if len(cells):
            # With no comma anywhere, the first cell that shows a decimal point settles it.
            self.mark = (None if has_comma.any() else _mark_in(cells.head(50))) or _mark_in(cells)

    def numbers(self, cells: pl.Series) -> pl.Series:
        """Text to numbers; null for a cell that is missing or is no number."""
        if self.mark == ",":
            plain = pl.select(
                pl.when(~cells.str.contains(".", literal=True)).then(
                    cells.str.replace(",", ".", literal=True)
                )
            ).to_series()
        else:
            plain = cells
        values = plain.cast(pl.Float64, strict=False)
        if values.null_count() > cells.null_count():
            odd = (values.is_null() & cells.str.contains(_NUMBER_LIKE)).arg_true()
            values = values.scatter(odd, self._formatted(cells[odd])) if len(odd) else values
        return values.fill_nan(None).alias(cells.name)

    def first_undecidable(self, cells: pl.Series) -> int | None:
        """The first cell like `1,234`, if nothing says what its comma means."""
        if self.mark or self._usual or not cells.str.contains(",", literal=True).any():
            return None
        bare = _bare(cells)
        rows = (bare.str.contains(_AMBIGUOUS) & bare.str.contains(",")).arg_true()
        return rows[0] if len(rows) else None

    def _formatted(self, cells: pl.Series) -> pl.Series:
        text = pl.col("text")
        ambiguous = text.str.contains(_AMBIGUOUS)
        comma_is_decimal = (self.mark or self._usual) == ","
        groups = r"[.\s'’]" if self.mark == "," else r"[,\s'’]"
        digits = (
            pl.when(text.str.contains(_DECIMAL_COMMA) & (~ambiguous | comma_is_decimal))
            .then(text.str.replace_all(r"[.\s'’]", "").str.replace(",", "."))
            .when(text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({groups}\d{{3}})+$"))
            .then(text.str.replace_all(groups, ""))
            .when(text.str.contains(_DECIMAL_POINT))
            .then(text.str.replace_all(r"[,\s'’]", ""))
            .otherwise(text)
        )
        values = _bare(cells).to_frame("text").select(digits.cast(pl.Float64, strict=False))
        percent = cells.str.strip_chars().str.ends_with("%")
        return values.to_series() / (1 + 99 * percent.cast(pl.Float64))


def _mark_in(cells: pl.Series) -> str | None:
    cells = _bare(cells)
    telling = cells.filter(~cells.str.contains(_AMBIGUOUS))
    commas = int(telling.str.contains(_DECIMAL_COMMA).sum())
    points = int(telling.str.contains(_DECIMAL_POINT).sum())
    return "," if commas > points else "." if points else None


def _bare(cells: pl.Series) -> pl.Series:
    """Without padding, a currency or a percent sign, and with a plain minus."""
    return (
        cells.str.replace("−", "-", literal=True)
        .str.replace_all(r"^\s+|\s*[$€£¥]\s*|\s*%?\s*$", "")
        .str.replace(r"^\(([\d.,\s]+)\)$", "-${1}")
    )
