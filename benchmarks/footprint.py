"""Measure start-up, memory over a million users, and how quickly each limit is refused.

    python benchmarks/footprint.py --explorer linucb

Times are seconds of CPU, so that other work on the machine does not count.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import reduce

import numpy as np
import psutil

import feint


def process_seconds(*arguments: str, **variables: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command, environment = [sys.executable, *arguments], os.environ | variables
    subprocess.run(command, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start_up(explorer: str) -> None:
    decide = (
        f"import feint; b = feint.Bandit([0, 1], explorer={explorer!r}); d = b.decide({{'x': 1}})"
    )
    with tempfile.TemporaryDirectory() as cache:
        # As after an install with pip, modules are read from their bytecode, the compiler's too.
        settings = {
            "FEINT_CACHE": cache,
            "PYTHONPYCACHEPREFIX": cache,
            "PYTHONDONTWRITEBYTECODE": "",
        }
        rehearsal = "import feint; feint.Bandit([0, 1], explorer='uniform').decide()"
        process_seconds("-c", rehearsal, **settings | {"FEINT_CACHE": f"{cache}/other"})
        cold = process_seconds("-c", f"{decide}; b.learn(d, 1)", **settings)
        warm = min(process_seconds("-c", decide, **settings) for _ in range(3))
        helping = min(process_seconds("-m", "feint", "--help", **settings) for _ in range(3))
    print(f"| first decide and learn ever, with compiling | {cold:.1f} s |")
    print(f"| import and first decision, once compiled | {warm:.2f} s |")
    print(f"| `feint --help` | {helping:.2f} s |")


def memory(explorer: str) -> None:
    bandit, sizes = feint.Bandit(["a", "b", "c"], explorer=explorer, seed=0), []
    for t in range(1, 1_000_001):
        decision = bandit.decide({"user": f"user-{t}", "visits": t % 11, "plan": "pq"[t % 2]})
        bandit.learn(decision, decision.action == "ab"[t % 2])
        if t in (100_000, 1_000_000):
            sizes.append(f"{psutil.Process().memory_info().rss / 1e6:.1f} MB")
    print(
        f"| resident after 100,000 and 1,000,000 rounds, each with a new id | {', '.join(sizes)} |"
    )


def long_logs(_: str) -> None:
    """A child's peak counts from its parent's, so the command is started by a small process."""
    import polars as pl  # Only now, or it would count in `memory`.

    starter = (
        "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=sys.stderr);"
        "_, status, usage = os.wait4(child.pid, 0); print(usage.ru_maxrss); sys.exit(status != 0)"
    )
    random, peaks = np.random.default_rng(0), []
    rows = pl.DataFrame(random.normal(size=(100_000, 10)).round(4)).with_columns(
        action=random.integers(2, size=100_000), reward=random.integers(2, size=100_000)
    )
    with tempfile.TemporaryDirectory() as folder:
        log, model = f"{folder}/log.csv", f"{folder}/model"
        fit = [sys.executable, "-m", "feint", "fit", log, "--out", model, "--explorer", "greedy"]
        for copies in (1, 10, 100):  # The first is there to compile.
            pl.concat([rows] * copies).write_csv(log)
            peak = int(
                subprocess.check_output(
                    [sys.executable, "-c", starter, *fit], stderr=subprocess.DEVNULL
                )
            )
            peaks.append(f"{peak * 1024 / 1e6:.0f} MB")
    what = "peak of `feint fit` with `greedy`, on 1 and 10 million rows of CSV"
    print(f"| {what} | {', '.join(peaks[1:])} |")


def refusals(explorer: str) -> None:
    bandit = feint.Bandit(["a", "b"], explorer=explorer)
    bandit.decide()
    wide, deep = np.zeros(10**8), reduce(lambda inner, _: {"a": inner}, range(10**4), {})
    shared = reduce(lambda inner, _: [inner] * 10, range(12), [0])
    attempts: dict[str, Callable[[], object]] = {
        "10⁸ features": lambda: bandit.decide(wide),
        "10¹² features in shared lists": lambda: bandit.decide(shared),
        "10,000 levels": lambda: bandit.decide(deep),
        "10¹² actions": lambda: bandit.decide({}, range(10**12)),
    }
    cap = psutil.Process().memory_info().vms + 100 * 10**6
    resource.setrlimit(resource.RLIMIT_AS, (cap, resource.getrlimit(resource.RLIMIT_AS)[1]))
    for name, attempt in attempts.items():
        start = time.process_time()
        try:
            attempt()
        except ValueError:
            print(
                f"| refusing {name}, with 100 MB to spare | {time.process_time() - start:.3f} s |"
            )
        else:
            sys.exit(f"{name} were not refused.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--explorer", default=feint.explorers.DEFAULT)
    explorer = parser.parse_args().explorer
    print(f"| what, with {explorer} | measured |\n| --- | --- |")
    for measure in (start_up, memory, long_logs, refusals):
        measure(explorer)


if __name__ == "__main__":
    main()
