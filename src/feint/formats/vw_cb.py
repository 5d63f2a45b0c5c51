"""A cb log in Vowpal Wabbit's text, a block of lines at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from feint.features import read_block
from feint.formats.batch import Batch, Offer
from feint.formats.entries import Entries
from feint.formats.files import text_blocks
from feint.formats.joining import joined
from feint.formats.messages import Notes, Skipped
from feint.formats.offers import MOST_ACTIONS
from feint.formats.sheet import whole_number
from feint.formats.vw import cb_event
from feint.formats.vw_lines import UNLABELLED, each_labelled
from feint.formats.vw_scanner import TAGGED, UNUSUAL, VwScanner
from feint.formats.vw_text import split_line

BLOCK_CHARACTERS = 1 << 21


def highest_action(path: Path) -> int:
    """A cb log has the actions 1 to K. It does not give K, so that is the highest in any label."""
    scanner, words = VwScanner(), set[str]()
    for block in text_blocks(path, BLOCK_CHARACTERS):
        scanner.scan(block, labels_only=True)
        words.add(str(scanner.actions[scanner.kinds != UNUSUAL].max(initial=0)))
        others = np.flatnonzero(scanner.kinds == UNUSUAL).tolist()
        for head in {"".join(scanner.line(at).partition("|")[:2]) for at in others}:
            words.update(entry.partition(":")[0] for entry in split_line(0, head).label)
    found = [n for n in map(whole_number, words) if isinstance(n, int) and n <= MOST_ACTIONS]
    return max(found, default=0)


def cb_batches(path: Path, offer: Offer, notes: Notes) -> Iterator[Batch]:
    """`offer` is for the lines that list none."""
    scanner, skipped, first = VwScanner(), Skipped(UNLABELLED), 1
    for block in text_blocks(path, BLOCK_CHARACTERS):
        lines = block.split("\n")[:-1]
        scanner.scan(block)
        others = np.flatnonzero(scanner.kinds == UNUSUAL).tolist()
        singles = ([split_line(first + at, lines[at])] for at in others if lines[at].strip())
        events = [
            event._replace(offer=event.offer or offer)
            for event in each_labelled(path, singles, cb_event, skipped)
        ]
        parts = [_scanned(scanner, lines, first, offer, path)] if len(others) < len(lines) else []
        if events:
            slow = Batch.of(events, str(path), "line")
            read = read_block(slow.contexts, lambda row: f"{slow.where(row)}: ")  # noqa: B023
            parts.append(replace(slow, entries=Entries.of(read.keys, read.values, read.starts)))
        if parts:
            batch = joined(parts)
            yield batch.take(np.argsort(batch.lines)) if len(parts) > 1 else batch  # type: ignore[arg-type]
        first += len(lines)
    skipped.report(notes)


def _scanned(scanner: VwScanner, lines: list[str], first: int, offer: Offer, path: Path) -> Batch:
    rows = np.flatnonzero(scanner.kinds)
    lines = lines if len(rows) == len(lines) else [lines[at] for at in rows.tolist()]
    actions, chosen = np.unique(scanner.actions[rows], return_inverse=True)
    starts = scanner.starts[: len(rows) + 1]
    tagged = (scanner.kinds == TAGGED).any()
    return Batch(
        lines,
        actions.tolist(),
        chosen,
        0.0 - scanner.costs[rows],
        scanner.chances[rows],
        offer,
        ids=[split_line(0, line).tag for line in lines] if tagged else None,
        source=str(path),
        unit="line",
        lines=rows + first,
        entries=Entries.of(scanner.keys[: starts[-1]], scanner.values[: starts[-1]], starts),
    )
