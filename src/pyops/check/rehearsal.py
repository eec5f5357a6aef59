"""Trying a changed example, whose indices may now be out of range, without harm to the process."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from torch import Tensor

from pyops.check.internals import Interceptor, Op
from pyops.check.nesting import map_tensors, tensors_in
from pyops.check.poison import INDEX_DTYPES
from pyops.check.trial import Example


def strands_indices(whole: Example, cut: Example) -> bool:
    """Whether the cut shortens what an integer input seems to count in, to below its values.

    A raw kernel would follow such indices outside its own outputs, where no margin of ours lies. What they
    count in is guessed: the extent of another input that holds them most snugly, as indices or as lengths.
    """
    for name, indices in whole.inputs.items():
        if indices.dtype not in INDEX_DTYPES or not indices.numel():
            continue
        extents = [
            pair
            for other, x in whole.inputs.items()
            if other != name
            for pair in zip(_extents(x), _extents(cut.inputs[other]), strict=True)
        ]
        top, top_left = int(indices.max()), int(cut.inputs[name].max())
        for least in top, top + 1:
            before, after = min((pair for pair in extents if pair[0] >= least), default=(0, 0))
            if after < before and after <= top_left:
                return True
    return False


def _extents(tensor: Tensor) -> list[int]:
    """What an index may count in: one dim, or the last few together."""
    return [*tensor.shape, *(math.prod(tensor.shape[dim:]) for dim in range(1, tensor.dim() - 1))]


def rehearsing(tensors: Mapping[str, Tensor]) -> AbstractContextManager[object]:
    """Surrounds a first call on these tensors, if their indices are not the caller's own."""
    return _IndexingRehearsal().intercepting() if any(x.is_cuda for x in tensors.values()) else nullcontext()


class _IndexingRehearsal(Interceptor):
    """Runs each torch op that takes indices on the CPU first.

    Cutting a tensor can leave indices, even ones that the function holds itself, out of range. On the CPU
    that is an exception. On a GPU it is a failed assertion, after which the process can run no more CUDA.
    """

    def intercept(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        tensors = tensors_in((args, kwargs)).values()
        indexes = any(x.dtype in INDEX_DTYPES for x in tensors) and any(x.is_cuda for x in tensors)
        # A storage cannot be moved to the CPU with its tensor, and setting one reads no index.
        if indexes and op.namespace == "aten" and op.name != "set_":
            cpu_args, cpu_kwargs = map_tensors((args, kwargs), lambda _, x: x.to("cpu", copy=True))
            with suppress(NotImplementedError):  # An op that only the GPU has cannot be rehearsed.
                op.call(*cpu_args, **cpu_kwargs)
        return op.call(*args, **kwargs)
