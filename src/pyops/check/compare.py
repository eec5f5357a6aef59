"""Telling a wrong answer from one that only rounds, or breaks a tie, another way."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pyops.check.poison import INDEX_DTYPES, same_bits
from pyops.geometry import ceil_div

# A change of summation order costs far less than these; a wrong address costs far more.
TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}
EIGHT_BIT_TOLERANCE = 0.13
TF32_TOLERANCE = 4e-3  # By default, CUDA convolutions keep only 10 bits of each float32's fraction.
NOISE_MARGIN = 4
SAMPLE_SIZE = 1024
ORDINARY = np.array([1e-300, 1e30])  # Magnitudes outside this range say nothing of a tensor's scale.
MOST_ELEMENTS_FETCHED = 8192
NUDGE_PERIOD = 65521  # A prime, so that the pattern of nudges does not line up with the rows of a tensor.


def is_inexact(value: object) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not 0 <= tolerance < 1:
        raise ValueError(f"tolerance={tolerance} is a relative error, and must be at least 0 and below 1")


def tolerance_for(values: Iterable[object]) -> float:
    """The relative error to allow a computation, from the coarsest dtype in sight."""
    allowed = [TOLERANCES[torch.float64]]
    for dtype, on_gpu in {(x.dtype, x.is_cuda) for x in values if isinstance(x, Tensor)}:
        if dtype.is_floating_point or dtype.is_complex:
            real, kind = dtype.to_real(), "cuda" if on_gpu else "cpu"
            if real != torch.float64 and torch.is_autocast_enabled(kind):
                real = torch.get_autocast_dtype(kind)
            tf32 = real == torch.float32 and on_gpu
            allowed.append(TF32_TOLERANCE if tf32 else TOLERANCES.get(real, EIGHT_BIT_TOLERANCE))
    return max(allowed)


def alike(got: object, expected: object) -> bool:
    """Whether two tensors can be compared element by element."""
    if not (isinstance(got, Tensor) and isinstance(expected, Tensor)):
        return False
    return (got.shape, got.dtype, got.device) == (expected.shape, expected.dtype, expected.device)


def widened(tensor: Tensor) -> Tensor:
    """In at least single precision, whose rounding is far below any tolerance of a narrower dtype."""
    if tensor.dtype in (torch.float32, torch.float64, torch.complex128):
        return tensor
    return tensor.to(torch.complex64 if tensor.is_complex() else torch.float32)


def wrong_elements(got: Tensor, expected: Tensor, tolerance: float) -> Tensor:
    if not is_inexact(expected):
        return got != expected
    got, expected = widened(got), widened(expected)
    # A sum that cancels keeps the rounding of its terms, so small results get a typical one's allowance.
    return ~torch.isclose(got, expected, rtol=tolerance, atol=tolerance * typical(expected), equal_nan=True)


def typical(values: Tensor) -> float:
    """The median magnitude, leaving out zeros and the huge values that stand for "masked"."""
    sample = _in_memory_order(values).reshape(-1)
    if (step := values.numel() // SAMPLE_SIZE | 1) > 1:
        sample = sample[::step]
    sizes = np.abs(widened(sample).numpy(force=True))
    sizes.sort()
    first, last = sizes.searchsorted(ORDINARY).tolist()
    return float(sizes[(first + last - 1) // 2]) if first < last else 0.0


def _in_memory_order(tensor: Tensor) -> Tensor:
    if tensor.is_contiguous():
        return tensor
    return tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True))


def _fetched(tensor: Tensor) -> Tensor:
    """A small tensor is compared on the CPU: a launch, or a wait for the GPU, costs more than the work."""
    return tensor.cpu() if tensor.is_cuda and tensor.numel() <= MOST_ELEMENTS_FETCHED else tensor


def _largest_error(got: Tensor, expected: Tensor) -> float:
    """NaN if any difference is."""
    if got.is_cuda:
        return float(torch.dist(expected, got, math.inf))  # This is one wait, but on the CPU it is slow.
    if got.stride() == expected.stride() and torch.equal(got, expected):
        return 0.0
    lowest, highest = _in_memory_order(expected - got).aminmax()
    return max(-float(lowest), float(highest))


def agree(got: Tensor, expected: Tensor, tolerance: float) -> bool:
    """`not wrong_elements(...).any()`, in few passes over memory: `check_ops` asks this after most ops."""
    got, expected = _fetched(got), _fetched(expected)
    if got.dtype in TOLERANCES and got.numel():
        largest = _largest_error(got, expected)
        if largest == 0 or largest <= (allowance := tolerance * typical(expected)):
            return True
        if math.isfinite(largest):
            return float((expected - got).abs_().sub_(expected.abs(), alpha=tolerance).amax()) <= allowance
    return same_bits(got, expected) or not wrong_elements(got, expected, tolerance).any()


def differing(got: Mapping[str, Any], expected: Mapping[str, Any], tolerance: float) -> list[str]:
    """The names under which two sets of observations disagree."""

    def matches(ours: Any, theirs: Any) -> bool:
        if alike(ours, theirs):
            return agree(ours, theirs, tolerance)
        return not isinstance(ours, Tensor) and not isinstance(theirs, Tensor) and bool(ours == theirs)

    return [name for name in {**expected, **got} if not matches(got.get(name), expected.get(name))]


def nudged(tensors: Mapping[str, Tensor], tolerance: float, pairs: int = 3) -> Iterator[dict[str, Tensor]]:
    """Those of the tensors that are inexact, with each value moved by about a rounding error.

    What this does to a result shows how far the function magnifies rounding, and where it meets ties.
    Values shrink and zeros grow, so that probabilities stay probabilities. Each nudge is followed by its
    mirror image, which breaks every tie the other way.
    """
    inexact = {name: x for name, x in tensors.items() if is_inexact(x)}
    generators = {x.device: torch.Generator(x.device).manual_seed(0) for x in inexact.values()}

    def drawn(like: Tensor) -> Tensor:
        count, generator = like.numel(), generators[like.device]
        if like.is_cpu and count > NUDGE_PERIOD:
            # The CPU draws slowly, so there a pattern repeats.
            pattern = torch.rand(NUDGE_PERIOD, generator=generator, device="cpu")
            return pattern.repeat(ceil_div(count, NUDGE_PERIOD))[:count].view(like.shape)
        return torch.rand(like.shape, generator=generator, device=like.device)

    def moved(values: Tensor, share: Tensor) -> Tensor:
        wide, step = widened(values), share * tolerance
        return torch.where(wide == 0, step * typical(wide), wide * (1 - step.to(wide.dtype))).to(values.dtype)

    for _ in range(pairs):
        shares = {name: drawn(x) for name, x in inexact.items()}
        yield {name: moved(x, shares[name]) for name, x in inexact.items()}
        yield {name: moved(x, 1 - shares[name]) for name, x in inexact.items()}


def within_noise(got: Any, expected: Any, neighbours: Sequence[Any], tolerance: float) -> bool:
    """Whether `got` is about as near to `expected` as the results for nudged inputs are."""
    if not alike(got, expected):
        return False
    neighbours = [_fetched(x) for x in neighbours if alike(x, expected)]
    if not neighbours:
        return False
    got, expected = _fetched(got), _fetched(expected)
    wrong = wrong_elements(got, expected, tolerance)
    if not wrong.any():
        return True
    if not is_inexact(expected):
        unsteady = torch.stack([x != expected for x in neighbours]).any(0)
        return int((wrong & ~unsteady).sum()) <= int(wrong.sum()) // 10
    error = (widened(got) - widened(expected)).abs()[wrong].double()
    noises = [
        (widened(x) - widened(expected)).abs().nan_to_num(0, 0, 0).flatten().double() for x in neighbours
    ]
    return all(
        float(error.norm(order)) <= NOISE_MARGIN * max(float(noise.norm(order)) for noise in noises)
        for order in (2, math.inf)
    )


def picks_equal_values(got: Any, expected: Any, inputs: Iterable[Tensor]) -> bool:
    """Whether two tensors of indices into one of `inputs` differ only in which of equal values they pick."""
    if not alike(got, expected) or got.dtype not in INDEX_DTYPES:
        return False
    verdicts = []
    for values in inputs:
        for rows, ours, theirs in _as_rows(
            values, got.to(values.device).long(), expected.to(values.device).long()
        ):
            if (
                min(int(ours.min()), int(theirs.min())) < 0
                or max(int(ours.max()), int(theirs.max())) >= rows.shape[1]
            ):
                continue
            if not wrong_elements(rows.gather(1, ours), rows.gather(1, theirs), 0).any():
                # Picking one element twice, where the packed run picks two, is no choice between ties.
                verdicts.append(_has_repeats(theirs) or not _has_repeats(ours))
    return bool(verdicts) and all(verdicts)


def _has_repeats(rows: Tensor) -> bool:
    return bool((rows.sort(1).values.diff(dim=1) == 0).any())


def _as_rows(values: Tensor, *indices: Tensor) -> Iterator[list[Tensor]]:
    """Each way in which `indices` could count along one dim of `values`, or through its last dims."""
    shape, picked = list(values.shape), list(indices[0].shape)
    for dim in range(values.dim()):
        others = shape[:dim] + shape[dim + 1 :]
        count = math.prod(others)
        if picked == others:
            yield [values.movedim(dim, -1).reshape(count, -1), *(x.reshape(count, 1) for x in indices)]
        elif len(picked) == len(shape) and picked[:dim] + picked[dim + 1 :] == others:
            yield [x.movedim(dim, -1).reshape(count, -1) for x in (values, *indices)]
        if picked[:dim] == shape[:dim]:
            yield [x.reshape(math.prod(shape[:dim]), -1) for x in (values, *indices)]
