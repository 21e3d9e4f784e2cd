"""Memory is used again, but never while anything can still see it."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numerics import noise

import so3gpu
from so3gpu import Grid, SphereTransform
from so3gpu.backends.cpu.memory import address, recycled

SHAPE = (300, 200)
HOLDERS = {
    "the array": lambda a: a,
    "a view of a view": lambda a: a.T[3:].view()[::2],
    "another type": lambda a: a.view(np.uint8),
    "a buffer": memoryview,
    "DLPack": np.from_dlpack,
    "a broadcast": lambda a: np.broadcast_to(a[:1], SHAPE),
}


def test_the_memory_of_a_deleted_array_is_used_again_and_cleared_on_request():
    recycled(SHAPE, float).fill(7)
    assert (recycled(SHAPE, float) == 7).all()
    assert not recycled(SHAPE, float, zeroed=True).any()


@pytest.mark.parametrize("holder", HOLDERS)
def test_memory_that_is_still_seen_is_not_lent(holder):
    held = np.asarray(HOLDERS[holder](recycled(SHAPE, float)))
    assert not any(np.may_share_memory(held, recycled(SHAPE, float)) for _ in range(3))


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([1, 1 << 17, 1 << 18])), max_size=40))
def test_live_arrays_keep_their_contents_through_any_history(steps):
    so3gpu.set_memory_budget(32 << 20)
    live = {}
    for mark, (slot, size) in enumerate(steps):
        live.pop(slot, None)
        live[slot] = mark, recycled((size,), np.uint8, zeroed=True)
        assert address(live[slot][1]) % 32 == 0 and not live[slot][1].any()
        live[slot][1].fill(mark)
        assert all((array == own).all() for own, array in live.values())


def test_what_is_kept_is_a_small_share_of_the_budget():
    so3gpu.set_memory_budget("320MB")
    tracemalloc.start()
    try:
        for size in range(10**6, 30 * 10**6, 10**6 + 1):
            recycled((size,), np.uint8)
            assert tracemalloc.get_traced_memory()[0] < 10.1e6
    finally:
        tracemalloc.stop()


def test_a_later_call_leaves_a_part_of_an_earlier_result_alone():
    sphere = SphereTransform(Grid.equiangular(37))
    part = sphere.synthesis(noise((20, *sphere.spectrum_shape), 1))[3].real
    expected = part.copy()
    sphere.synthesis(noise((20, *sphere.spectrum_shape), 2))
    assert np.array_equal(part, expected)
