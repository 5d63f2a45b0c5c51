"""The small kernels against published values and NumPy."""

from numbers import Integral

import numpy as np
import pytest
from scipy import stats

from feint.compiled import grown, simd
from feint.compiled.bits import RandomStream, mix
from feint.compiled.bounds import at_most


def test_mix_is_the_finaliser_of_splitmix64():
    step = 0x9E3779B97F4A7C15
    assert [mix(step * i) % 2**64 for i in (1, 2)] == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_compiled_draws_are_the_python_ones_and_are_uniform():
    stream = RandomStream(5)
    draws = np.array([stream.uniform() for _ in range(4000)])
    assert draws[:9].tolist() == [mix(mix(i) ^ stream.key) % 2**53 / 2**53 for i in range(1, 10)]
    assert stats.kstest(draws, "uniform").pvalue > 0.01
    assert abs(np.corrcoef(draws[1:], draws[:-1])[0, 1]) < 0.05


def test_choose_inverts_the_cumulative_sum():
    chances, stream, twin = np.array([0, 0.2, 0, 0.5, 0.3, 0]), RandomStream(0), RandomStream(0)
    for _ in range(300):
        assert stream.choose(chances, 6) == np.searchsorted(chances.cumsum(), twin.uniform())


@pytest.mark.parametrize("size", [0, 1, 8, 13, 40])
def test_simd_agrees_with_numpy(size):
    left, right = np.random.default_rng(size).normal(size=(2, 48))
    used = np.arange(48) < -(-size // 8) * 8
    assert simd.dot(left, right, size) == pytest.approx(left[used] @ right[used])
    expected = left + 0.5 * right * used
    simd.add_scaled(left, right, 0.5, size)
    assert left == pytest.approx(expected)
    simd.clear(left, size)
    assert left == pytest.approx(expected * ~used)


def test_grown_keeps_the_corner_and_fills_the_rest():
    assert grown(np.array([[1, 2], [3, 4]]), 3, 1, fill=7).tolist() == [[1], [3], [7]]


def test_one_kernel_is_called_on_each_type_that_it_is_given():
    for value in (3, 2.5, np.int64(3), np.float64(2.5), np.float32(2.5), 3):
        assert at_most(value, type(value)(7)) == value
        assert isinstance(at_most(value, type(value)(7)), Integral) == isinstance(value, Integral)
