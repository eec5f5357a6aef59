"""Drawing pooling calls, and holding one to the plain reference."""

from typing import NamedTuple

import torch
from hypothesis import assume
from hypothesis import strategies as st

import pyops
from pyops.geometry import AdaptiveWindows, FixedWindows, Layout, packed_strides
from pyops.ops.pool import reference
from tests.support import DEVICE, FLAVOURS, assert_same, layouts, place, values


class Call(NamedTuple):
    kind: str  # "max" or "avg"
    leading: tuple
    windows: tuple
    options: tuple = ()  # an average's count_include_pad and divisor_override

    @property
    def shape(self):
        return (*self.leading, *(axis.length for axis in self.windows))

    def run(self, input, module=pyops, **extra):
        name = f"{self.kind}_pool{len(self.windows)}d"
        if isinstance(self.windows[0], AdaptiveWindows):
            return getattr(module, f"adaptive_{name}")(input, [a.outputs for a in self.windows], **extra)
        _, kernel, stride, padding, dilation, (ceil_mode, *_) = zip(*self.windows, strict=True)
        rest = (dilation, ceil_mode) if self.kind == "max" else (ceil_mode, *self.options)
        return getattr(module, name)(input, kernel, stride, padding, *rest, **extra)


def is_legal(axis):
    try:
        axis.check()
    except ValueError:
        return False
    return True


@st.composite
def calls(draw, kind, shapes=None, lengths=range(1, 10), leading=None, adaptive=False):
    """`shapes` fixes each axis's (kernel, stride, padding, dilation). Otherwise they are drawn too."""
    dims, ceil_mode = len(shapes) if shapes else draw(st.integers(1, 3)), draw(st.booleans())
    leading = leading or draw(st.sampled_from([(1,), (3,), (1, 1), (2, 1), (1, 3), (2, 3), (2, 4), (2, 8)]))
    windows = []
    for axis in range(dims):
        if adaptive:
            windows.append(AdaptiveWindows(draw(st.sampled_from(lengths)), draw(st.integers(1, 6))))
            continue
        if shapes:
            shape = shapes[axis]
        else:
            kernel, dilation = (
                draw(st.integers(1, 5)),
                draw(st.sampled_from([1, 1, 2, 3][: 4 if kind == "max" else 1])),
            )
            padding = draw(st.integers(0, ((kernel - 1) * dilation + 1) // 2))
            shape = kernel, draw(st.integers(1, 4)), padding, dilation
        legal = [found for n in lengths if is_legal(found := FixedWindows(n, *shape, ceil_mode))]
        assume(legal)
        windows.append(draw(st.sampled_from(legal)))
    options = ()
    if kind == "avg" and not adaptive:
        options = (draw(st.booleans()), draw(st.sampled_from([None, None, 3, -2])))[: min(dims, 2)]
    return Call(kind, leading, tuple(windows), options)


def channels_last(shape, dims):
    channel = len(shape) - dims - 1
    return Layout(shape, packed_strides(shape, [*range(channel), *range(channel + 1, len(shape)), channel]))


def draw_tensor(data, shape, dims, dtype, layout=None, device=DEVICE):
    """`layout` is "packed", "channels_last", "transposed", a Layout, or None for any."""
    named = {"packed": Layout(shape), "channels_last": channels_last(shape, dims)}
    named["transposed"] = Layout.of(torch.empty(*shape[:-2], shape[-1], shape[-2], device="meta").mT)
    layout = named.get(layout, layout) or data.draw(layouts(shape) | st.just(named["channels_last"]))
    flavour, seed = data.draw(st.sampled_from(FLAVOURS)), data.draw(st.integers(0, 99))
    return place(values(shape, dtype, flavour, seed), layout, device)


def assert_same_sums(actual, summed, terms):
    """`summed(terms)` in float64, to within one rounding and the error of adding in float32."""
    actual, expected = actual.detach().cpu(), summed(terms.double())
    assert actual.dtype == terms.dtype
    assert actual.shape == expected.shape
    is_finite = expected.isfinite()
    assert_same(actual.double().where(~is_finite, 0), expected.where(~is_finite, 0))
    limits, scale = torch.finfo(actual.dtype), summed(terms.double().nan_to_num(0, 0, 0).abs()).abs()
    adding = 16 * torch.finfo(torch.promote_types(actual.dtype, torch.float32)).eps * scale
    allowed = limits.eps / 2 * (expected.abs() + limits.smallest_normal) + adding
    assert ((actual.double() - expected).abs() <= allowed)[is_finite].all()


def check(data, call, dtype, mode, layout=None, device=DEVICE, grad_layout=None):
    """`mode` is "forward", "indices", "train", or "train with indices"."""
    dims, lengths = len(call.windows), call.shape[len(call.leading) :]
    placed = draw_tensor(data, call.shape, dims, dtype, layout, device)
    plain, input = placed.view.cpu(), placed.view.detach().requires_grad_("train" in mode)
    if call.kind == "avg":
        output = call.run(input)
        assert_same_sums(output, lambda terms: reference.avg_pool(terms, call.windows, *call.options), plain)
    else:
        expected, expected_indices = reference.max_pool(plain, call.windows)
        output = call.run(input, return_indices="indices" in mode)
        if "indices" in mode:
            output, indices = output
            assert_same(indices, expected_indices)
        assert_same(output, expected)
    if "train" in mode:

        def handed_down(grad):
            if call.kind == "avg":
                return reference.avg_pool_backward(grad, call.windows, *call.options)
            return reference.add_at(grad, expected_indices, lengths)

        grad = draw_tensor(data, output.shape, dims, dtype, grad_layout or layout, device)
        assert_same_sums(torch.autograd.grad(output, input, grad.view)[0], handed_down, grad.view.cpu())
        grad.assert_untouched()
    placed.assert_untouched()
