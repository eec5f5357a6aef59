"""What every pooling function calls: it checks the arguments, and then calls an op of `binding`.

On a small tensor the way through torch's dispatcher takes longer than the kernel, so a plain call has two
shortcuts: straight to the planner, and in training through `Pooling`, which records the gradient. Whatever
the planner refuses goes the long way, which takes rarer spellings and explains the rest.
"""

from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch.nn import functional

import pyops.ops.pool
from pyops.errors import ArgumentError
from pyops.launch.planner import PLANNER
from pyops.ops import tools
from pyops.ops.pool import arguments, binding
from pyops.ops.pool.rule import Rule
from pyops.ops.tensors import check_dtype, check_tensor
from pyops.runtime import current_emulation, following
from pyops.torch_internals import dispatcher_is_idle, is_disguised, unwrapped_apply

Window = tuple[Any, ...]  # a fixed window's five arguments, or `output_size` alone, as the user spelled them
Averaging = tuple[bool, int] | None  # the fields of an `Average`, or None for a maximum


def _is_direct(tensor: Tensor) -> bool:
    """Whether the kernels may read the tensor as it is. The planner refuses one that is sparse or nested."""
    return (
        dispatcher_is_idle()
        and type(tensor) is Tensor
        and (tensor.is_cuda or (tensor.is_cpu and current_emulation() is not None))
        and not is_disguised(tensor)
    )


def _checked_rule(dims: int, input: Tensor, window: Window) -> Rule:
    if len(window) == 1:
        return arguments.adaptive_rule(input, dims, *window)
    return arguments.fixed_rule(dims, *window)


class Pooling(torch.autograd.Function):
    """A first derivative with one call of the planner each way. Any other is left to the ops of `binding`."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, call: tuple[int, Window, Averaging]) -> Tensor:
        output, argmax, ctx.call = PLANNER.pool_for_training(input, *call)
        ctx.emulation = current_emulation()
        ctx.save_for_backward(argmax)
        return output

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (argmax,) = ctx.saved_tensors
        if _is_direct(grad) and not is_grad_enabled() and ctx.emulation is current_emulation():
            try:
                return PLANNER.pool_backward(grad, argmax, *ctx.call), None
            except ArgumentError:
                pass
        *layout, rule, average = ctx.call
        with following(ctx.emulation):
            if average is None:
                return binding.max_pool_backward(grad, argmax, *layout, *rule), None
            return binding.avg_pool_backward(grad, *average, *layout, *rule), None


_pool_and_record = unwrapped_apply(Pooling)


def _public_call(dims: int, window: Window, average: Averaging, return_indices: bool) -> tuple[str, Window]:
    """The function that the user called, by its name in pyops and in torch, and its arguments after input."""
    prefix = "adaptive_" if len(window) == 1 else ""
    if average is None:
        return f"{prefix}max_pool{dims}d", (*window, return_indices)
    if prefix:
        return f"adaptive_avg_pool{dims}d", window
    divisor = (average[1],) if average[1] else ()
    return f"avg_pool{dims}d", (*window[:3], window[4], average[0], *divisor)


def _is_mean_of_odd_rank(dims: int, input: object, output_size: arguments.OutputSize) -> bool:
    """torch computes an adaptive average of one output as a mean, so it takes any number of leading dims."""
    if not isinstance(input, Tensor) or not (input.ndim == dims or input.ndim > dims + 2):
        return False
    return all(size == 1 for size in arguments.adaptive_rule(input, dims, output_size).output_size)


def _mean(input: Tensor, average: tuple[bool, int], rule: Rule) -> Tensor:
    check_tensor("input", input)
    check_dtype("input", input.dtype, floats_only=True)
    return binding.avg_pool(input.unsqueeze(0), *average, *rule).squeeze(0)


def pool(dims: int, input: Tensor, window: Window, average: Averaging, return_indices: bool) -> Any:
    if _is_direct(input) and dims < input.ndim <= dims + 2:
        try:
            if not (input.requires_grad and is_grad_enabled()):
                return PLANNER.pool(input, dims, window, average, True if return_indices else None)
            if not return_indices:
                return _pool_and_record(input, (dims, window, average))
        except TypeError:  # An ArgumentError is one too.
            pass
    name, public = _public_call(dims, window, average, return_indices)
    if (node := tools.fx_node(getattr(pyops.ops.pool, name), input, *public)) is not None:
        return node
    if tools.is_for_torch(input):
        return getattr(functional, name)(input, *public)
    if average is not None and len(window) == 1 and _is_mean_of_odd_rank(dims, input, *window):
        return _mean(input, average, _checked_rule(dims, input, window))
    arguments.check_input(input, dims, floats_only=average is not None)
    rule = _checked_rule(dims, input, window)
    if average is not None:
        return binding.avg_pool(input, *average, *rule)
    if return_indices:
        return binding.max_pool_with_argmax(input, True, *rule)
    return binding.max_pool(input, *rule)
