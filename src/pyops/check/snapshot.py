"""Putting the caller's modules, optimizers and tensors back as they were."""

from __future__ import annotations

import functools
import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pyops.check.internals import is_plain, own_buffers, own_parameters
from pyops.check.nesting import children_of
from pyops.check.poison import distinct_elements, same_bits

# A function may refer to a whole data set. Its model is never buried that deep, or in so long a list.
MOST_OBJECTS_SEARCHED, LONGEST_CONTAINER_SEARCHED = 2000, 200


class Snapshot:
    """What it is asked to keep, as it was when it was first asked."""

    def __init__(self) -> None:
        self._values: dict[object, tuple[Tensor, Tensor]] = {}
        self._leaves: dict[int, tuple[Tensor, Tensor, Tensor | None]] = {}
        self._containers: dict[int, tuple[Any, Any]] = {}

    def keep_values(self, tensor: Tensor) -> None:
        if is_plain(tensor):
            key = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
            if key not in self._values:
                # Writing through `.data` leaves alone the version counter, which autograd watches.
                elements = distinct_elements(tensor.data)
                self._values[key] = elements, elements.clone()

    def keep_leaf(self, leaf: Tensor) -> None:
        """Keep which tensors are its `.data` and its `.grad`, but not their values."""
        if id(leaf) not in self._leaves and not nn.parameter.is_lazy(leaf):
            self._leaves[id(leaf)] = leaf, leaf.data, leaf.grad

    def keep_module(self, root: nn.Module) -> None:
        """Keep its attributes and the values of its buffers. Parameters are large, and seldom written."""
        for module in root.modules():
            # A lazy module's first call makes it another class, which cannot be undone.
            if id(vars(module)) in self._containers or isinstance(module, nn.modules.lazy.LazyModuleMixin):
                continue
            self._keep_container(vars(module))
            for value in (*vars(module).values(), *own_buffers(module).values()):
                if type(value) in (dict, list):
                    self._keep_container(value)
                elif isinstance(value, Tensor):
                    self.keep_values(value)
            for parameter in own_parameters(module).values():
                self.keep_leaf(parameter)

    def keep_optimizer(self, optimizer: Optimizer) -> None:
        for container in optimizer.state, *optimizer.state.values(), *optimizer.param_groups:
            self._keep_container(container)
        for group in optimizer.param_groups:
            for parameter in group["params"]:
                self.keep_leaf(parameter)

    def _keep_container(self, container: Any) -> None:
        self._containers.setdefault(id(container), (container, container.copy()))

    def restore(self) -> None:
        for container, contents in self._containers.values():
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(contents)
        for leaf, data, gradient in self._leaves.values():
            if is_plain(leaf) and not leaf.is_set_to(data):
                leaf.data = data
            leaf.grad = gradient
        with torch.inference_mode():
            # Views may overlap, so the oldest copy is written last.
            for elements, values in reversed(self._values.values()):
                # CPU memory may be read-only, as a mapped file is. On a GPU, asking costs more than writing.
                if elements.is_cuda or not same_bits(elements, values):
                    elements.copy_(values)


def within_reach(*roots: object) -> Iterator[nn.Module | Optimizer]:
    """The modules and optimizers that `roots` are, hold, or as functions refer to by name."""
    pending: deque[object] = deque(roots)
    seen: dict[int, object] = {}
    while pending and len(seen) < MOST_OBJECTS_SEARCHED:
        value = pending.popleft()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, nn.Module | Optimizer):
            yield value
        elif _is_function(value):
            pending += _referred_to(value)
        elif not (
            isinstance(value, Mapping | list | tuple | deque | set | frozenset)
            and len(value) > LONGEST_CONTAINER_SEARCHED
        ):
            pending += (child for _, child in children_of(value) or ())


def _is_function(value: object) -> bool:
    return inspect.isfunction(value) or inspect.ismethod(value) or isinstance(value, functools.partial)


def _referred_to(function: Any) -> list[object]:
    if isinstance(function, functools.partial):
        return [function.func, function.args, function.keywords]
    if inspect.ismethod(function):
        return [function.__self__, function.__func__]
    found = [function.__defaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The variable has no value yet.
            found.append(cell.cell_contents)
    if (function.__module__ or "").partition(".")[0] not in ("torch", "pyops"):
        found += [function.__globals__.get(name) for name in function.__code__.co_names]
    return found
