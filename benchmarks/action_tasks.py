"""Tasks whose actions have features, for `actions.py`. Each yields its rounds from a seed."""

import gzip
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Round(NamedTuple):
    context: Any
    actions: dict[Any, Any]
    means: Any  # Each action's expected reward, in the order of `actions`.
    rewards: Any


def _unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _clicks(random: Any, context: Any, actions: dict[Any, Any], means: Any) -> Round:
    return Round(context, dict(actions), means, (random.random(len(means)) < means) * 1.0)


def embeddings(seed: int, rounds: int, kind: str = "topics", size: int = 384) -> Iterator[Round]:
    """200 live articles, of which one is replaced every other round. Clicks follow the cosine.

    `topics` mixes 24 topics with a common direction and noise, as text embeddings do. `rotated` is
    the same with the readers in a space of their own, so that the match must be learned whole.
    `isotropic` has no structure at all.
    """
    random = np.random.default_rng(seed)
    topics, common = _unit(random.normal(size=(24, size))), _unit(random.normal(size=size))
    turn = np.linalg.qr(random.normal(size=(size, size))).Q if kind == "rotated" else np.eye(size)

    def draw() -> Any:
        noise = _unit(random.normal(size=size))
        if kind == "isotropic":
            return noise
        return _unit(_unit(random.dirichlet(np.full(24, 0.1)) @ topics) + 0.5 * (common + noise))

    slope, middle = (20.0, 0.12) if kind == "isotropic" else (6.0, 0.75)
    live = {name: draw() for name in range(200)}
    for t in range(rounds):
        if t % 2:
            del live[next(iter(live))]
            live[200 + t] = draw()
        reader = draw()
        means = 1 / (1 + np.exp(slope * (middle - np.array(list(live.values())) @ reader)))
        yield _clicks(random, turn @ reader, live, means)


def categories(seed: int, rounds: int) -> Iterator[Round]:
    """20 live offers, of which one is replaced every 25 rounds. Clicks follow a table of segment
    by topic, a smaller one of device by layout, the price band, and each offer's own appeal."""
    random = np.random.default_rng(seed)
    ours, theirs = {"segment": 6, "device": 3, "daypart": 4}, {"topic": 6, "layout": 3, "band": 3}
    tastes, fits = random.normal(size=(6, 6)), 0.5 * random.normal(size=(3, 3))
    bands = 0.3 * random.normal(size=3)

    def draw(fields: dict[str, int]) -> tuple[Any, dict[str, str]]:
        levels = random.integers(list(fields.values()))
        return levels, {name: f"{name}{at}" for name, at in zip(fields, levels, strict=True)}

    live = {name: (*draw(theirs), random.normal(0, 0.25)) for name in range(20)}
    for t in range(rounds):
        if t % 25 == 24:
            del live[next(iter(live))]
            live[20 + t] = (*draw(theirs), random.normal(0, 0.25))
        (segment, device, _), context = draw(ours)
        levels, features, appeal = zip(*live.values(), strict=True)
        topic, layout, band = np.transpose(levels)
        odds = tastes[segment, topic] + fits[device, layout] + bands[band] + appeal - 1.5
        offered = dict(zip(live, features, strict=True))
        yield _clicks(random, context, offered, 1 / (1 + np.exp(-odds)))


def read_queries(paths: list[Path]) -> list[Round]:
    """A round for each query of LETOR files. A document pays its grade over the highest."""
    documents: dict[str, list[tuple[float, dict[str, float]]]] = {}
    for path in paths:
        for line in gzip.decompress(path.read_bytes()).decode().splitlines():
            grade, query, *cells = line.partition("#")[0].split()
            features = {name: float(value) for name, value in (cell.split(":") for cell in cells)}
            documents.setdefault(f"{path.name}{query}", []).append((float(grade), features))
    highest = max(grade for rows in documents.values() for grade, _ in rows)
    rounds = []
    for number, rows in enumerate(documents.values()):
        grades = np.array([grade for grade, _ in rows]) / highest
        actions = {f"{number}/{at}": features for at, (_, features) in enumerate(rows)}
        rounds.append(Round({}, actions, grades, grades))
    return rounds


def shuffled(seed: int, queries: list[Round]) -> Iterator[Round]:
    """One pass. Documents are shuffled too, since some files list the best first."""
    random = np.random.default_rng(seed)
    for at in random.permutation(len(queries)):
        context, actions, grades, _ = queries[at]
        order, items = random.permutation(len(actions)), list(actions.items())
        yield Round(context, dict(items[i] for i in order), grades[order], grades[order])
