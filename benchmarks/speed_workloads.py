"""The generated inputs of `speed.py`, and the form that each library takes them in."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

Player = Callable[[], float]
"""Does some of a job, and returns the seconds that one unit of it took."""
Random = np.random.Generator
Maker = Callable[[Random, int, int], dict[str, Any]]


def numbers(width: int) -> Maker:
    """Each maker draws a context that hints at the round's label."""
    names = [f"x{i}" for i in range(width)]
    return lambda random, label, t: dict(zip(names, _vector(random, label, width), strict=True))


def _vector(random: Random, label: int, width: int) -> list[float]:
    values = random.normal(size=width)
    values[label % width] += 2
    return values.round(4).tolist()


def categories(random: Random, label: int, t: int) -> dict[str, Any]:
    levels = random.integers([2, 3, 5, 7, 12, 24, 50, 200, 1000])
    return {"hint": f"v{label}"} | {f"c{i}": f"v{level}" for i, level in enumerate(levels)}


def mixed(random: Random, label: int, t: int) -> dict[str, Any]:
    """Numbers with gaps, categories, and an id that never comes again."""
    values = {f"x{i}": None if x < -1.3 else x for i, x in enumerate(_vector(random, label, 10))}
    return values | categories(random, label, t) | {"user": f"user-{t}"}


def nested(random: Random, label: int, t: int) -> dict[str, Any]:
    a, b, c, d, *history = _vector(random, label, 12)
    place = {"country": f"c{random.integers(40)}", "latitude": a, "longitude": b}
    tags = [f"t{tag}" for tag in random.choice(50, 3, replace=False)]
    return {
        "user": {"age": c, "place": place, "interests": tags, "history": history},
        "device": {"kind": f"k{random.integers(3)}", "battery": d},
        "hour": t % 24,
    }


def sparse(random: Random, label: int, t: int) -> dict[str, Any]:
    """About 30 words of 5,000, with their weights."""
    words = (5000 * random.random(30) ** 2).astype(int)
    return {f"w{word}": round(random.random(), 3) for word in (label, *words)}


def embedding(random: Random, label: int, t: int) -> dict[str, Any]:
    return {"text": np.array(_vector(random, label, 384), np.float32), "hour": t % 24}


def _leaves(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{name}.{key}" if name else key)
    elif isinstance(value, list | np.ndarray):
        for i, item in enumerate(value):
            yield (f"{name}={item}", 1.0) if isinstance(item, str) else (f"{name}.{i}", float(item))
    elif value is not None:
        yield name, value


@dataclass
class Workload:
    make: Maker
    actions: int
    rounds: int = 20_000
    tabular: bool = True

    @cached_property
    def labels(self) -> list[int]:
        return np.random.default_rng(0).integers(self.actions, size=self.rounds).tolist()

    @cached_property
    def contexts(self) -> list[dict[str, Any]]:
        random = np.random.default_rng(1)
        return [self.make(random, label, t) for t, label in enumerate(self.labels)]

    @cached_property
    def flat(self) -> list[dict[str, Any]]:
        """For peers that take no nesting. Like the next two, it is made before the clock starts."""
        return [dict(_leaves(context)) for context in self.contexts]

    @cached_property
    def lines(self) -> list[str]:
        def feature(name: str, value: Any) -> str:
            return f"{name}={value}" if isinstance(value, str) else f"{name}:{value:.5g}"

        return [" ".join(["|", *map(feature, row, row.values())]) for row in self.flat]

    @cached_property
    def matrix(self) -> Any:
        """The contexts as an array, or None unless they are up to 256 numbers."""
        first = self.flat[0]
        numeric = self.tabular and not any(isinstance(value, str) for value in first.values())
        fits = numeric and len(first) <= 256
        return np.array([list(row.values()) for row in self.flat]) if fits else None

    @cached_property
    def frame(self) -> Any:
        import polars as pl

        return pl.DataFrame(self.contexts, infer_schema_length=None)


WORKLOADS = {
    "10x2": Workload(numbers(10), 2),
    "32x10": Workload(numbers(32), 10),
    "136x26": Workload(numbers(136), 26, 10_000),
    "categories": Workload(categories, 5),
    "mixed": Workload(mixed, 5),
    "nested": Workload(nested, 5, tabular=False),
    "sparse": Workload(sparse, 5, tabular=False),
    "wide": Workload(numbers(2000), 5, 1000),
    "embedding": Workload(embedding, 5, 3000, tabular=False),
    "32x100": Workload(numbers(32), 100, 10_000),
    "32x1000": Workload(numbers(32), 1000, 10_000),
}


@dataclass(frozen=True)
class Case:
    """One row of a table. `rows` is the size of a batch or a stream, if it is not the usual."""

    job: str
    input: str
    explorer: str = "epsilon-greedy"
    rows: int = 0
    variant: str = ""

    @property
    def load(self) -> Workload:
        return WORKLOADS[self.input]

    @property
    def label(self) -> str:
        return ", ".join(
            filter(None, (self.variant, self.input, self.rows and f"{self.rows:,} rows"))
        )


def timed(work: Callable[[], object], units: int = 1, clock: Any = time.process_time) -> Player:
    def player() -> float:
        start = clock()
        work()
        return (clock() - start) / units

    return player
