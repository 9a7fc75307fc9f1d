"""Seeded random numbers."""

import math

import keirin as kr
import numpy as np
import pytest


def draw(seed, dims, distribution=kr.Distribution.uniform, runtime=None, **options):
    graph = kr.Graph()
    port = graph.input("seed", kr.s64, [2])
    graph.output("y", kr.random_numbers(port, dims, distribution))
    plan = (runtime or kr.Runtime()).plan(graph, **options)
    return np.asarray(plan({port: np.array(seed, np.int64)})["y"])


def test_the_first_words_are_those_of_philox():
    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Of a key and a counter of 0.
    assert draw([0, 0], [4]).tolist() == [(word >> 8) / 2**24 for word in words]


@pytest.mark.parametrize("distribution", list(kr.Distribution))
def test_the_numbers_follow_their_distribution(distribution):
    count = 200_001
    numbers = draw([-7, 2**40 + 3], [count], distribution).astype(np.float64)
    if distribution is kr.Distribution.normal:
        numbers = (1 + np.vectorize(math.erf)(numbers / math.sqrt(2))) / 2
    assert np.abs(np.sort(numbers) - np.arange(count) / count).max() < 2 / math.sqrt(count)
    for lag in (1, 2, 4):
        assert abs(np.corrcoef(numbers[lag:], numbers[:-lag])[0, 1]) < 4 / math.sqrt(count)


def test_an_element_depends_only_on_the_seed_and_its_position():
    seed = [-(2**62) - 5, 2**61 + 9]
    numbers = draw(seed, [300, 100])
    assert np.array_equal(draw(seed, [7777], runtime=kr.Runtime(threads=1)), numbers.flat[:7777])
    reference = draw(seed, [300, 100], filter=kr.Filter(keep=["reference"]))
    assert np.array_equal(numbers, reference)
    for change in ([1, 0], [2**32, 0], [0, 1], [0, 2**32]):
        assert np.mean(draw(np.add(seed, change), [300, 100]) == numbers) < 0.001


@pytest.mark.parametrize(
    ("dtype", "seed_dims", "dims", "message"),
    [
        (kr.f32, [2], [3], "must be s64"),
        (kr.s64, [], [3], r"must be \[2\]"),
        (kr.s32, [2], [-3], "negative dimension"),
    ],
)
def test_a_bad_seed_or_shape_is_named(dtype, seed_dims, dims, message):
    with pytest.raises(kr.Error, match=message):
        kr.random_numbers(kr.Graph().input("seed", dtype, seed_dims), dims)
