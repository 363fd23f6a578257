"""Seeded random lifecycle calls do what the model says."""

import pytest
from durable import assert_no_orphans, delete_all
from harness import PATIENCE
from model import Model


def slow(seed):
    return pytest.param(seed, 8, marks=[pytest.mark.slow, pytest.mark.timeout(1800 * PATIENCE)])


@pytest.mark.parametrize(("seed", "rounds"), [(1, 2), *map(slow, range(2, 8))])
def test_random_calls_do_what_the_model_says(own_server, seed, rounds):
    Model(own_server.start(), seed).play(rounds)
    delete_all(own_server.api)
    assert_no_orphans(own_server)
