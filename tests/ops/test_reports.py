"""Inputs from public bug reports. A number in a name is an issue of pytorch/pytorch."""

import math

import pytest
import torch
from torch.nn import functional

import pyops
from pyops.geometry import Layout
from tests.support import assert_same, needs_gigabytes, place


def gradient(op, input, grad=None):
    output = op(input := input.detach().requires_grad_())
    return torch.autograd.grad(output, input, torch.ones_like(output) if grad is None else grad)[0]


def test_188344_channels_last_average_gradient(device):
    input = torch.randn(1, 2, 4, 4, dtype=torch.float64, device=device).to(memory_format=torch.channels_last)
    assert_same(gradient(lambda x: pyops.avg_pool2d(x, 2, 1, 1), input), torch.ones_like(input))


@pytest.mark.parametrize(
    ("name", "layout", "size"),
    [
        ("adaptive_max_pool2d", Layout((2, 1, 3, 3), (9, 1, 3, 1)), 1),
        ("adaptive_avg_pool2d", Layout((3, 1, 4, 4), (16, 7, 4, 1)), 2),
        ("max_pool3d", Layout((7, 1, 5, 3, 2), (30, 1234, 6, 2, 1)), (5, 1, 1)),
        *[("max_pool2d", Layout((2, 2, 8, 8), offset=offset), 2) for offset in (1, 2, 3)],
    ],
)
def test_107842_4835_183484_odd_strides_and_offsets(name, layout, size, device):
    plain = torch.randn(layout.sizes)
    found = getattr(pyops, name)(place(plain, layout).view, size)
    torch.testing.assert_close(found.cpu(), getattr(functional, name)(plain, size))


def test_197888_indices_held_channels_last(device):
    input, grad = torch.randn(1, 4, 4, 6, 10), torch.randn(1, 4, 2, 3, 5)

    def hold(saved):
        return saved.to(memory_format=torch.channels_last_3d)

    with torch.autograd.graph.saved_tensors_hooks(hold, lambda saved: saved):
        found = gradient(
            lambda x: pyops.adaptive_max_pool3d(x, (2, 3, 5), True)[0], input.to(device), grad.to(device)
        )
    assert_same(found, gradient(lambda x: functional.adaptive_max_pool3d(x, (2, 3, 5)), input, grad))


def test_62940_strided_outs(device):
    values, indices = torch.zeros(12, device=device), torch.zeros(12, dtype=torch.int64, device=device)
    pyops.topk(torch.arange(12.0, device=device), 3, out=(values[::4], indices[::4]))
    assert values.tolist() == indices.tolist() == [11, 0, 0, 0, 10, 0, 0, 0, 9, 0, 0, 0]


@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
@pytest.mark.parametrize(
    "then", [lambda y: torch.cat([y, y * 2], -1).square(), torch.sum], ids=["cat", "sum"]
)
def test_194719_narrow_and_broadcast_gradients(name, then, device):
    input = torch.randn(2, 3, 4, 6)
    found = gradient(lambda x: then(getattr(pyops, name)(x, 2)), input.to(device))
    torch.testing.assert_close(found.cpu(), gradient(lambda x: then(getattr(functional, name)(x, 2)), input))


def test_a_copy_onto_the_next_rows_is_refused(device):
    matrix = torch.randn(6, 6, device=device)
    with pytest.raises(RuntimeError, match="overlap"):
        pyops.materialize(matrix[:-1, :-1], out=matrix[1:, :-1])


def test_114216_a_window_of_only_padding_is_refused(device):
    with pytest.raises(RuntimeError, match="only padding"):
        pyops.max_pool2d(torch.randn(1, 1, 1, 224, device=device), 3, 6, 1, 2, ceil_mode=True)


def test_7541_padding_up_to_half_the_dilated_window(device):
    input = torch.randn(1, 1, 40, 40, device=device)
    padded = functional.pad(input, [2] * 4, value=-math.inf)
    assert_same(pyops.max_pool2d(input, 3, 2, 2, 10), functional.max_pool2d(padded, 3, 2, 0, 10))


def test_88464_no_output_fits(device):
    input = torch.randn(20, 16, 1, device=device)
    with pytest.raises(RuntimeError, match=r"\(20, 16, 1\).*no output fits.*kernel_size=4"):
        pyops.max_pool1d(input, 4, 1, ceil_mode=True)
    assert_same(pyops.max_pool1d(input, 2, 2, ceil_mode=True), input)


@pytest.mark.gpu
def test_176784_adaptive_bounds_in_64_bits():
    found = pyops.adaptive_avg_pool2d(torch.arange(47.0, device="cuda").view(1, 1, 47, 1), (2**26, 1))
    outputs = torch.arange(2**26, device="cuda")
    assert torch.equal(found.flatten(), (outputs * 47 // 2**26 + ((outputs + 1) * 47 - 1) // 2**26) / 2)


def test_176784_at_a_size_for_the_emulator(device):
    found = pyops.adaptive_avg_pool1d(torch.arange(70_001.0, device=device)[None], 70_000)
    assert_same(found[0], torch.arange(70_000) + 0.5)


@needs_gigabytes(24)
@pytest.mark.huge
def test_197461_backward_past_2_to_the_31():
    input = torch.randn(1, 1, 8192, 8192, dtype=torch.float16, device="cuda").repeat(33, 1, 1, 1)
    found = gradient(lambda x: pyops.adaptive_max_pool2d(x, 256), input)
    assert torch.equal(found[32], gradient(lambda x: functional.adaptive_max_pool2d(x, 256), input[0]))


@needs_gigabytes(24)
@pytest.mark.parametrize(("batch", "dtype"), [(190, torch.float16), (380, torch.uint8)])
@pytest.mark.huge
def test_68418_more_elements_than_32_bits_count(batch, dtype):
    input = torch.empty(batch, 64, 64, 2933, dtype=dtype, device="cuda").random_(200)
    found = pyops.max_pool2d(input, 2)
    for sample in 0, batch - 11, batch - 1:
        assert torch.equal(found[sample].half(), functional.max_pool2d(input[sample].half(), 2))


@needs_gigabytes(24)
@pytest.mark.parametrize(("length", "dtype"), [(2**31 + 4096, torch.float16), (2**32 + 4096, torch.int8)])
@pytest.mark.huge
def test_176095_a_row_longer_than_32_bits_count(length, dtype):
    input, planted = torch.zeros(length, dtype=dtype, device="cuda"), [length - 1, 0, length - 9, 7, 2**31]
    input[planted] = torch.tensor([5, 4, 3, 2, 1], dtype=dtype, device="cuda")
    assert pyops.topk(input, 5).indices.tolist() == planted


def test_127196_162235_ties_go_to_the_lower_index(device):
    assert pyops.topk(torch.tensor([3.0, 2, 3, 2, 1, 1], device=device), 2).indices.tolist() == [0, 2]
    assert pyops.topk(torch.tensor([-0.0, 0.0], device=device), 1).indices.tolist() == [0]


def test_190781_nans_with_the_sign_bit_set(device):
    input = torch.arange(200.0)
    input.view(torch.int32)[:6] = -1
    assert pyops.topk(input.to(device), 40).indices.tolist() == [*range(6), *range(199, 165, -1)]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64])
def test_33086_masks(dtype, device):
    mask = (torch.rand(1, 9, 9, device=device) > 0.8).to(dtype)
    assert_same(pyops.max_pool2d(mask, 3, 1, 1), functional.max_pool2d(mask.double(), 3, 1, 1).to(dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_short_floats_are_summed_in_float32(dtype, device):
    assert pyops.avg_pool2d(torch.ones(1, 64, 64, dtype=dtype, device=device), 64).item() == 1
    volume = torch.zeros(1, 33, 33, 33, dtype=dtype, device=device)
    volume[0, 16, 16, 16] = 1
    assert gradient(lambda x: pyops.max_pool3d(x, 16, 1), volume)[0, 16, 16, 16] == 4096


@pytest.mark.parametrize(
    "op",
    [
        lambda x: pyops.max_pool2d(x, 3, 1),
        lambda x: pyops.max_pool2d(x, 12, 1),
        lambda x: pyops.avg_pool2d(x, 3, 1),
        lambda x: pyops.adaptive_max_pool2d(x, 29),
        lambda x: pyops.adaptive_avg_pool2d(x, 29),
    ],
)
def test_110698_the_same_bits_every_time(op, device):
    input = torch.randn(2, 31, 31, device=device)
    grad = torch.randn_like(op(input))
    first = gradient(op, input, grad)
    torch.use_deterministic_algorithms(True)
    try:
        with pyops.emulate(reverse=True):
            for _ in range(3):
                assert_same(gradient(op, input, grad), first, bitwise=True)
    finally:
        torch.use_deterministic_algorithms(False)


def test_197409_an_index_is_checked_in_64_bits(device):
    indices = torch.tensor([0, 1, 2, 2**32 + 3], device=device).view(1, 1, 2, 2)
    with pytest.raises(RuntimeError, match=str(2**32 + 3)):
        pyops.max_unpool2d(torch.ones(1, 1, 2, 2, device=device), indices, 2)


def test_80827_only_the_stored_element_gets_gradient(device):
    input, indices = torch.tensor([[5.0, 7.0]], device=device), torch.tensor([[1, 1]], device=device)
    assert pyops.max_unpool1d(input, indices, 2).tolist() == [[0, 7, 0, 0]]
    assert gradient(lambda x: pyops.max_unpool1d(x, indices, 2), input).tolist() == [[0, 1]]


@pytest.mark.gpu
def test_41099_memory_for_the_output_alone():
    input = torch.randn(32, 64, 112, 112, dtype=torch.float16, device="cuda")
    # A running total, since the garbage collector may lower a peak by freeing another test's tensor.
    before = torch.cuda.memory_stats()["requested_bytes.all.allocated"]
    output = pyops.max_pool2d(input, 2)
    assert torch.cuda.memory_stats()["requested_bytes.all.allocated"] - before == output.nbytes
