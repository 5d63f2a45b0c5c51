"""Fill a data folder from the public sources. Each data set keeps its owners' terms."""

import gzip
import tempfile
from fnmatch import fnmatch
from functools import partial
from itertools import product

from . import rewards, tables
from .downloads import Downloads


def _copy(source, path, downloads):
    return downloads.file(source, path).getvalue()


def recipes():
    """By a file's place in the folder, what makes its frame or its bytes."""
    found = {
        f"classification/{entry.name}.csv.gz": partial(tables.table, entry)
        for entry in tables.CATALOGUE.itertuples()
    }
    found |= {f"rewards/{name}.csv.gz": make for name, make in rewards.FILES.items()}
    for policy, campaign in product(("random", "bts"), ("all", "men", "women")):
        for name in (campaign, "item_context"):
            path = f"obd/{policy}/{campaign}/{name}.csv"
            found[f"logged/{path}.gz"] = partial(_copy, "st-tech/zr-obp", f"obp/dataset/{path}")
    for part in ("train", "test"):
        path = f"rankeval/test/data/msn1.fold1.{part}.5k.txt"
        found[f"ltr/mslr-fold1-{part}-5k.txt.gz"] = partial(_copy, "hpclab/rankeval", path)
    return found


def fetch(data, pattern="*", mirror=None):
    """Files that are there already are left alone. Returns the names of those that failed."""
    failures = []
    with tempfile.TemporaryDirectory() as scratch:
        downloads = Downloads(scratch, mirror)
        for name, make in recipes().items():
            if (path := data / name).exists() or not fnmatch(name, pattern):
                continue
            try:
                made = make(downloads)
            except Exception as error:  # One source that has moved must not stop the others.
                print(f"{name} failed: {type(error).__name__}: {error}")
                failures.append(name)
                continue
            contents = made if isinstance(made, bytes) else made.to_csv(index=False).encode()
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(".part")
            draft.write_bytes(gzip.compress(contents, 6, mtime=0))
            draft.replace(path)
            print(name)
    if (folder := data / "classification").is_dir():
        tables.index(folder).to_csv(folder / "index.csv", index=False)
    return failures
