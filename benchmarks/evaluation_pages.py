"""How often `feint.evaluate`'s intervals hold the true value of a whole page, or of a price.

Usage: python benchmarks/evaluation_pages.py [RUNS]

A page has three slots. An appealing item draws attention from those below it, users return, and
some click far more than others. Truths are from 100,000 simulated pages, or from a formula.
"""

import sys
from itertools import product

import numpy as np
import polars as pl

import feint
from feint.formats import Batch, Log, Offer

PAGES, SLOTS, USERS, PRICE_ROWS = 1000, 3, 2000, 5000
POSITION_BIAS = np.array([1.0, 0.6, 0.4])


def drawn_pages(rng, tastes):
    """Draw without replacement, in proportion to each row's `tastes`."""
    with np.errstate(divide="ignore"):
        pages = np.argsort(rng.gumbel(size=tastes.shape) + np.log(tastes))[:, : -SLOTS - 1 : -1]
    own = np.take_along_axis(tastes, pages, axis=1)
    return pages, own / (tastes.sum(axis=1, keepdims=True) - own.cumsum(axis=1) + own)


def click_rates(appeal):
    return POSITION_BIAS * appeal * np.cumprod(1 - appeal, axis=1) / (1 - appeal)


def page_case(items, offered, rate, sharpness, runs):
    """Each page offers a run of `offered` items, which moves through the catalogue."""
    rng = np.random.default_rng(0)
    appeal = np.minimum(rate * rng.lognormal(-0.3, 0.8, items), 0.5)
    guess = (appeal * rng.lognormal(0, 0.5, items)) ** sharpness
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(items), offered)[::10]
    offers = [Offer(window.tolist()) for window in windows]

    def play(taste, count):
        which = np.arange(count) * len(windows) // count
        places, chances = drawn_pages(rng, taste[windows[which]])
        return which, np.take_along_axis(windows[which], places, axis=1), chances

    def truth(taste):
        return click_rates(appeal[play(taste, 100 * PAGES)[1]]).sum(axis=1).mean()

    def softer(_, offer):
        own = appeal[list(offer)]
        return dict(zip(offer, (own / own.sum()).tolist(), strict=True))

    ranking = np.argsort(-appeal)
    best = np.mean(
        [
            click_rates(-np.sort(-appeal[w])[None, :SLOTS]).sum()
            for w in windows[play(guess, PAGES)[0]]
        ]
    )
    place = dict(zip(ranking.tolist(), range(items), strict=True))
    policies = {
        "uniform": ("uniform", truth(np.ones(items))),
        "by appeal": (softer, truth(appeal)),
        "best page": (lambda _, offer: min(offer, key=place.get), best),
    }
    found = {name: [] for name in policies}
    for _ in range(runs):
        which, pages, chances = play(guess, PAGES)
        eagerness = rng.uniform(0, 2, USERS)[rng.integers(USERS, size=(PAGES, 1))]
        clicks = rng.random(pages.shape) < eagerness * click_rates(appeal[pages])
        left = [
            Offer([item for item in offers[at].actions if item not in page[:slot]])
            for at, page in zip(which.tolist(), pages.tolist(), strict=True)
            for slot in range(SLOTS)
        ]
        columns = pages.ravel(), 1.0 * clicks.ravel(), chances.ravel().clip(max=1), left
        slots = np.tile(np.arange(SLOTS), PAGES)
        log = Log([Batch(pl.DataFrame(height=len(slots)), range(items), *columns, slots=slots)])
        for name, (policy, true) in policies.items():
            result = feint.evaluate(log, policy, full_support=True)
            found[name].append(
                (result.low <= true <= result.high, (result.high - result.low) / true)
            )
    return {name: np.mean(each, axis=0) for name, each in found.items()}


SHAPES = {
    "smooth": lambda price: 0.6 * price * (1 - price),
    "kink": lambda price: 0.5 - 0.7 * np.abs(price - 0.4),
    "rising": lambda price: 0.05 + 0.5 * price,
}


def price_case(shape, price, runs):
    """The estimate is for a window about `price`. Coverage is of that, and of `price` itself."""
    rng, found, reach = np.random.default_rng(0), [], 0.5 * PRICE_ROWS ** (-1 / 3)
    reach = np.clip(1 - price, reach / 2, reach)
    truths = shape(np.linspace(price - reach, min(price + reach, 1), 1001)).mean(), shape(price)
    for _ in range(runs):
        explores = rng.random(PRICE_ROWS) < 0.5
        prices = np.where(explores, rng.random(PRICE_ROWS), rng.uniform(0.5, 0.7, PRICE_ROWS))
        densities = 0.5 + 2.5 * ((prices >= 0.5) & (prices <= 0.7))
        columns = np.arange(PRICE_ROWS), 1.0 * (rng.random(PRICE_ROWS) < shape(prices)), densities
        batch = Batch(
            pl.DataFrame(height=PRICE_ROWS), prices.tolist(), *columns, interval=(0.0, 1.0)
        )
        result = feint.evaluate(Log([batch]), price, full_support=True)
        covered = (result.low <= truth <= result.high for truth in truths)
        found.append((*covered, result.high - result.low))
    return np.mean(found, axis=0)


def main(runs=200):
    print("Coverage, and the mean width over the true value.\n")
    print(
        "| items | offered | clicks | logger | uniform | by appeal | best page |\n"
        + "| --- " * 7
        + "|"
    )
    for items, offered, rate, sharpness in ((5, 5, 0.2, 0), (5, 5, 0.02, 1), (300, 10, 0.1, 2)):
        found = page_case(items, offered, rate, sharpness, runs).values()
        cells = " | ".join(f"{covers:.1%}, {width:.2f}" for covers, width in found)
        logger = "skewed" if sharpness else "uniform"
        print(f"| {items} | {offered} | {rate:.0%} | {logger} | {cells} |", flush=True)
    print(
        "\n| reward | action | covers its window | covers the point | width |\n"
        + "| --- " * 5
        + "|"
    )
    for (name, shape), price in product(SHAPES.items(), (0.4, 1.0)):
        window, point, width = price_case(shape, price, 5 * runs // 2)
        print(f"| {name} | {price} | {window:.1%} | {point:.1%} | {width:.3f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
