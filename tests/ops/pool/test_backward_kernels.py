"""The backward kernels that work in shared memory, against the plain reference."""

from dataclasses import replace

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import pyops
from pyops.emulator import Limits
from pyops.geometry import AdaptiveWindows, FixedWindows
from pyops.ops.choice import preferring
from tests.support import emulations, launching
from tests.support.pooling import Call, calls, check

F16, F32 = torch.float16, torch.float32
TRAININGS = [("max", F16, "train"), ("max", F32, "train with indices"), ("avg", F32, "train")]
METHODS = {"max": "pool_runs_backward", "avg": "pool_box_backward"}


def check_training(data, call, dtype, mode, emulation):
    with preferring(METHODS[call.kind]), launching(METHODS[call.kind], emulation=emulation):
        check(data, call, dtype, mode)


def is_an_average(call):
    """Whether the gradient is an average too, which a forward kernel then computes."""
    counts_padding, divisor = (*call.options, None)[:2]
    has_one_divisor = counts_padding or divisor or not any(axis.padding for axis in call.windows)
    return has_one_divisor and all(axis.stride == 1 for axis in call.windows)


def is_within_limits(call):
    last = call.windows[-1]
    if isinstance(last, AdaptiveWindows):
        if call.kind == "avg":
            return any(axis.outputs != axis.length for axis in call.windows)
        return last.outputs != last.length > 1
    if call.kind == "max":
        return last.kernel > 1 and last.dilation == 1
    return not is_an_average(call)


@pytest.mark.parametrize(("kind", "dtype", "mode"), TRAININGS, ids=str)
@settings(max_examples=50)
@given(data=st.data())
def test_any_small_call_in_tiles_that_are_cut_along_any_dim(kind, dtype, mode, data):
    call = data.draw(calls(kind, lengths=range(1, 12), adaptive=data.draw(st.booleans())))
    assume(is_within_limits(call))
    emulation, shared_bytes = data.draw(emulations), data.draw(st.sampled_from([704, 2048, 49152]))
    check_training(data, call, dtype, mode, replace(emulation, limits=Limits(2, shared_bytes)))


OVERLAPPING = [
    # leading sizes, and each axis's length, kernel, stride and padding
    ((1,), [(7000, 40, 1, 20)]),
    ((2,), [(1500, 700, 1, 9)]),
    ((1, 3), [(900, 251, 2, 100)]),
    ((1, 40), [(60, 21, 1, 10)]),
    ((1, 2), [(20, 13, 1, 6), (20, 13, 1, 6)]),
    ((1, 3), [(24, 6, 2, 3), (150, 17, 1, 2)]),
    ((1,), [(70, 64, 1, 1), (31, 14, 7, 7)]),
    ((1,), [(4, 2, 2, 0), (3000, 8, 3, 0)]),  # A tile is part of one row, and has margins.
    ((1, 2), [(7, 5, 1, 2), (9, 3, 1, 0), (19, 7, 1, 3)]),
]


@pytest.mark.parametrize(("kind", "dtype", "mode"), TRAININGS, ids=str)
@pytest.mark.parametrize(("leading", "axes"), OVERLAPPING, ids=str)
@settings(max_examples=2)
@given(data=st.data())
def test_heavily_overlapping_windows(kind, dtype, mode, leading, axes, data):
    call = Call(kind, leading, tuple(FixedWindows(*axis) for axis in axes))
    if kind == "avg":
        call = call._replace(options=(axes[-1][2] > 1 and data.draw(st.booleans()),))
    check_training(data, call, dtype, mode, data.draw(emulations))


@pytest.mark.parametrize(
    "axes",
    [[(300, 40, 1, 20)], [(300, 140, 1, 0)], [(20, 17, 1, 0), (45, 18, 1, 9)], [(7, 3, 1, 0)] * 2],
    ids=str,
)
@settings(max_examples=4)
@given(data=st.data())
def test_the_gradient_of_an_average_at_stride_1_is_an_average(axes, data):
    options = data.draw(st.sampled_from([(), (False, 3)][: len(axes)]))
    call = Call("avg", (2, 1), tuple(FixedWindows(*axis) for axis in axes), options)
    with preferring("pool_box_backward"), launching(emulation=data.draw(emulations)) as launches:
        check(data, call, F32, "train", "packed")
    assert not any(launch.kernel.endswith("backward") for launch in launches)


@pytest.mark.parametrize(("shape", "lengths"), [((4, 4, 1, 1), [5, 67]), ((3, 3, 1, 1), [8, 56])], ids=str)
@settings(max_examples=6)
@given(data=st.data())
def test_small_tiles_that_are_several_stores_wide(shape, lengths, data):
    call = data.draw(calls("avg", [shape] * 2, lengths, (3,)))
    with preferring("pool_small_backward"), launching("pool_small_backward", emulation=data.draw(emulations)):
        check(data, call, F16, "train", "packed")


@pytest.mark.parametrize(("stride", "dtype"), [(9, F16), (32, F32), (17, torch.float64)], ids=str)
@settings(max_examples=4)
@given(data=st.data())
def test_a_tile_as_wide_as_a_long_stride(stride, dtype, data):
    call = data.draw(calls("avg", [(2 * stride, stride, stride, 1)], [65, 1501], (3,)))
    with launching("pool_small_backward", emulation=data.draw(emulations)):
        check(data, call, dtype, "train", "packed")


def test_the_gradient_of_a_long_stride_is_stored_in_whole_sectors():
    x = torch.randn(1, 2, 4001, requires_grad=True)
    with pyops.emulate():
        y = pyops.avg_pool1d(x, 18, 9, 9)
    with pyops.profile() as report:
        y.backward(torch.ones_like(y))
    # A warp's store starts anywhere in a sector, so its 128 bytes may touch five.
    assert 0 < report.totals["global_store_sectors"] <= 1.3 * x.nbytes / 32


@pytest.mark.parametrize(("kind", "dtype", "mode"), TRAININGS, ids=str)
@settings(max_examples=12)
@given(data=st.data())
def test_a_channels_last_gradient_of_a_packed_input(kind, dtype, mode, data):
    shape = data.draw(st.sampled_from([(3, 2, 1, 1), (3, 1, 1, 1)]))
    leading = data.draw(st.sampled_from([(1, 4), (2, 12), (3, 16)]))
    call = data.draw(calls(kind, [shape] * data.draw(st.integers(1, 3)), [4, 5, 8], leading))
    with preferring("pool_small", "pool_small_backward"), launching(emulation=data.draw(emulations)):
        check(data, call, dtype, mode, "packed", grad_layout="channels_last")


@pytest.mark.parametrize("count_include_pad", [False, True])
def test_a_channels_last_gradient_is_loaded_in_whole_sectors(count_include_pad):
    x = torch.randn(1, 16, 16, 32, requires_grad=True)
    with pyops.emulate():
        y = pyops.avg_pool2d(x, 3, 1, 1, count_include_pad=count_include_pad)
    with pyops.profile() as report:
        y.backward(torch.randn(1, 16, 32, 16).movedim(3, 1))
    # A warp's load of 32 floats needs 4 sectors. With a thread for each tile of a row, it would touch 32.
    assert 0 < report.totals["global_load_sectors"] <= 4 * report.totals["global_load_requests"]


@pytest.mark.parametrize(("size", "kernel"), [(3, "pool_small_backward"), (5, "pool_runs_backward")])
@settings(max_examples=3)
@given(data=st.data())
def test_channels_are_gathered_only_from_few_windows(size, kernel, data):
    call = Call("max", (2, 8), (FixedWindows(9, size, 1, 1),) * 2)
    with launching(kernel):
        check(data, call, F16, "train", "channels_last")


@settings(max_examples=3)
@given(data=st.data())
def test_a_small_dilated_window_is_gathered(data):
    """81 windows reach over each input, but only 25 have a tap on it."""
    call = Call("max", (2, 1), (FixedWindows(24, 5, 1, 2, 2),) * 2)
    with launching("pool_small_backward"):
        check(data, call, F16, "train", "packed")
