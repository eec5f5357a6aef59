"""The call that `check_layouts` repeats: a function, its arguments, and the state that it starts from."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

import torch
from torch import Tensor, nn

from pyops.check.internals import is_plain, own_buffers, own_parameters
from pyops.check.nesting import child_path, keyword_source, map_tensors, source_of, tensors_in, walk
from pyops.check.randomness import DrawsInIndexOrder, RandomState
from pyops.check.snapshot import Snapshot, within_reach

# One argument, by its position, by its keyword, or as the tensor itself.
Argument = int | str | Tensor


class Target:
    """`fn(*inputs, **kwargs)`. Its `tensors` are named by their paths, such as `inputs[0]` or `fn.weight`.

    Those that lie in an object are `held`: a call can't be passed others, so it swaps their `.data`.
    Those that belong to a module, or to `fn` itself, are its `state`.
    """

    def __init__(
        self, fn: Callable[..., object], inputs: tuple[object, ...], kwargs: dict[str, object]
    ) -> None:
        self._fn, self._inputs, self._kwargs = fn, inputs, kwargs
        self._snapshot = Snapshot()
        passed = tensors_in(inputs, "inputs") | tensors_in(kwargs, "kwargs")
        arguments = dict(walk(inputs, "inputs")) | dict(walk(kwargs, "kwargs"))
        own = dict(walk(fn.__self__, "fn.__self__") if inspect.ismethod(fn) else walk(fn, "fn"))
        given = own | arguments
        self.gapless: set[str] = set()  # the state that some of torch's kernels can't take with gaps
        custom: set[str] = set()
        stepped: dict[str, Tensor] = {}
        self._modules: dict[str, nn.Module] = {}
        for path, owner in (dict(within_reach(fn, inputs, kwargs)) | given).items():
            if isinstance(owner, nn.Module):
                self._modules[path] = owner
                self._snapshot.keep_module(owner)
                for name, tensor, layer in tensors_of(owner, path):
                    if not tensor.is_leaf:
                        continue  # An earlier forward pass left it behind.
                    own[name] = tensor
                    if _takes_no_gaps(layer):
                        self.gapless.add(name)
                    elif not type(layer).__module__.startswith("torch."):
                        custom.add(name)
            elif isinstance(owner, torch.optim.Optimizer):
                self._snapshot.keep_optimizer(owner, values=True)
                for place, group in enumerate(owner.param_groups):
                    stepped |= tensors_in(group["params"], f"{path}.param_groups[{place}]['params']")
        found, seen = dict(passed), set(map(id, passed.values()))
        for name, x in (arguments | own).items():
            if isinstance(x, Tensor) and id(x) not in seen and not nn.parameter.is_lazy(x):
                found[name] = x
                seen.add(id(x))
        found = found or stepped  # as in `check_layouts(optimizer.step)`
        self.tensors = {name: x for name, x in found.items() if is_plain(x)}
        self.unvaried = [name for name in found if name not in self.tensors]
        if not found:
            raise TypeError("check_layouts needs an example to vary: check_layouts(fn, x, ...)")
        if not self.tensors:
            raise TypeError(f"{self.unvaried[0]} {HAS_NO_STRIDES}; pass a plain tensor with values")
        self.held = {name: x for name, x in self.tensors.items() if name not in passed}
        self.state = self.held.keys() - arguments.keys()
        self.gradients = {name: x.grad for name, x in self.tensors.items() if x.is_leaf}
        # The state of the caller's own layers, which gets more layouts than the rest.
        self.custom = custom & self.state
        # Under no_grad, a module that fn only refers to may be one that has no backward pass.
        roots = tuple(f"{path}{end}" for path, x in given.items() if isinstance(x, nn.Module) for end in ".[")
        self.trains = torch.is_grad_enabled()
        self.differentiated = tuple(
            name
            for name, x in self.tensors.items()
            if x.requires_grad
            and (name not in self.state or self.trains or name.startswith(roots))
            and not (name in self.held and x.is_inference())
        )
        for path, holder in given.items():
            if any(name.startswith((f"{path}.", f"{path}[")) for name in self.held):
                self._snapshot.keep_holder(holder)  # Or `batch.x = batch.x.contiguous()` would last.
        self._passed: tuple[tuple[object, ...], dict[str, object]] = (), {}  # to the call that is running
        self.scratch: set[str] = set()
        self.draws = False  # whether fn has been seen to draw from torch's generators
        self._random = RandomState(x for x in arguments.values() if isinstance(x, torch.Generator))

    def __call__(self, tensors: Mapping[str, Tensor]) -> object:
        for name, held in self.held.items():
            held.data = tensors[name]
        for name, gradient in self.gradients.items():
            # fn may add to the gradient, so it gets a copy, laid out as autograd would make it.
            if is_plain(gradient):
                x = self.held.get(name, tensors[name])
                part = gradient[tuple(map(slice, x.shape))]
                x.grad = torch.empty_like(x).copy_(part) if part.shape == x.shape else None
        inputs = map_tensors(self._inputs, tensors.get, "inputs")
        kwargs = map_tensors(self._kwargs, tensors.get, "kwargs")
        self._passed = inputs, kwargs
        return self._fn(*inputs, **kwargs)

    def tensors_now(self) -> dict[str, Tensor]:
        """What lies at the paths of its tensors after a call, which may have put others there."""
        inputs, kwargs = self._passed
        now = dict(walk(inputs, "inputs")) | dict(walk(kwargs, "kwargs"))
        now |= {name: x for path, root in self._modules.items() for name, x, _ in tensors_of(root, path)}
        return {name: x for name in self.tensors if is_plain(x := now.get(name))}

    @contextmanager
    def afresh(self) -> Iterator[list[str]]:
        """Surrounds both passes of one call, so that the next starts from the same seed and state.

        Yields a list that fills with the names of the ops that draw.
        """
        drawing, originals = DrawsInIndexOrder(), [(x, x.data) for x in self.held.values()]
        torch.clear_autocast_cache()  # It may hold casts of the parameters in another layout.
        try:
            with drawing.intercepting() if self.draws else nullcontext():
                yield drawing.ops
        finally:
            for held, data in originals:
                held.data = data
            for name, gradient in self.gradients.items():
                self.tensors[name].grad = gradient
            self._passed = (), {}
            torch.clear_autocast_cache()
            self.draws = self.draws or self._random.torch_has_drawn
            self._random.restore()
            self._snapshot.restore()

    def names(self, option: str, arguments: Argument | Iterable[Argument]) -> set[str]:
        """The names of the tensors in `arguments`, which the caller gave for `option`."""
        names: set[str] = set()
        for argument in [arguments] if isinstance(arguments, Argument) else arguments:
            if isinstance(argument, Tensor):
                found = {name for name, x in self.tensors.items() if x is argument}
            else:
                path = f"{'kwargs' if isinstance(argument, str) else 'inputs'}[{argument!r}]"
                found = {name for name in self.tensors if name.startswith(path)}
            if not found:
                given = "another tensor" if isinstance(argument, Tensor) else repr(argument)
                raise ValueError(
                    f"{option}= takes the position or the keyword of a tensor argument, or that tensor, but "
                    f"got {given}. The tensors are {', '.join(self.tensors)}"
                )
            names |= found
        return names

    def source(self, variables: Mapping[str, str]) -> str:
        """The call as Python source, with `variables` in the place of the tensors that they name."""

        def written(value: object, path: str) -> str:
            return source_of(value, path, lambda where, _: variables.get(where, where))

        parts = [written(x, f"inputs[{place}]") for place, x in enumerate(self._inputs)]
        parts += [keyword_source(key, written(x, f"kwargs[{key!r}]")) for key, x in self._kwargs.items()]
        return f"fn({', '.join(parts)})"


HAS_NO_STRIDES = "is sparse, nested, quantized, meta or a wrapper of other tensors"


def check_callable(fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"fn must be a function or a module, not {type(fn).__name__}")


def tensors_of(root: nn.Module, path: str) -> Iterator[tuple[str, Tensor, nn.Module]]:
    """Parameters, buffers and plain attributes."""
    for prefix, layer in root.named_modules():
        for name, x in (own_parameters(layer) | own_buffers(layer) | vars(layer)).items():
            if isinstance(x, Tensor):
                yield child_path(child_path(path, prefix), name), x, layer


def _takes_no_gaps(layer: nn.Module) -> bool:
    """Of torch's own layers, only batch norm is known to mind them."""
    return any(kind.__module__ == nn.BatchNorm1d.__module__ for kind in type(layer).__mro__)
