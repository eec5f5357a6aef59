"""Making a function an op of torch's: seen by the compiler, by autograd and by torch.func."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from pyops import torch_internals
from pyops._planner import check_storage
from pyops.ops.tools import is_exporting_to_onnx
from pyops.runtime import current_emulation, following, runs_kernels
from pyops.torch_internals import SingleLevelAutograd, dispatcher_is_idle, is_plain

Function = Callable[..., Any]
_library = torch.library.Library("pyops", "FRAGMENT")


class _ThreadState(threading.local):
    is_inside_cpu_op = False


_thread = _ThreadState()


def is_inside_cpu_op() -> bool:
    """Our ops on plain CPU tensors call torch's, and `override()` must not send those calls back to us."""
    return _thread.is_inside_cpu_op


def define(
    schema: str,
    *,
    kernels: Function,
    cpu: Function,
    fake: Function,
    vmap: Function,
    save: Callable[[Any, tuple[Any, ...], Any], None] | None = None,
    backward: Callable[..., Tensor] | None = None,
    with_gradient: Function | None = None,
    for_onnx: Function | None = None,
) -> Function:
    """Register `pyops::<schema>` and return a function that calls it with positional arguments.

    `kernels` serves CUDA tensors and the emulator, `cpu` serves other CPU tensors, and `fake` makes the
    outputs without computing them. `vmap` is as for `torch.library.register_vmap`.
    `save(ctx, inputs, output)` and `backward(ctx, *grads)` give the gradient of the first argument.
    `with_gradient` may compute the op by other ops, where that is a faster way to the same gradient.
    `for_onnx` computes it by torch's ops, for the ONNX exporter.
    """
    name = _library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    overload = getattr(torch.ops.pyops, name).default
    parameters = map(str.split, schema[len(name) + 1 : schema.index(") ->")].split(", "))
    tensors = {place: label for place, (kind, label) in enumerate(parameters) if kind.startswith("Tensor")}

    def run(*arguments: Any) -> Any:
        if runs_kernels(arguments[0]):
            return kernels(*arguments)
        for place, label in tensors.items():
            check_storage(label, arguments[place])
        before, _thread.is_inside_cpu_op = _thread.is_inside_cpu_op, True
        try:
            return cpu(*arguments)
        finally:
            _thread.is_inside_cpu_op = before

    _library.impl(name, run, "CPU")
    # A new torch passes an empty tuple of keywords, which the planner's own functions refuse.
    _library.impl(name, lambda *arguments: kernels(*arguments), "CUDA")
    torch.library.register_fake(overload, fake, lib=_library)
    torch.library.register_vmap(overload, vmap, lib=_library)
    if save is None or backward is None:
        # Such an op writes to an argument, and only the dispatcher marks that tensor as changed.
        called: Function = overload
        return called
    recorded = _register_gradient(name, overload, run, save, backward, with_gradient)

    def call(*arguments: Any) -> Any:
        # If the dispatcher would only hand the call back, skip it: it takes longer than a small kernel.
        if not dispatcher_is_idle():
            if for_onnx is not None and is_exporting_to_onnx():
                return for_onnx(*arguments)
            return overload(*arguments)
        for place in tensors:
            if not is_plain(arguments[place]):
                return overload(*arguments)
        if arguments[0].requires_grad and torch.is_grad_enabled():
            return recorded(*arguments)
        return run(*arguments)

    return call


def _register_gradient(
    name: str,
    overload: Any,
    run: Function,
    save: Function,
    gradient: Function,
    with_gradient: Function | None,
) -> Function:
    """Returns a function that runs the op and records its gradient, for when the dispatcher is idle."""

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.emulation, ctx.no_gradients = current_emulation(), (None,) * (len(inputs) - 1)
        # Otherwise autograd would fill a tensor of zeros as the gradient of the indices.
        ctx.set_materialize_grads(False)
        save(ctx, inputs, output)

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if grads[0] is None:
            return None, *ctx.no_gradients
        if ctx.emulation is current_emulation():
            return gradient(ctx, *grads), *ctx.no_gradients
        with following(ctx.emulation):
            return gradient(ctx, *grads), *ctx.no_gradients

    autograd = torch_internals.SINGLE_LEVEL
    if autograd is None:
        torch.library.register_autograd(overload, backward, setup_context=remember, lib=_library)
        called: Function = overload
        return called
    function = _single_level_function(autograd, name, overload, run, remember, backward)

    def kernel(*arguments: Any) -> Any:
        if (
            not (torch.is_grad_enabled() and arguments[0].requires_grad)
            and not torch_internals.may_have_tangents()
        ):
            with autograd.below_autograd():
                return overload(*arguments)
        if with_gradient is not None:
            return with_gradient(*arguments)
        with autograd.allowing_function():
            return function.apply(*arguments, (torch.is_grad_enabled(), autograd.is_forward_mode_enabled()))

    _library.impl(name, kernel, "Autograd")
    return with_gradient or (lambda *arguments: function.apply(*arguments, None))


def _single_level_function(
    autograd: SingleLevelAutograd,
    name: str,
    overload: Any,
    run: Function,
    remember: Function,
    gradients: Function,
) -> Any:
    """What torch's own ops do in C++.

    `torch.library.register_autograd` would make torch.func.grad raise and torch.func.jvp return zeros.
    The function's last argument holds the caller's two grad modes, or is None to skip the dispatcher.
    """

    def forward(ctx: Any, *arguments: Any) -> Any:
        inputs, modes = arguments[:-1], arguments[-1]
        if modes is None:
            output = run(*inputs)
        else:
            with (
                torch.set_grad_enabled(modes[0]),
                autograd.set_forward_mode(modes[1]),
                autograd.below_autograd(),
            ):
                output = overload(*inputs)
        remember(ctx, inputs, output)
        return output

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        return *gradients(ctx, *grads), None

    def jvp(ctx: Any, *tangents: Tensor) -> None:
        raise NotImplementedError(
            f"pyops::{name} has no forward-mode derivative; use backward, torch.func.grad or jacrev"
        )

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward), "jvp": staticmethod(jvp)}
    return type(name.title().replace("_", ""), (autograd.Function,), methods)


def batch_first(size: int, tensor: Tensor, dim: int | None) -> Tensor:
    """For a vmap rule: a view with the mapped dim in front, broadcast if the tensor has none."""
    return tensor.expand(size, *tensor.shape) if dim is None else tensor.movedim(dim, 0)


def batched_alike(info: Any, dims: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
    """For a vmap rule: the arguments, with the mapped dim in front of every tensor."""
    return [
        batch_first(info.batch_size, argument, dim) if isinstance(argument, Tensor) else argument
        for argument, dim in zip(arguments, dims, strict=True)
    ]
