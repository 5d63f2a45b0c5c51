"""How long requests take, as histograms that a worker fills and its parent adds up."""

from bisect import bisect_left

BUCKETS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0, 5.0, float("inf"))  # seconds

# By operation and status: the count in each bucket, and last the sum of the seconds.
Timings = dict[tuple[str, int], list[float]]


def record(timings: Timings, operation: str, status: int, seconds: float) -> None:
    if (counts := timings.get((operation, status))) is None:
        counts = timings[operation, status] = [0.0] * (len(BUCKETS) + 1)
    counts[bisect_left(BUCKETS, seconds)] += 1
    counts[-1] += seconds


def total(parts: list[Timings]) -> Timings:
    return {
        key: [sum(column) for column in zip(*(p[key] for p in parts if key in p), strict=True)]
        for key in sorted(set().union(*parts))
    }
