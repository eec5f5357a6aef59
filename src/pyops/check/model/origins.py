"""Which tensors have an unusual layout, and where each got it."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from pyops.check.internals import Op, is_plain
from pyops.check.model.sites import Site, Sites
from pyops.geometry import packed_strides

STEPS_NAMED = 3

# A tensor's address, sizes and strides, which survive its being saved for the backward pass.
Key = tuple[int, tuple[int, ...], tuple[int, ...]]

_fresh_strides = functools.lru_cache(maxsize=4096)(packed_strides)


def _key_if_unusual(tensor: Tensor) -> Key | None:
    try:
        sizes, strides = tensor.shape, tensor.stride()
        if strides == _fresh_strides(sizes) and not tensor.storage_offset():
            return None
        return None if 0 in sizes else (tensor.data_ptr(), sizes, strides)
    except (RuntimeError, TypeError):
        return None  # A sparse, nested or lazy tensor has no address, or no sizes that are plain numbers.


def is_unusual(tensor: Tensor) -> bool:
    """Whether a fresh tensor of its sizes would lie in its storage in another way.

    This is stricter than `is_contiguous`, which overlooks the offset and the strides of size-1 dims.
    """
    return is_plain(tensor) and _key_if_unusual(tensor) is not None


@dataclass(slots=True, eq=False, repr=False)
class Origin:
    """`maker`, an op or a name, made the tensor at `key`. `sources` are the origins of its unusual inputs.

    A step makes thousands of these and a finding reads one, so only `sentences` works out what they mean.
    """

    key: Key
    maker: Op | str
    site: Site | None = None
    sources: Sequence[Origin] = ()

    def sentences(self) -> Iterator[str]:
        for place, (step, heir) in enumerate(reversed(self._latest_steps())):
            kept = f"; {heir} passed its layout on" if heir else ""
            if step.site is None:
                yield f"{step.maker} came that way{kept}"
            else:
                line, module, backward = step.site
                where = " in the backward pass" * backward + f" in {module}" * bool(module)
                where += f", at {line.with_code()}" if line else ""
                yield f"{'then ' * (place > 0)}{step.maker}{where}{kept}"

    def _latest_steps(self) -> list[tuple[Origin, str]]:
        """What shaped the layout, latest first, each with the last op to hand it on to a new tensor."""
        steps: list[tuple[Origin, str]] = []
        step: Origin | None = self
        heir = ""
        while step and len(steps) < STEPS_NAMED:
            is_view = isinstance(step.maker, Op) and step.maker.is_view
            models = [x for x in step.sources if not is_view and _same_order(x.key, step.key)]
            if models:
                step, heir = models[0], heir or str(step.maker)
            else:
                steps.append((step, heir))
                step, heir = step.sources[0] if is_view and step.sources else None, ""
        return steps


class Origins:
    def __init__(self, sites: Sites) -> None:
        self._sites = sites
        self._known: dict[Key, Origin] = {}

    def name(self, tensor: Tensor, name: str) -> None:
        if is_plain(tensor) and (key := _key_if_unusual(tensor)):
            self._known.setdefault(key, Origin(key, name))

    def of(self, tensors: Iterable[Tensor]) -> list[Origin]:
        """The origins of those of the tensors that are unusual."""
        origins = []
        for tensor in tensors:
            if key := _key_if_unusual(tensor):
                if key not in self._known:
                    self._known[key] = Origin(key, "a tensor from outside the step")
                origins.append(self._known[key])
        return origins

    def note(self, op: Op, sources: Sequence[Origin], results: Iterable[Tensor]) -> None:
        """Record the origins of the results of the op that is being called."""
        for result in results:
            # An in-place op, or a view that changes nothing, leaves a tensor the origin that it had.
            if (key := _key_if_unusual(result)) and self._known.get(key) not in sources:
                self._known[key] = Origin(key, op, self._sites.here(), sources)


def _same_order(source: Key, result: Key) -> bool:
    """Whether the dims of `result` that matter lie in memory in the order of those of `source`."""
    (_, sizes, strides), (_, new_sizes, new_strides) = source, result
    if len(sizes) != len(new_sizes) or strides == packed_strides(sizes):
        return False
    dims = [dim for dim, size in enumerate(sizes) if size > 1 and new_sizes[dim] > 1]
    return sorted(dims, key=strides.__getitem__) == sorted(dims, key=new_strides.__getitem__)
