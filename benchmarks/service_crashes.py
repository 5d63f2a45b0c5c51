"""Kill the service under load, again and again, and then check its books.

    python benchmarks/service_crashes.py [--rounds 50] [--explorer NAME] [DRILL ...]

The drills are sqlite, replicas and postgresql. Three loops get single and multi-slot calls.
Every acknowledged decision and reward must be stored once, every event learned once, and each
served model give exactly the estimates of one learned from the tables by tests/service/twin.py.
"""

import argparse
import random
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from service.drill import Drill
from service.harness import Postgres, Server

DRILLS = {
    "sqlite": "kill -9 of the one server, on SQLite",
    "replicas": "kill -9 of either of two replicas, on PostgreSQL",
    "postgresql": "crash of PostgreSQL under two replicas",
}


def run(name, rounds, explorer):
    arguments = ["--explorer", explorer] if explorer else []
    with ExitStack() as stack:
        if name == "sqlite":
            stores = [stack.enter_context(tempfile.TemporaryDirectory())]
        else:
            postgres = stack.enter_context(Postgres())
            stores = [postgres.new_database()] * 2
        servers = [stack.enter_context(Server(store, *arguments)) for store in stores]
        with Drill(*servers, explorer=explorer, pause=0.005) as drill:
            for _ in range(rounds):
                drill.carry_on(random.randrange(20, 200))
                time.sleep(random.random() / 20)
                if name == "postgresql":
                    postgres.crash()
                    postgres.start()
                else:
                    victim = random.choice(servers)
                    victim.kill()
                    victim.start()
            drill.carry_on(20)
        return len(drill.shown), len(drill.rewards), drill.check()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drills", nargs="*", default=list(DRILLS))
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--explorer")
    options = parser.parse_args()
    print("| failure | rounds | ranks acknowledged | rewards acknowledged | events learned once |")
    print("| --- " * 5 + "|")
    for name in options.drills:
        counts = " | ".join(f"{count:,}" for count in run(name, options.rounds, options.explorer))
        print(f"| {DRILLS[name]} | {options.rounds} | {counts} |", flush=True)


if __name__ == "__main__":
    main()
