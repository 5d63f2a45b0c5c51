"""Alter saved files, give them valid checksums, and play whatever loads, with every index checked.

    NUMBA_DISABLE_JIT=1 PYTHONPATH=tests python tests/bandit/forgery.py [FORGERIES_PER_BANDIT]

Without a number it tries every alteration. It prints how many loaded, and each kernel's fault.
"""

import json
import linecache
import logging
import lzma
import sys
import traceback
from pathlib import Path
from random import Random
from unittest import mock

import numpy as np
from bandit import stored_cases as cases

import feint
from feint.bandit import maintenance
from feint.policies import Lookup
from feint.saving import file

RULES = Lookup("sky", [{"sun": "cap"}, {"sun": "cap", "snow": "coat"}])
LABELLED = [({"sky": "snow"}, "coat"), ({"sky": "sun"}, "cap")]
BANDITS = [
    ("learned", cases.labels, [0, 1, 2, 3]),
    ("linucb", cases.drinks, cases.DRINKS),
    ("cover", cases.weather, cases.GARMENTS),
    ("policy-elimination", cases.weather, cases.GARMENTS),
    (feint.explorers.RandomizedUCB(RULES), cases.weather, cases.GARMENTS),
    (feint.explorers.Melee(labelled=LABELLED), cases.weather, cases.GARMENTS),
]


def other_arrays(array):
    for axis, length in enumerate(array.shape):
        for size in {0, max(length - 8, 0), max(length - 1, 0), length // 2, length + 8} - {length}:
            yield np.take(array, np.arange(size), axis, mode="wrap") if length else np.zeros(size)
    if array.dtype.kind == "i" and array.size:
        for value in (-9, array.max() + 1, array.max() + 9, 2**30):
            yield np.full_like(array, value)
            yield np.where(array == array.max(), value, array)
    elif array.dtype.kind == "f":
        yield from (np.full_like(array, value) for value in (0.0, -1.0, np.nan))


def other_values(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return sorted({-9, 0, value // 2, value + 1, value + 8, 200, 2**40} - {value})
    return [None, [], value[:-1]] if isinstance(value, list) else [None]


def alterations(node, arrays, path=""):
    """Each is a description, a container, a key in it and the value to put there."""
    for key, value in node.items() if isinstance(node, dict) else list(enumerate(node))[:4]:
        place = f"{path}/{key}"
        if key == "array":
            yield from ((place, arrays, value, other) for other in other_arrays(arrays[value]))
        elif not isinstance(value, float) and key != "dict":
            yield from ((f"{place}={new}"[:99], node, key, new) for new in other_values(value))
            if isinstance(value, dict | list):
                yield from alterations(value, arrays, place)


def is_kernel_fault(error):
    codes = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
    lines = (linecache.getline(code.co_filename, code.co_firstlineno) for code in codes)
    return isinstance(error, IndexError) and "@kernel" in map(str.strip, lines)


def play(data, task, refit):
    """Whether it loaded. Uncompiled, a refit is slow, so only some files get one."""
    with mock.patch.object(maintenance, "relearn", side_effect=ValueError):
        try:
            bandit = feint.Bandit.from_bytes(data)
        except ValueError as error:
            if error.__cause__ and is_kernel_fault(error.__cause__):
                raise error.__cause__ from None
            return False
    cases.play(bandit, task, 100, 2)
    if refit:
        bandit._driver.engine.replay(bandit._driver.engine.turn.history.learned()[-8:])
        bandit.forget_history()
    return True


def files():
    for explorer, task, actions in BANDITS:
        bandit = feint.Bandit(actions, explorer=explorer, seed=0, wait=30)
        random = Random(0)
        for t in range(60):  # Some rewards are held, and some decisions stay open.
            context, offer, chances = task(random, t)
            decision = bandit.decide(context, offer, time=t)
            if t < 40 or t > 55:
                bandit.learn(decision, float(random.random() < chances[decision.action]))
        yield bandit.to_bytes(), task
    for name in ("randomized-ucb-lookup", "linucb"):
        path = Path(__file__).parent / "stored" / "format-1" / f"{name}.feint.xz"
        yield lzma.decompress(path.read_bytes()), cases.weather


def main(most=None):
    logging.disable()
    np.seterr(all="ignore")
    report = {"tried": 0, "loaded": 0, "faults": []}
    for number, (data, task) in enumerate(files()):
        tree, arrays = file.unpack(data, "The model")
        every = list(alterations(tree, arrays))
        if number >= 2:  # The first two have all kinds of observation.
            every = [one for one in every if not one[0].startswith("/observations")]
        for place, container, key, value in Random(0).sample(every, min(most or 10**9, len(every))):
            before, container[key] = container[key], value
            try:
                report["loaded"] += play(file.pack(tree, arrays), task, report["tried"] % 16 == 0)
            except Exception as error:
                if is_kernel_fault(error):
                    report["faults"].append(f"{place}: {error}")
            report["tried"] += 1
            container[key] = before
    print(json.dumps(report))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
