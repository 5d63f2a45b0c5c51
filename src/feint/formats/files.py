"""Open a file, compressed or not, and read its lines."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import jiter

HEAD_BYTES = 1 << 17


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as raw:
        return raw.read(8)


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """The file's text, unpacked if it is gzip, with every kind of line ending as a newline."""
    opener = gzip.open if first_bytes(path).startswith(b"\x1f\x8b") else open
    with opener(path, "rt", encoding="utf-8-sig") as text:
        try:
            yield text
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{path} is a damaged or unfinished gzip file ({error}). Copy or write it again."
            ) from None
        except UnicodeDecodeError as error:
            raise ValueError(
                f"{path} is not UTF-8 text: it holds the byte {error.object[error.start]:#04x}. "
                'Save it as UTF-8 (in Excel, "CSV UTF-8").'
            ) from None


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    with open_text(path) as text:
        yield from enumerate(text, 1)


def text_blocks(path: Path, size: int) -> Iterator[str]:
    """The text in runs of whole lines, each ending in a newline."""
    with open_text(path) as text:
        while block := text.read(size) + text.readline():
            yield block if block.endswith("\n") else block + "\n"


def head_lines(path: Path) -> list[str]:
    """The first lines, whole: enough to tell the format and to find a header."""
    lines, size = [], 0
    for _, line in numbered_lines(path):
        lines.append(line)
        size += len(line)
        if size > HEAD_BYTES and len(lines) > 20:
            break
    return lines


def from_json(text: str) -> Any:
    """NaN, which Python's own writer puts for a missing number, is taken too."""
    return jiter.from_json(text.encode(), allow_inf_nan=True)
