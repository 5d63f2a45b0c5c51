"""Matplotlib figures as inline SVG, in the pages' style. Users' labels stay plain text."""

import io
import threading
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]

_STYLE: Any = {
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 10,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "feint",
    "text.parse_math": False,
    "text.usetex": False,
}
_NO_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_drawing = threading.Lock()  # Matplotlib's settings are global.


def inline_svg(draw: Callable[[Axes], object], width: float = 8, height: float = 3.2) -> Markup:
    """Call `draw` on fresh axes, sized in inches, and return an `<svg>` element for a page.

    Dollar signs are not read as mathematics, so a log axis needs a plain tick formatter.
    Pass labels to `legend` explicitly: by itself it drops those that start with an underscore.
    """
    document = figure_bytes(draw, "svg", width, height).decode()
    return Markup(document[document.index("<svg") :])


def figure_bytes(draw: Callable[[Axes], object], kind: str, width: float, height: float) -> bytes:
    """The same as the contents of a file, of a `kind` such as `png`, `svg` or `pdf`."""
    file = io.BytesIO()
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text, with its own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.subplots())
        figure.savefig(file, format=kind, dpi=150, metadata=_NO_METADATA if kind == "svg" else None)
    return file.getvalue()
