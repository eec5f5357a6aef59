"""Each copy kernel against the plain reference."""

import math

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import pyops
from pyops._planner import ELEMENT_TYPES
from pyops.emulator import Emulation
from pyops.geometry import Layout, packed_strides
from pyops.launch.planner import DryRun
from pyops.ops.choice import preferring
from pyops.ops.copy import reference
from tests.support import (
    DEVICE,
    DTYPES,
    assert_same,
    emulations,
    launching,
    layouts,
    meta,
    needs_gigabytes,
    place,
    spread_out,
    values,
)

KERNELS = ["copy_general", "copy_rows", "copy_tiles"]
# Each new pair is a compilation, which is quicker for a GPU than for the emulator.
PAIRS = [(torch.float32, torch.float32), (torch.uint8, torch.float16)]
if DEVICE == "cuda":
    PAIRS += [(torch.bool, torch.bool), (torch.float64, torch.int16), (torch.bfloat16, torch.bfloat16)]


def check(kernel, source, target, pair, emulation=None, seed=0):
    input = place(values(source.sizes, pair[0], "special", seed), source)
    out = place(values(source.sizes, pair[1], "random", seed + 1), target)
    with preferring(kernel), launching(kernel, emulation=emulation) as launches:
        pyops.materialize(input.view, pair[1], out=out.view)
    assert_same(out.view, reference.materialize(input.view.cpu(), pair[1]), bitwise=pair[0] == pair[1])
    input.assert_untouched()
    out.assert_gaps_untouched()
    return launches[0]


def can_run(kernel, source, target, pair):
    dry = DryRun(preferred=[kernel])
    dry.planner.copy(meta(source, pair[0]), meta(target, pair[1]))
    return dry.method == kernel


def ordered(shape, order, offset=0):
    return Layout(shape, packed_strides(shape, order), offset)


@pytest.mark.parametrize("kernel", KERNELS)
@settings(max_examples=80)
@given(data=st.data(), pair=st.sampled_from(PAIRS), emulation=emulations, seed=st.integers(0, 99))
def test_any_layout_to_any_layout(kernel, data, pair, emulation, seed):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 4, 33, 40, 72]), max_size=5))
    assume(math.prod(shape) < 12_000)
    source, target = data.draw(layouts(shape)), data.draw(layouts(shape, writable=True))
    assume(can_run(kernel, source, target, pair))
    check(kernel, source, target, pair, emulation, seed)


@pytest.mark.parametrize(
    ("shape", "dtype", "widths"),
    [
        ((2, 72, 136), torch.bfloat16, (8, 8)),
        ((2, 48, 136), torch.uint8, (16, 8)),
        ((1, 130, 18), torch.float64, (2, 2)),
        ((2, 7, 601), torch.int16, (1, 1)),
        ((2, 3, 2000), torch.float32, (4, 4)),
        ((2, 132, 531), torch.float32, (4, 1)),
        ((2, 531, 132), torch.float32, (1, 4)),
    ],
    ids=str,
)
def test_tiles_move_the_widest_vectors_up_to_their_ragged_edges(shape, dtype, widths):
    launch = check("copy_tiles", ordered(shape, (0, 2, 1)), Layout(shape), (dtype, dtype))
    assert launch.template[2:4] == widths


@settings(max_examples=80)
@given(data=st.data(), shape=st.lists(st.sampled_from([2, 2, 3, 4, 8, 13, 67]), min_size=3, max_size=8))
def test_a_tile_spans_many_short_dims(data, shape):
    while math.prod(shape) > 30_000:
        shape.pop()
    source, target = (ordered(shape, data.draw(st.permutations(range(len(shape))))) for _ in range(2))
    check("copy_tiles", source, target, data.draw(st.sampled_from(PAIRS)), data.draw(emulations))


def test_patches_are_cut_in_vectors_that_run_through_several_dims():
    patches = torch.empty(64, 3, 14, 16, 14, 16, device="meta").permute(0, 2, 4, 3, 5, 1)
    dry = DryRun()
    dry.planner.copy(patches, torch.empty(patches.shape, dtype=torch.bfloat16, device="meta"))
    assert (dry.method, *dry.launches[0].template[2:4]) == ("copy_tiles", 4, 8)


def test_a_block_reuses_its_offsets_for_whole_and_ragged_tiles():
    shape = (3, 150, 131)
    check("copy_tiles", ordered(shape, (0, 2, 1)), Layout(shape), PAIRS[0], Emulation(most_blocks=2))


@pytest.mark.parametrize("length", [1, 2, 3, 5, 7, 8, 9, 16, 17])
@pytest.mark.parametrize("offset", range(4))
def test_rows_of_any_length_at_any_offset(length, offset):
    shape = (5, 7, length)
    check("copy_rows", Layout(shape, (400, 24, 1), offset), Layout(shape), PAIRS[1])


@pytest.mark.parametrize(
    ("sizes", "order", "dtype", "moves"),
    [
        # `moves` has the elements in a store, whether they are gathered, and the stores of a thread.
        ((7, 20, 33, 4), (0, 2, 1, 3), torch.uint8, (4, False, 4)),
        ((9, 31, 15, 6), (2, 0, 1, 3), torch.int16, (4, True, 2)),
        ((167, 7, 7, 3), (0, 3, 1, 2), torch.uint8, (4, True, 4)),
        ((3, 5, 1225), (0, 2, 1), torch.float32, (4, True, 2)),
        ((5, 35, 29, 2), (2, 0, 1, 3), torch.float32, (2, False, 2)),
    ],
    ids=str,
)
@settings(max_examples=3)
@given(emulation=emulations)
def test_a_thread_takes_several_vectors_if_they_are_narrow_or_far_apart(
    sizes, order, dtype, moves, emulation
):
    launch = check("copy_rows", ordered(sizes, order), Layout(sizes), (dtype, dtype), emulation)
    _, _, width, gathers, _, count, _ = launch.template
    assert (width, gathers, count) == moves


def test_rows_take_the_six_dims_of_windows_in_a_video():
    shape = (2, 3, 2, 3, 4, 24)
    check("copy_rows", ordered(shape, (0, 2, 4, 1, 3, 5)), Layout(shape), PAIRS[0])


def test_sixty_four_dims():
    shape = (2,) * 10 + (1,) * 54
    check("copy_general", ordered(shape, range(63, -1, -1)), Layout(shape), PAIRS[0])


@pytest.mark.parametrize("far", [2**31 + 16, 2**32 + 16])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.huge
def test_offsets_past_32_bits(kernel, far):
    expected = values((2, 3, 32), torch.uint8)
    with preferring(kernel), launching(kernel):
        assert_same(pyops.materialize(spread_out(expected, (far, 1, 3))), expected)
        out = spread_out(torch.zeros_like(expected), (32, far // 2 + 8, 1))
        pyops.materialize(place(expected, ordered(expected.shape, (0, 2, 1))).view, out=out)
    assert_same(out, expected)


@needs_gigabytes(13)
@pytest.mark.gpu
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.huge
def test_more_than_2_to_the_32_elements(kernel):
    pixels = torch.randint(256, (2**32 // 3 // 16 * 16 + 4096, 3), dtype=torch.uint8, device="cuda")
    with preferring(kernel), launching(kernel):
        planes = pyops.materialize(pixels.T)
    for channel in range(3):
        assert torch.equal(planes[channel], pixels[:, channel])


EDGES = [
    0.0,
    -0.0,
    0.5,
    -0.9,
    1.5,
    2.5,
    -1,
    127.9,
    128,
    -129,
    255.5,
    256,
    2049,
    32767.5,
    -32769,
    65519,
    65520,
]
EDGES += [
    2**24 + 1,
    2**31 - 64,
    2**31,
    -(2**31) - 1,
    2**63 - 1024,
    2**63,
    -(2**63),
    1e-7,
    1e-40,
    1e39,
    -1e300,
]
EDGES += [math.inf, -math.inf, math.nan]

# All pairs in one program, since a hundred compilations would take a minute.
CASTS = """
#include "copy/detail/cast.cuh"
using namespace stride_by_stride;
template <class... To> __device__ void cast_to_each(FROM value, i64* slots) {
  ((*reinterpret_cast<To*>(slots++) = cast<To>(value)), ...);
}
__global__ void kernel(const FROM* input, i64* slots) {
  cast_to_each<ALL>(input[threadIdx.x], slots + COUNT * threadIdx.x);
}
"""


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts_between_all_dtypes(source):
    edges = reference.cast(torch.tensor(EDGES, dtype=torch.float64), source)
    input = torch.cat([edges, values((200,), source, "special")])
    names = {"FROM": ELEMENT_TYPES[source], "ALL": ", ".join(ELEMENT_TYPES[d] for d in DTYPES)}
    text = (
        CASTS.replace("FROM", names["FROM"]).replace("ALL", names["ALL"]).replace("COUNT", str(len(DTYPES)))
    )
    slots = torch.zeros(len(input), len(DTYPES), 1, dtype=torch.int64, device=DEVICE)
    pyops.Kernel(text)(1, len(input), (input.to(DEVICE), slots))
    for slot, target in enumerate(DTYPES):
        assert_same(slots[:, slot].view(target)[:, 0], reference.cast(input, target))


@pytest.mark.parametrize(
    "target", [d for d in DTYPES if not d.is_floating_point and d != torch.bool], ids=str
)
def test_the_reference_truncates_and_saturates(target):
    limits = torch.iinfo(target)
    expected = [0 if math.isnan(x) else int(min(max(float(x), limits.min), limits.max)) for x in EDGES]
    assert reference.cast(torch.tensor(EDGES, dtype=torch.float64), target).tolist() == expected
