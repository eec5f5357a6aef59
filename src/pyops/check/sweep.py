"""Running one example in many layouts, and judging each run against the packed one."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

import torch
from torch import Tensor

from pyops.check.compare import agree, differing, is_inexact
from pyops.check.internals import Interceptor, Op, flat_tensors
from pyops.check.judge import Judge, Mismatch, Observed, Precision
from pyops.check.poison import INDEX_DTYPES, Poison
from pyops.check.promise import Promise
from pyops.check.report import first_line
from pyops.check.target import Target
from pyops.check.trial import Example, Trial, run
from pyops.check.untouched import NoRoomError
from pyops.check.variants import Family, Variant, huge_variants, variants
from pyops.emulator import KernelFault
from pyops.geometry import Layout

Change = dict[str, Variant]
# A huge view has no negative stride or offset, and no index into it is out of range. A refusal may quote
# the least int32.
WRAPPED = re.compile(r"(?<![\w.])-(?!2147483648\b)\d{9,}|^IndexError.*out of (bounds|range)")
OVERWRITES = re.compile(r"scatter(?!_add)|(^|_)put(_|$)|index_copy|unpool(?!.*backward)")


class Kind(Enum):
    CRASH = "crash"
    VALUES = "wrong values"
    GRADIENTS = "wrong gradients"
    STRAY = "stray write"
    REFUSAL = "refusal"


@dataclass
class Failure:
    """`trial` ran the example of `sweep` with the layouts of `change`, and went wrong in `subject`."""

    kind: Kind
    subject: str
    sweep: Sweep
    change: Change
    trial: Trial
    mismatch: Mismatch | None = None
    reads_poison: bool = False

    @property
    def promised(self) -> bool:
        """Whether the caller said that fn takes these layouts."""
        return all(map(self.sweep.promise.is_made_for, self.change))

    @property
    def has_wrapped(self) -> bool:
        """Whether the error is no refusal of offsets past 2^31, but the result of one that overflowed."""
        return is_huge(self.change) and bool(WRAPPED.search(first_line(self.trial.error)))

    @property
    def may_be_a_race(self) -> bool:
        """Whether a kernel may have written twice to a repeated index. Only the emulator would see that."""
        is_wrong = self.mismatch is not None and not self.reads_poison
        return is_wrong and any(x.is_cuda for x in self.sweep.repeated_indices(self.change))

    @property
    def avoidable(self) -> bool:
        """Whether it is a refusal that `.contiguous()` cures, or one of offsets past 2^31."""
        if self.has_wrapped:
            return False
        strided = any(not variant.layout.is_contiguous for variant in self.change.values())
        # A module lays out its own parameters, so it may count on their layout if it says so.
        is_own = not self.sweep.fn.state.isdisjoint(self.change)
        # An error is the right answer to offsets that don't fit, and cuBLAS gives one in either pass.
        honest = is_own or is_huge(self.change) or (strided and not self.trial.reached_backward)
        return self.kind is Kind.REFUSAL and honest and not self.promised


@dataclass
class Sweep:
    """Tries layouts of one example. `usual` holds the layouts of the run that the others must match."""

    fn: Target
    promise: Promise
    example: Example
    expected: Trial
    precision: Precision
    usual: Mapping[str, Layout] = field(default_factory=dict)
    compares_values: bool = True
    strays_anyway: frozenset[str] = frozenset()
    context: Callable[[], AbstractContextManager[object]] = nullcontext  # It surrounds each call.
    drew_otherwise: bool = field(default=False, init=False)  # whether some layout ran other random ops

    @functools.cached_property
    def judge(self) -> Judge:
        return Judge(self.rerun, self.example.tensors, self.expected.observed, self.precision)

    def run(self, example: Example, layouts: Mapping[str, Layout], poison: Poison = Poison.NAN) -> Trial:
        return run(self.fn, example, {**self.usual, **layouts}, poison, self.context)

    def rerun(self, values: Mapping[str, Tensor], layouts: Mapping[str, Layout]) -> Observed:
        return self.run(self.example.having(values), layouts).observed

    def of(self, example: Example) -> Sweep | None:
        """The sweep of another example, or None if `fn` has no use for it in any layout."""
        expected = self.run(replace(example, incoming={}), {})  # Its results may have other shapes.
        if expected.error or expected.strays.keys() - self.strays_anyway:
            return None
        return replace(self, example=replace(example, incoming=expected.incoming), expected=expected)

    def changes(self, names: list[str], *, thorough: bool) -> Iterator[Change]:
        """Each of the tensors `names` in each layout; then all at once, as a fast path may wait for that.

        A module may have hundreds of parameters, so its state changes as one.
        """
        shapes = {name: self.example.tensors[name].shape for name in names}
        offered = {name: self._promised(name, variants(x, thorough=thorough)) for name, x in shapes.items()}
        together: dict[str, Change] = {}
        state: dict[str, Change] = {}
        # The tensors take turns, so that a check that runs out of time has tried some layouts of each.
        for turn in itertools.zip_longest(*offered.values()):
            for name, variant in zip(offered, turn, strict=True):
                if variant is None:
                    continue
                if name in self.fn.state:
                    has_gaps = variant.layout.span > variant.layout.numel and name in self.fn.gapless
                    is_misaligned = variant.family is Family.MISALIGNED and name not in self.fn.custom
                    if variant.repeats or is_misaligned or has_gaps:
                        continue
                    state.setdefault(variant.name, {})[name] = variant
                elif not (variant.repeats and (name in self.expected.written or name in self.fn.scratch)):
                    yield {name: variant}
                if not variant.repeats:
                    together.setdefault(variant.name, {})[name] = variant
        yield from state.values()
        # That would hide a kernel that walks one parameter by the strides of another.
        for change in (x for x in state.values() if next(iter(x.values())).family is Family.PERMUTED):
            custom = [item for item in change.items() if item[0] in self.fn.custom]
            for bit in range(max(len(custom) - 1, 0).bit_length()):
                yield dict(item for place, item in enumerate(custom) if place >> bit & 1)
        yield from (x for label, x in together.items() if len(x) > max(1, len(state.get(label, ()))))

    def huge_changes(self) -> Iterator[Change]:
        for name, values in self.example.tensors.items():
            # cuBLAS miscounts in some such weights, which would fail any layer that calls F.linear.
            if name not in self.fn.state or (name in self.fn.custom and values.dim() > 1 and values.is_cpu):
                yield from ({name: variant} for variant in self._promised(name, huge_variants(values.shape)))

    def _promised(self, name: str, choices: Iterable[Variant]) -> list[Variant]:
        return [x for x in choices if self.promise.allows(name, x, self.example.tensors[name].dtype)]

    def failures(self, change: Change) -> list[Failure]:
        """What goes wrong in `change`, or better, in a part of it that leaves more of the state alone."""
        failures, state = self._failures(change), [name for name in change if name in self.fn.state]
        if len(state) < 2 or not failures or failures[0].trial.device_lost:
            return failures
        parts: list[Failure] = []
        for spared in state[len(state) // 2 :], state[: len(state) // 2]:
            parts += self.failures({name: x for name, x in change.items() if name not in spared})
            if not all(failure.avoidable for failure in parts):
                return parts
        return parts if parts and failures[0].avoidable else failures

    def _failures(self, change: Change) -> list[Failure]:
        sweep: Sweep | None = self
        tensors = self.example.tensors
        if repeated := {name: _held(tensors[name], x.layout) for name, x in change.items() if x.repeats}:
            example = self.example.having(repeated)
            sweep = self.of(example)
            if sweep and repeated.keys().isdisjoint(example.inputs):
                sweep = replace(self, example=example, expected=self.run(example, {}))
        if sweep is None or sweep.expected.error or not sweep.expected.written.keys().isdisjoint(repeated):
            return []  # The function has no use for such values, in any layout.
        trials = []
        for poison in Poison:
            trials.append(sweep.run(sweep.example, {name: x.layout for name, x in change.items()}, poison))
            if (last := trials[-1]).error or is_huge(change):
                break  # Huge views have no poison to vary.
        strays = [
            Failure(Kind.STRAY, name, sweep, change, trial)
            for trial in trials
            for name in [*trial.strays, *sweep._written_unasked(trial)]
            if name not in self.strays_anyway
        ][:1]
        if not last.error and last.random_ops != sweep.expected.random_ops:
            self.drew_otherwise = True
        elif self.compares_values and not last.device_lost and (wrong := sweep.wrong_result(change, trials)):
            return [wrong, *strays]
        if isinstance(last.error, NoRoomError):
            raise last.error
        if last.error:
            kind = Kind.CRASH if last.device_lost or isinstance(last.error, KernelFault) else Kind.REFUSAL
            return [Failure(kind, "fn", sweep, change, last), *strays]
        return strays

    def _written_unasked(self, trial: Trial) -> list[str]:
        """The inputs that a trial changed by more than a rounding, and that the packed run leaves alone."""
        inputs, fine = self.example.inputs, self.precision.fine
        written = {name: x for name, x in trial.written.items() if name not in self.expected.written}
        return [name for name, x in written.items() if not agree(x, inputs[name], fine)]

    def wrong_result(self, change: Change, trials: list[Trial]) -> Failure | None:
        """The first result or gradient that is wrong in one of `trials`, which differ in their poison."""
        example, expected = self.example, self.expected
        layouts = {name: variant.layout for name, variant in change.items()}
        # Until the backward pass, a run that changes only an incoming gradient is the packed run.
        nudging = example.incoming if change and change.keys().isdisjoint(example.inputs) else None
        may_differ = functools.cache(lambda: self._overwrites_an_index(change))
        finished = [trial.observed for trial in trials if not trial.error]
        unsteady = differing(finished[0], finished[1], self.precision.coarse) if finished[1:] else []
        for trial in trials:
            if trial.error and not trial.reached_backward:
                continue
            wanted = expected.results if trial.error else expected.observed
            observed = {name: trial.observed.get(name, example.inputs.get(name)) for name in wanted}
            mismatches = self.judge.mismatches(observed | trial.results, layouts, nudging)
            # Ties may fall either way, but not according to the poison.
            swayed = (
                Mismatch(name, observed[name], wanted[name], observed[name] != wanted[name])
                for name in unsteady
                if _are_other_integers(observed.get(name), wanted.get(name))
            )
            for mismatch in itertools.chain(mismatches, swayed):
                name = mismatch.subject
                if name in unsteady or not may_differ():
                    kind = Kind.GRADIENTS if name in expected.gradients else Kind.VALUES
                    return Failure(kind, name, self, change, trial, mismatch, name in unsteady)
        return None

    def repeated_indices(self, change: Change) -> list[Tensor]:
        """The tensors that `change` fills with repeats, and that may index another argument."""
        repeated = [self.example.tensors[name] for name, variant in change.items() if variant.repeats]
        has_others = len(self.example.inputs.keys() - self.fn.state) > 1
        return [x for x in repeated if has_others and x.dtype in INDEX_DTYPES]

    def _overwrites_an_index(self, change: Change) -> bool:
        """Whether `change` repeats an index that fn writes to. Which write lands last is left open."""
        if not self.repeated_indices(change):
            return False
        writes = _IndexedWrites()
        run(
            self.fn, self.example, {name: x.layout for name, x in change.items()}, context=writes.intercepting
        )
        return writes.seen


class _IndexedWrites(Interceptor):
    seen = False

    def intercept(self, op: Op, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # The name of somebody else's op doesn't say what it writes.
        if op.namespace in ("aten", "pyops") and OVERWRITES.search(op.name):
            self.seen |= _writes_twice(op.by_name(args, kwargs))
        return op.call(*args, **kwargs)


def _writes_twice(arguments: Mapping[str, Any]) -> bool:
    """Whether a call of scatter or its kin may send two values to one element. `one_hot`'s doesn't."""
    indices = flat_tensors([arguments.get("index"), arguments.get("indices")])
    indices = [x for x in indices if x.dtype in INDEX_DTYPES and x.numel()]
    if not indices or arguments.get("accumulate") or arguments.get("reduce") or "value" in arguments:
        return False
    dim = arguments.get("dim")
    # Unpooling's indices start anew in each plane.
    if plane := arguments.get("output_size") or arguments.get("lengths"):
        indices, dim = [indices[0].flatten(-len(plane))], -1
    if dim is not None and indices[0].dim() > 1:
        return bool((indices[0].sort(dim).values.diff(dim=dim) == 0).any())
    places = torch.stack(torch.broadcast_tensors(*indices), -1).reshape(-1, len(indices))
    return len(places.unique(dim=0)) < len(places)


def is_huge(change: Change) -> bool:
    return any(variant.family is Family.HUGE for variant in change.values())


def is_unsupported(error: Exception | None) -> bool:
    """Whether the emulator stopped at a limit of its own, and not at a bug."""
    return isinstance(error, KernelFault) and str(error).startswith("not supported")


def _are_other_integers(got: object, expected: object) -> bool:
    return isinstance(got, Tensor) and not is_inexact(got) and not agree(got, expected, 0)


def _held(values: Tensor, layout: Layout) -> Tensor:
    """The part of `values` that a layout with shared addresses has room for, repeated as it repeats it."""
    return values.as_strided(layout.sizes, layout.strides).contiguous()
