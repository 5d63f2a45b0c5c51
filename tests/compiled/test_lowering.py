"""Indexing and loops, which feint lowers itself, against the same functions run by Python."""

from itertools import product

import numpy as np
import pytest

from feint.compiled import kernel


@kernel
def _visits(start, stop, step):
    digest, last = 0, -99
    for last in range(start, stop, step):
        digest = 31 * digest + last + 1
    return digest, last


@kernel
def _shuffle(cube, i, j, k):
    plane = cube[i]
    plane[j, k] = cube[i, j][k - 1] + cube[0, -1, k]
    return cube[i, j, k], plane.size, plane[j][1:].size, plane.strides[0]


def test_ranges_visit_what_pythons_do():
    for bounds in product(range(-4, 5), range(-4, 5), (-3, -1, 1, 2, 8)):
        assert _visits(*bounds) == _visits.__wrapped__(*bounds), bounds


@pytest.mark.parametrize(("dtype", "order"), [("f8", "C"), ("i4", "C"), ("f8", "F")])
def test_indices_count_from_either_end(dtype, order):
    compiled = np.arange(24, dtype=dtype).reshape(2, 3, 4).copy(order)
    plain = compiled.copy(order)
    for place in product(range(-2, 2), range(-3, 3), range(-3, 4)):
        assert _shuffle(compiled, *place) == _shuffle.__wrapped__(plain, *place), place
    assert (compiled == plain).all()
