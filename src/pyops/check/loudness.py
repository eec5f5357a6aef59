"""Other values for an example in which a wrong address would go unnoticed.

A constant tensor reads the same in any order, a loss averages a scramble away, a small term drowns in a
large one, and NaN swallows everything. The cure for each is a ramp: values that rise from first to last.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from pyops.check.compare import agree, is_blank, is_inexact, widened
from pyops.check.rehearsal import rehearsing
from pyops.check.sweep import Sweep
from pyops.check.trial import Ramp

QUIET = 2**-10
POSITIVE = Ramp(0.1, 0.9)  # It suits logarithms, roots and probabilities.


def varied(whole: Sweep) -> Sweep | None:
    """The sweep of an example with no constant tensor and no blank result, if `whole` has one."""
    ranges = _ranges(whole)
    constants = {name: ramp for name, ramp in ranges.items() if is_constant(whole.example.inputs[name])}
    sweep = whole.of(whole.example.ramped(constants)) if constants else None
    if blanks(sweep or whole):
        return whole.of(whole.example.ramped(dict.fromkeys(ranges, POSITIVE)))
    return sweep


def with_varied_integers(whole: Sweep) -> Sweep | None:
    """The sweep in which integer placeholders hold both zeros and ones, if `fn` takes that."""
    inputs, fn = whole.example.inputs, whole.fn
    spared = *fn.state, *fn.scratch, *whole.expected.written
    names = [name for name, x in inputs.items() if name not in spared and is_placeholder(x)]
    ramps = {name: Ramp(0, 1) for name in names if not is_inexact(inputs[name])}
    with rehearsing(inputs):
        sweep = whole.of(whole.example.ramped(ramps)) if ramps else None
    # If they are lengths, part of a result may now be left unwritten.
    return sweep if sweep and not (sweep.judge.unsteady() or sweep.judge.unsteady()) else None


def is_placeholder(values: Tensor) -> bool:
    """Whether it is all zeros or all ones."""
    return is_constant(values) and values.flatten()[0].item() in (0, 1)


def louder(whole: Sweep, names: list[str]) -> Iterator[Sweep]:
    """Sweeps of examples in which scrambling `names` shows in a result that hardly moves in `whole`."""
    ranges = _ranges(whole)
    names = [x for x in names if x in ranges and sum(size > 1 for size in whole.example.inputs[x].shape) > 1]
    deaf = _deaf(whole, names, margin=16) if names else set()
    quiet = {name: Ramp(x.first * QUIET, x.last * QUIET) for name, x in ranges.items() if name not in names}
    for ramps in [ranges, ranges | quiet][: 1 + bool(quiet)]:
        sweep = whole.of(whole.example.ramped(ramps)) if deaf else None
        if sweep and deaf - _deaf(sweep, names, margin=2):
            deaf &= _deaf(sweep, names, margin=16)
            yield sweep


def blanks(sweep: Sweep) -> list[str]:
    """The observations that would agree with any wrong one."""
    return [name for name, x in sweep.expected.observed.items() if is_blank(x)]


def is_constant(values: Tensor) -> bool:
    return values.numel() > 1 and bool((values == values.flatten()[0]).all())


def _deaf(sweep: Sweep, names: Iterable[str], margin: int) -> set[str]:
    """The observations that move by less than `margin` roundings when the tensors `names` are shuffled."""
    inputs, generator = sweep.example.inputs, torch.Generator().manual_seed(0)
    orders = {name: torch.randperm(inputs[name].numel(), generator=generator, device="cpu") for name in names}
    shuffled = {name: inputs[name].flatten()[order].view_as(inputs[name]) for name, order in orders.items()}
    moved, tolerance = sweep.rerun(shuffled, {}), margin * sweep.precision.fine
    return {
        name
        for name, expected in sweep.expected.observed.items()
        if name not in moved or agree(moved[name], expected, tolerance, inputs.get(name))
    }


def _ranges(whole: Sweep) -> dict[str, Ramp]:
    """For each tensor that may take other values, a ramp through those that it has."""
    ramps = {}
    for name, values in whole.example.inputs.items():
        if name in whole.fn.scratch or not values.is_floating_point() or values.numel() < 2:
            continue
        wide = widened(values)
        finite = wide[wide.abs() < 1e30]
        low, high = (float(f"{x:.3g}") for x in finite.aminmax()) if len(finite) else (0.0, 0.0)
        if is_constant(values):
            ramps[name] = Ramp(low / 2, high or 1.0)
        elif len(finite) and not _may_hold_indices(wide):
            ramps[name] = Ramp(low, high)
    return ramps


def _may_hold_indices(values: Tensor) -> bool:
    """Whether the first column is whole numbers, as that of `roi_align`'s boxes is."""
    first = values[..., 0] if values.dim() > 1 else values
    return torch.equal(first, first.round())
