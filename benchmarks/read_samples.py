"""Read every sample file, check it against its published counts, and time the readers.

python benchmarks/read_samples.py DATA [EXPECTED]

EXPECTED is a Markdown file whose tables list the samples in DATA/formats with their counts.
"""

import csv
import logging
import re
import sys
import time
from pathlib import Path

import numpy as np

from feint import read_log, read_table

TABLE_KINDS = ("multiclass", "cs")


def expectations(data, expected):
    """Each row of the reference's tables: a path, its kind, events, cost sum and IPS."""
    for line in expected.read_text().splitlines() if expected else ():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if line.startswith("| `") and cells[1] == "Kind":
            folder = data / "formats" / cells[0].strip("`")
        elif len(cells) == 5 and cells[2][:1].isdigit():
            labelled = int(re.findall(r"\d+", cells[2])[-1])
            for name in cells[0].split(", "):
                yield folder / name, cells[1], labelled, cells[3], cells[4]


def is_refused(read, path):
    try:
        read(path)
    except ValueError:
        return True
    return False


def pages_in(path):
    return len({page for batch in read_log(path) for page in batch.pages})


def labelled_pages(path):
    text = path.read_text()
    if path.suffix == ".json":
        return text.count('"_outcomes"')
    return sum(bool(re.search(r"ccb slot \d+:", event)) for event in text.split("\n\n"))


def agrees(path, kind, events, cost_sum, ips):
    if kind.startswith("CCB"):
        return is_refused(read_table, path) and pages_in(path) == labelled_pages(path)
    if kind.startswith(TABLE_KINDS):
        return is_refused(read_log, path) and len(read_table(path)) == events
    costs, chances = np.array(
        [
            (-batch.rewards[row], batch.probabilities[row] * len(batch.offer(row).actions))
            for batch in read_log(path)
            for row in range(len(batch))
        ]
    ).T
    found = (len(costs), costs.sum(), np.mean(costs / chances))
    return np.allclose(found, (events, float(cost_sum), float(ips)), rtol=0, atol=1e-6)


def has_its_shape(folder, entry):
    table = read_table(folder / f"{entry['name']}.csv.gz", label="target")
    features = [name for name in table.contexts.columns if not name.endswith(" (text)")]
    expected = tuple(int(entry[key]) for key in ("rows", "features", "classes"))
    return (len(table), len(features), len(table.actions)) == expected


def has_its_rows(path):
    names = {"action": "item_id", "reward": "click", "probability": "propensity_score"}
    log = read_log(path, **names, slot="position", actions=path.with_name("item_context.csv.gz"))
    return sum(map(len, log)) == 10_000 and all(batch.offers.features for batch in log)


def main(data, expected=None):
    logging.disable()
    index = csv.DictReader((data / "classification/index.csv").read_text().splitlines())
    others = [*data.glob("formats/arff/*"), *data.glob("formats/libsvm/*"), *data.glob("ltr/*")]
    groups = {
        "VW text and DSJSON: events, cost sum, IPS": (
            agrees(*one) for one in expectations(data, expected)
        ),
        "ARFF, LIBSVM and LETOR: read": (
            len(read_table(path)) > 0 for path in others if path.suffix != ".query"
        ),
        "Open Bandit Dataset: rows, item features": (
            has_its_rows(folder / f"{folder.name}.csv.gz") for folder in data.glob("logged/obd/*/*")
        ),
        "Labelled tables: rows, features, classes": (
            has_its_shape(data / "classification", entry) for entry in index
        ),
    }
    print("| samples and what is checked | right | CPU time |\n| --- | --- | --- |")
    for title, checks in groups.items():
        start = time.process_time()
        right = list(checks)
        print(f"| {title} | {sum(right)} of {len(right)} | {time.process_time() - start:.1f} s |")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
