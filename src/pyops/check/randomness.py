"""Making a random function repeat itself, in every layout."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyops.check.internals import Interceptor, Op, is_plain
from pyops.check.nesting import map_tensors
from pyops.check.poison import packed

# These number their draws by coordinates already, and are too important to hide from the checkers.
DRAW_BY_COORDINATES = "attention", "rnn", "lstm", "gru"


class RandomState:
    """Where the default generators of torch, NumPy and Python stand now, and any `generators` besides.

    `numpy=False` leaves out NumPy's, which takes as long to import as a small model takes to check.
    """

    def __init__(self, generators: Iterable[torch.Generator] = (), *, numpy: bool = True) -> None:
        gpus = torch.cuda.default_generators
        self._torch = [(each, each.get_state()) for each in (torch.default_generator, *gpus, *generators)]
        self._python, self._numpy = random.getstate(), np.random.get_state() if numpy else None

    def restore(self) -> None:
        for generator, state in self._torch:
            # Setting a GPU's state, even to what it is, makes cuDNN's recurrent layers reseed their dropout.
            if not torch.equal(generator.get_state(), state):
                generator.set_state(state)
        random.setstate(self._python)
        if self._numpy:
            np.random.set_state(self._numpy)

    @property
    def torch_has_drawn(self) -> bool:
        return not all(torch.equal(generator.get_state(), state) for generator, state in self._torch)

    @property
    def has_drawn(self) -> bool:
        if self._numpy and not all(map(np.array_equal, np.random.get_state(), self._numpy)):
            return True
        return self.torch_has_drawn or random.getstate() != self._python

    @contextmanager
    def rewound(self) -> Iterator[None]:
        """Run the block from this state, and then carry on from the present one."""
        present = RandomState((generator for generator, _ in self._torch), numpy=bool(self._numpy))
        self.restore()
        try:
            yield
        finally:
            present.restore()


def draws_in_memory_order(op: Op) -> bool:
    return (
        op.is_seeded and op.namespace == "aten" and not any(word in op.name for word in DRAW_BY_COORDINATES)
    )


def draw_in_index_order(op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run a random op on packed copies, so that an element's draw does not depend on its address."""
    copies: dict[str, tuple[Tensor, Tensor]] = {}

    def pack(path: str, tensor: Tensor) -> Tensor:
        return copies.setdefault(path, (tensor, packed(tensor)))[1] if is_plain(tensor) else tensor

    def unpack(_: str, result: Tensor) -> Tensor:
        for original, copy in copies.values():
            if result is copy:
                return original
        like = next((original for original, _ in copies.values() if original.shape == result.shape), None)
        return result if like is None else torch.empty_like(like, dtype=result.dtype).copy_(result)

    positional = [map_tensors(x, pack, name) for name, x in zip(op.parameters, args, strict=False)]
    results = op.call(*positional, **{name: map_tensors(x, pack, name) for name, x in kwargs.items()})
    for name in op.written & copies.keys():
        original, copy = copies[name]
        (original if original.shape == copy.shape else original.resize_(copy.shape)).copy_(copy)
    return map_tensors(results, unpack)


class DrawsInIndexOrder(Interceptor):
    """torch deals random numbers in memory order, so one seed drops other elements of a transposed input."""

    def __init__(self) -> None:
        super().__init__()
        self.ops: list[str] = []  # the random ops that have run

    def intercept(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not op.is_seeded:
            return op.call(*args, **kwargs)
        before = RandomState()
        result = (
            draw_in_index_order(op, args, kwargs) if draws_in_memory_order(op) else op.call(*args, **kwargs)
        )
        if before.torch_has_drawn:
            self.ops.append(op.name)
        return result
