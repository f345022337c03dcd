"""Stacks on a GPU with very many planes, or a very long last axis."""

import math

import pytest

from support import reference
from support.backends import Backend
from support.checks import assert_within
from support.samples import noise, uniform
from ungrid._backends.cuda.prices import stack_time
from ungrid._engine.methods import all_gridded

LONGEST = 2**14


def test_a_sum_too_long_for_one_team_gives_way_to_one_grid():
    plane = all_gridded("cuda", (32,), 16, 1e-6, None).parameters
    assert stack_time(plane, LONGEST, LONGEST, 16 * LONGEST) < math.inf
    for planes, size in (4, LONGEST + 1), (LONGEST + 1, 4):
        assert stack_time(plane, planes, size, 16 * planes) == math.inf


@pytest.mark.gpu
def test_the_longest_sum_holds_the_tolerance(rng):
    points, modes = uniform(rng, 64, 2), noise(rng, (8, LONGEST), "F")
    points[:, 1] = points[::16, 1].repeat(16)
    found = Backend("cupy").type2(points, modes, planes=4)
    assert_within(found, reference.type2(points, modes), 1e-6)
