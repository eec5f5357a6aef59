"""What check_layouts takes besides a function of tensors: modules, other arguments, and its options."""

import copy
import itertools
import mmap
import random
import resource
import time

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pyops import check_layouts, lab
from pyops.check import LAYOUTS
from pyops.emulator import KernelFault
from pyops.geometry import Layout
from tests.check.planted import BadBackward, BadWeightGradient, as_packed
from tests.support import DEVICE


def randn(*sizes):
    return torch.randn(sizes, device=DEVICE)


def words(report):
    return " ".join(str(report).split())


def assert_reproduces(report, fn, *inputs, **kwargs):
    assert not report.ok
    with pytest.raises((AssertionError, KernelFault)):  # The emulator stops a stray read.
        exec(report.findings[0].reproduction, {"torch": torch, "fn": fn, "inputs": inputs, "kwargs": kwargs})


class Scale(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op, self.weight = op, nn.Parameter(randn(4))

    def forward(self, x):
        return self.op(x, self.weight)


def test_the_gradients_of_parameters_are_checked():
    model, x = nn.Sequential(Scale(BadWeightGradient.apply)), randn(3, 4)
    report = check_layouts(model, x)
    assert report.findings[0].path == "the gradient of fn[0].weight"
    assert_reproduces(report, model, x)
    assert model[0].weight.grad is None
    check_layouts(Scale(torch.mul), x).assert_ok()


def test_a_module_with_no_backward_is_still_checked_forward():
    report = check_layouts(Scale(lambda x, weight: torch.igamma(weight.abs(), x.abs())), randn(3, 4))
    assert report.ok
    assert "gradients of parameters were not checked" in words(report)


def test_a_backward_pass_that_breaks_is_no_pass():
    model, x = Scale(lambda x, weight: (x * weight).exp().mul_(2)), randn(3, 4)
    assert "modified by an inplace operation" in check_layouts(model, x).unjudged[0]
    with torch.no_grad():
        check_layouts(model, x).assert_ok()


class Gated(nn.LayerNorm):
    """A layer of torch's with a forward of its own, which takes `read(self)` from its parameters."""

    def __init__(self, read):
        super().__init__(4)
        self.read, self.gate, self.up = read, nn.Parameter(torch.randn(3, 4)), nn.Parameter(torch.randn(3, 4))

    def forward(self, x):
        with torch.no_grad():
            return x * self.read(self)


def moved(x, offset):
    return x.as_strided(x.shape, x.stride(), offset)


@pytest.mark.parametrize(
    ("read", "layout"),
    [
        (lambda m: as_packed(m.weight), "fn.weight is stepped"),
        (lambda m: moved(m.weight, m.weight.storage_offset() // 4 * 4), "fn.weight is misaligned"),
        (lambda m: m.up.as_strided((3, 4), m.gate.stride(), m.up.storage_offset()), "fn.up is transposed"),
        (lambda m: moved(m.up[0], m.up.storage_offset() + 2 * m.up.stride(0) % 2**32), "fn.up is spread"),
        (lambda m: m.weight * m.gate * m.up, None),
    ],
)
def test_parameters_get_the_layouts_of_inputs(read, layout):
    where = "cpu" if layout == "fn.up is spread" else DEVICE
    report = check_layouts(Gated(read).to(where), torch.randn(4, device=where))
    assert report.ok == (layout is None)
    assert report.ok or layout in words(report)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x)])
def test_a_module_is_left_alone(wrap):
    linear = nn.utils.parametrizations.spectral_norm(nn.Linear(4, 5))
    model = nn.Sequential(linear, nn.BatchNorm1d(5), nn.Dropout()).to(DEVICE)
    before = copy.deepcopy(model.state_dict())
    check_layouts(wrap(model), randn(6, 4)).assert_ok()
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_keyword_scalar_and_list_arguments_need_no_lambda():
    check_layouts(F.max_pool1d, randn(2, 3, 8), 3, stride=[2], ceil_mode=True).assert_ok()

    def fn(parts, scale, *, options):
        return (parts[0] + parts[1] + as_packed(options["bias"])) * scale

    inputs, kwargs = ([randn(3, 4), randn(3, 4)], 0.5), {"options": {"bias": randn(3, 4), "it's": object()}}
    report = check_layouts(fn, *inputs, **kwargs)
    assert "when kwargs['options']['bias'] is transposed" in words(report)
    assert_reproduces(report, fn, *inputs, **kwargs)


@pytest.mark.parametrize(
    "fn",
    [
        F.dropout,
        lambda x: x + torch.randn_like(x),
        lambda x: x.clone().uniform_() * x,
        lambda x: x * random.random() * np.random.rand(),
    ],
)
def test_a_random_function_is_reseeded(fn):
    x = randn(3, 4).requires_grad_()
    state = torch.get_rng_state(), random.getstate()
    check_layouts(fn, x).assert_ok()
    assert torch.equal(torch.get_rng_state(), state[0])
    assert random.getstate() == state[1]
    assert check_layouts(lambda x: fn(as_packed(x)), randn(3, 4)).findings[0].kind == "wrong values"


def test_values_are_not_compared_across_two_ways_of_drawing():
    report = check_layouts(
        lambda x: x * (torch.rand_like if x.is_contiguous() else torch.randn_like)(x), randn(3, 4)
    )
    assert not report.ok
    assert "other random ops" in report.unjudged[0]


def test_attention_that_draws_in_another_way_is_no_pass():
    # On a GPU, torch picks its attention kernel by layout, and each drops other elements.
    @torch.library.custom_op("options::attention", mutates_args=(), tags=torch.Tag.nondeterministic_seeded)
    def fused(x: torch.Tensor) -> torch.Tensor:
        return F.dropout(x)

    report = check_layouts(lambda x: fused(x) if x.is_contiguous() else F.dropout(2 * x), randn(3, 4))
    assert "other random ops" in report.unjudged[0]


def test_a_generator_argument_is_reseeded():
    generator = torch.Generator(DEVICE).manual_seed(1)
    state = generator.get_state()
    check_layouts(torch.normal, randn(3, 4), generator=generator).assert_ok()
    assert torch.equal(generator.get_state(), state)


def test_scratch_may_hold_anything_afterwards():
    def fn(x, work):
        return work.contiguous().copy_(x) * 2

    x, work = randn(3, 4), randn(3, 4)
    assert not check_layouts(fn, x, work).ok
    check_layouts(fn, x, work, scratch=1).assert_ok()
    check_layouts(fn, x, work=work, scratch=["work"]).assert_ok()
    assert not check_layouts(lambda x, work: fn(as_packed(x), work), x, work, scratch=[work]).ok


def takes_any_row_pitch(x):
    return x.as_strided(x.shape, (x.stride(0), 1)).clone()


@pytest.mark.parametrize(
    ("layouts", "ok"),
    [
        ("contiguous", True),
        (["cropped", "offset"], True),
        (lambda x: x.stride(-1) == 1, True),
        ({0: "cropped"}, True),
        (["cropped", "permuted"], False),
        (lambda x: x.stride(0) > 0, False),
    ],
)
def test_only_the_promised_layouts_are_tried(layouts, ok):
    report = check_layouts(takes_any_row_pitch, randn(3, 4), layouts=layouts)
    assert report.ok == ok
    assert "not tried" in report.notes[0]


def test_refusing_a_promised_layout_fails():
    assert check_layouts(torch.Tensor.view, randn(3, 4), -1).ok
    assert not check_layouts(torch.Tensor.view, randn(3, 4), -1, layouts="permuted").ok


def test_a_promise_for_one_argument_leaves_the_gradient_free():
    x = randn(3, 4).requires_grad_()
    assert not check_layouts(BadBackward.apply, x, layouts={0: "contiguous"}).ok


@pytest.mark.parametrize("layout", LAYOUTS)
def test_parametrized_as_the_chapter_shows(layout):
    report = check_layouts(as_packed, randn(2, 3, 4, 5), layouts=layout)
    assert report.ok == (layout in ("size_one", "offset", "misaligned"))
    assert not report.scope.startswith("0 ")


def test_stops_when_the_time_budget_runs_out():
    def slow(x):
        time.sleep(0.01)
        return x + 1

    report = check_layouts(slow, randn(3, 4), time_budget=0.01)
    assert report.scope == "1 layout of 1 shape, until time ran out"


ROWS = """
__global__ void rows(const unsigned char* x, unsigned char* out, long long d, long long a) {
  INDEX row = blockIdx.x, j = threadIdx.x, down = d, across = a;
  out[row * blockDim.x + j] = x[row * down + j * across];
}
"""


def copy_rows(index_type):
    def fn(x):
        out, source = x.new_empty(x.shape), ROWS.replace("INDEX", index_type)
        lab.run_kernel(source, grid=len(x), block=x.shape[1], x=x, out=out, d=x.stride(0), a=x.stride(1))
        return out

    return fn


def forty_bytes():
    return torch.arange(1, 41, dtype=torch.uint8, device=DEVICE).view(5, 8)


@pytest.mark.parametrize(("index_type", "power"), [("int", 31), ("unsigned", 32), ("long long", None)])
def test_finds_a_32_bit_offset_and_touches_few_pages(device, index_type, power):
    fn, x = copy_rows(index_type), forty_bytes()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    report = check_layouts(fn, x)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 2**18  # in KiB
    assert "not tried" not in words(report)
    if power is None:
        report.assert_ok()
    else:
        assert f"spread past 2^{power} along dim 0" in words(report)
        assert "32 bits" in words(report)
        assert_reproduces(report, fn, x)


@pytest.mark.parametrize(
    "op",
    [
        lambda x: x.select_scatter(x[0] + 1, 0, 1),
        lambda x: x.slice_scatter(x[:1] + 1, 0, 1, 2),
        lambda x: x.diagonal_scatter(x.diagonal() + 1),
    ],
)
def test_an_op_that_clones_a_whole_storage_is_not_run_on_gigabytes(op):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert "would have touched gigabytes" in words(check_layouts(op, torch.randn(3, 4)))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 2**18  # in KiB


def test_an_op_that_writes_outside_its_tensor_gets_no_huge_view():
    spans = []

    def fn(x):
        spans.append(Layout.of(x).span)
        x.as_strided((x.numel(),), (1,)).fill_(1)

    report = check_layouts(fn, torch.randn(3, 4))
    assert "STRAY WRITE" in str(report)
    assert "past 2^31 left out" in report.scope
    assert max(spans) < 2**20


def test_a_backward_pass_may_refuse_strides_past_32_bits():
    class Careful(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

        @staticmethod
        def backward(ctx, grad):
            if max(grad.stride()) >= 2**31:
                raise RuntimeError("the leading dimension must fit in an int")
            return 2 * grad

    report = check_layouts(Careful.apply, torch.randn(2, 3, requires_grad=True))
    report.assert_ok()
    assert "must fit in an int" in words(report)
    assert "past 2^31 left out" in report.scope
    assert "so those were not compared" in words(report)


def through_offsets(x, dtype):
    rows, columns = (torch.arange(size) * stride for size, stride in zip(x.shape, x.stride(), strict=True))
    offsets = (rows[:, None] + columns).to(dtype).flatten()
    return x.as_strided((Layout.of(x).span,), (1,)).index_select(0, offsets)


def through_strides(x, dtype):
    strides = torch.tensor(x.stride()).to(dtype if max(x.stride()) < 2**32 else torch.int64)
    return x.as_strided(x.shape, strides.tolist()) * 2


@pytest.mark.parametrize("fn", [through_offsets, through_strides])
def test_an_error_from_a_wrapped_offset_is_no_refusal(fn):
    x = randn(2, 2) if fn is through_strides else torch.randn(2, 2)  # On a GPU, a bad index is fatal.
    assert not check_layouts(fn, x, torch.int64).notes
    report = check_layouts(fn, x, torch.int32)
    assert not report.ok
    assert "an offset that has wrapped" in words(report)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_results_are_compared_though_the_backward_pass_has_no_room(dtype):
    def last_row(x):
        offset = int(torch.tensor((len(x) - 1) * x.stride(0)).to(dtype))
        return x.as_strided(x.shape[1:], x.stride()[1:], x.storage_offset() + offset) * 2

    report = check_layouts(last_row, torch.randn(3, 4, requires_grad=True), layouts="cropped")
    assert report.ok == (dtype == torch.int64)


def test_a_huge_example_is_tried_as_it_lies(device):
    view = torch.empty(2**31 + 8, dtype=torch.uint8, device=DEVICE).as_strided((5, 8), (2**29, 1))
    assert "32 bits" in words(check_layouts(copy_rows("int"), view.copy_(forty_bytes())))


def test_says_when_there_is_no_room_for_huge_views(monkeypatch):
    def full(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr(mmap, "mmap", full)
    report = check_layouts(torch.neg, torch.randn(3, 4))
    assert report.ok
    assert "offsets past 2^31 were not tried: 24 GiB could not be reserved" in words(report)


def test_an_op_that_goes_through_a_huge_views_span_is_stopped():
    x = randn(3, 4).requires_grad_()
    report = check_layouts(lambda x: x.as_strided(x.shape, x.stride()) * 2, x, layouts="stepped")
    assert report.ok
    assert "would have touched gigabytes" in words(report)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layouts": "sideways"}, "channels_last.*but got 'sideways'"),
        ({"layouts": 3}, "but got 3"),
        ({"layouts": {"y": "cropped"}}, "layouts= takes the position"),
        ({"scratch": 1}, r"The tensors are inputs\[0\]"),
        ({"scratch": torch.ones(2)}, "another tensor"),
        ({"time_budget": 0}, "seconds"),
        ({"tolerance": 2}, "relative error"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        check_layouts(torch.sin, torch.ones(3), **options)


def test_a_shape_that_gives_garbage_is_named():
    def garbage_for_one_column(x):
        return x * (2 if x.shape[1] > 1 else next(garbage))

    garbage = itertools.count()
    report = check_layouts(garbage_for_one_column, torch.randn(3, 4))
    assert "(3, 1), two runs on packed tensors disagreed" in " ".join(str(report).split())
