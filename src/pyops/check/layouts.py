"""`check_layouts`: the same values in many layouts must give the same answer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import torch

from pyops.check.compare import check_tolerance, differing, tolerance_for
from pyops.check.explain import explain, label
from pyops.check.poison import NoRoomError, Poison, packed
from pyops.check.promise import Layouts, Promise
from pyops.check.rehearsal import IndexingRehearsal, strands_indices
from pyops.check.report import Finding, Report, counted, first_line, name_of
from pyops.check.sweep import Change, Failure, Kind, Sweep, may_crash
from pyops.check.target import Argument, Target, check_callable
from pyops.check.trial import Example, Trial, run
from pyops.check.variants import Family, as_given, cuts
from pyops.geometry import Layout


def check_layouts(
    fn: Callable[..., object],
    /,
    *inputs: object,
    tolerance: float | None = None,
    layouts: Layouts | Mapping[Argument, Layouts] | None = None,
    scratch: Argument | Iterable[Argument] = (),
    huge: bool = False,
    time_budget: float | None = None,
    **kwargs: object,
) -> Report:
    """Check that `fn(*inputs, **kwargs)` depends on its tensors' values, and not on where they lie in memory.

    `fn` is any function or module, on the CPU or a GPU. Tensors may be nested in lists, tuples and dicts,
    and other arguments are passed on as they are. It is called a few hundred times on copies, so give it a
    small example with varied values, in which unrelated dims have different sizes.

    Each tensor is tried permuted, channels-last, stepped, cropped, offset, misaligned, broadcast,
    overlapping and with odd strides on size-1 dims. If an input, or a parameter of a module, requires grad,
    its gradient is compared too, and the incoming gradients get the same layouts. Then the example is cut
    down to size-1 dims and single slices. Gaps and margins hold poison. Every call starts from the same
    random state and the same module state, and both are left as they were.

    Each run is compared with a run on packed copies, so a function that is equally wrong in every layout
    passes. A difference is forgiven if it is within `tolerance` (relative; by default from the coarsest
    dtype), if it is a choice between tied values, or if nudging the inputs by that tolerance moves the
    result as far.

    `layouts`
        What `fn` promises to take: names from `pyops.check.LAYOUTS` or "contiguous", or a test such as
        `lambda x: x.stride(-1) == 1`. Only those are tried, and refusing one fails the check. A dict, keyed
        like `scratch`, makes a promise for each argument that it names and leaves the rest free.
    `scratch`
        Arguments that `fn` may overwrite with anything, by position, by keyword or as the tensors.
    `huge`
        Also try views whose offsets pass 2^31 and 2^32. The CPU touches only the pages that hold elements.
        A GPU needs 6 GiB for each byte of an element.
    `time_budget`
        Seconds after which no further layout is started.

    Returns a report, which says what was not tried. `.ok` is false after wrong values, wrong gradients, a
    stray write or a crash; if `fn` does not repeat itself; and after a refusal that `.contiguous()` would not
    cure. Print the report to read it, or call `.assert_ok()` in a test. If `fn` raises on the example itself,
    so does this.
    """
    check_callable(fn)
    check_tolerance(tolerance)
    if time_budget is not None and not time_budget > 0:
        raise ValueError(f"time_budget={time_budget} is a number of seconds, and must be above 0")
    tally = _Tally(time.monotonic() + (time_budget or math.inf))
    target = Target(fn, inputs, kwargs)
    target.scratch = target.names("scratch", scratch)
    promise = Promise(target, layouts)
    if not any(x.numel() for x in target.tensors.values()):
        raise ValueError(
            "every tensor is empty, so there is no layout to vary; pass an example with elements"
        )
    differentiated = tuple(name for name, x in target.tensors.items() if x.requires_grad)
    given = {name: variant for name, x in target.tensors.items() if (variant := as_given(Layout.of(x)))}
    # Leaving inference mode turns gradients on as well.
    with torch.inference_mode(False) if differentiated or target.parameters else nullcontext():
        example = Example({name: packed(x) for name, x in target.tensors.items()}, differentiated)
        whole, random = _first_sweep(target, promise, example, given, tolerance, tally)
        for failure in _packed_overruns(whole, random):
            tally.add(failure)
        tally.judge_all(_schedule(whole, given, huge, tally))
        findings = [*([UNREPEATABLE] if random else []), *tally.findings(whole)]
        notes = tuple(_notes(whole, tally, huge))
    scope = f"{counted(tally.layouts, 'layout')} of {counted(len(tally.shapes), 'shape')}"
    scope += ", until time ran out" * tally.out_of_time
    return Report(f"check_layouts({name_of(fn)})", scope, tuple(findings), notes)


UNREPEATABLE = Finding(
    "random",
    "fn",
    "gives different answers for the same input and seed",
    (
        (
            "cause",
            "It keeps state, has a random generator of its own, has a race or reads memory that it never "
            "wrote. Values were not compared.",
        ),
    ),
)


@dataclass
class _Tally:
    """The simplest failure of each kind in each tensor, and the names of the layouts that failed like it."""

    deadline: float
    simplest: dict[tuple[Kind, bool, str], tuple[Failure, list[str]]] = field(default_factory=dict)
    layouts: int = 0
    shapes: set[object] = field(default_factory=set)
    huge_layouts: int = 0
    excused: int = 0
    untried: dict[str, None] = field(default_factory=dict)  # Sentences for the report, in order.
    unrepeatable: list[str] = field(default_factory=list)  # the smaller shapes that had to be left out
    out_of_time: bool = False
    device_lost: bool = False

    def judge_all(self, schedule: Iterable[tuple[Sweep, Change]]) -> None:
        for sweep, change in schedule:
            self.out_of_time = self.layouts > 0 and time.monotonic() > self.deadline
            if self.out_of_time or self.device_lost:
                return
            before = sweep.excused
            try:
                failures = sweep.judge(change)
            except NoRoomError as error:
                self.untried[f"Some views with huge offsets were not tried: {error}."] = None
                continue
            for failure in failures:
                self.add(failure)
            if sweep.drew_otherwise:
                self.untried["Values were not compared in layouts for which fn ran other random ops."] = None
            self.layouts += 1
            self.huge_layouts += any(variant.family is Family.HUGE for variant in change.values())
            self.shapes.add(tuple(x.shape for x in sweep.example.inputs.values()))
            self.excused += sweep.excused - before

    def findings(self, whole: Sweep) -> Iterator[Finding]:
        ordered = sorted(
            self.simplest.values(), key=lambda found: (found[0].avoidable, list(Kind).index(found[0].kind))
        )
        for failure, others in ordered:
            yield explain(
                whole.fn, whole.example, failure, others, whole.tolerance, probe=not self.device_lost
            )

    def add(self, failure: Failure) -> None:
        self.device_lost |= failure.trial.device_lost
        keys = [(failure.kind, failure.avoidable, name) for name in failure.change or [failure.subject]]
        # The emulator stops a stray read that a GPU would let run on to a wrong answer: it is the same bug.
        stopped = failure.kind is Kind.CRASH and not self.device_lost
        answers = [(kind, False, name) for kind in (Kind.VALUES, Kind.GRADIENTS) for name in failure.change]
        known = next((key for key in keys + answers * stopped if key in self.simplest), None)
        if known:
            self.simplest[known][1].append(label(failure.change))
        else:
            self.simplest[keys[0]] = failure, []


def _first_sweep(
    fn: Target, promise: Promise, example: Example, given: Change, tolerance: float | None, tally: _Tally
) -> tuple[Sweep, bool]:
    """The sweep of the example at its own shapes, and whether `fn` fails to repeat itself."""
    usual: dict[str, Layout] = {}
    expected = run(fn, example)
    if expected.error and given and not expected.device_lost:
        usual = {name: variant.layout for name, variant in given.items()}  # Perhaps it takes no other layout.
        expected = run(fn, example, usual)
    if expected.error and expected.reached_backward and fn.parameters and not expected.device_lost:
        why = first_line(expected.error)
        tally.untried[f"The gradients of parameters were not checked, as backward raised {why}"] = None
        fn.parameters = {}
        return _first_sweep(fn, promise, example, given, tolerance, tally)
    if expected.error:
        expected.error.add_note(
            "check_layouts: fn raised this on the example itself, before any layout was changed"
        )
        raise expected.error
    if not expected.observed and not expected.strays:
        raise ValueError(
            "fn returned no tensors or numbers and changed no input, so there is nothing to compare"
        )
    if fn.draws:
        expected = run(fn, example, usual)  # From now on, its random numbers are dealt in index order.
    example = replace(example, incoming=expected.incoming)
    if tolerance is None:
        tolerance = tolerance_for([*example.inputs.values(), *expected.results.values()])
    repeats = all(_agree(run(fn, example, usual), expected, tolerance) for _ in range(2))
    return Sweep(fn, promise, example, expected, tolerance, usual, compares_values=repeats), not repeats


def _agree(again: Trial, expected: Trial, tolerance: float) -> bool:
    # Atomics in half precision can stray past the tolerance, but not far.
    return not differing(again.observed, expected.observed, 8 * tolerance)


def _packed_overruns(whole: Sweep, random: bool) -> Iterator[Failure]:
    """Reads and writes past the ends of tensors whose layout has not been touched."""
    other = run(whole.fn, whole.example, whole.usual, Poison.FINITE)
    for poison, trial in (Poison.NAN, whole.expected), (Poison.FINITE, other):
        for name in trial.strays.keys() - whole.strays_anyway:
            whole.strays_anyway.add(name)
            yield Failure(Kind.STRAY, name, whole.example, {}, poison, trial, whole.expected)
    if not random and not other.error:
        for name in differing(whole.expected.observed, other.observed, whole.tolerance):
            if not whole.is_rounding(name, other.observed.get(name)):
                whole.compares_values = False
                kind = Kind.GRADIENTS if name in other.gradients else Kind.VALUES
                yield Failure(
                    kind, name, whole.example, {}, Poison.NAN, whole.expected, other, reads_poison=True
                )
                return


def _schedule(whole: Sweep, given: Change, huge: bool, tally: _Tally) -> Iterator[tuple[Sweep, Change]]:
    """Simplest first. Misaligned and huge views come last, because on a GPU they may end the check."""
    changes = [*whole.changes(list(whole.example.tensors), thorough=True), *([given] if given else [])]
    yield from ((whole, change) for change in changes if not may_crash(change))
    for shapes in cuts([tuple(x.shape) for x in whole.example.inputs.values()]):
        if sweep := _cut_sweep(whole, shapes, tally):
            before = whole.example.tensors
            names = [
                name
                for name, x in sweep.example.tensors.items()
                if name not in before or x.shape != before[name].shape
            ]
            yield from ((sweep, change) for change in sweep.changes(names, thorough=False))
    yield from ((whole, change) for change in changes if may_crash(change))
    if huge:
        yield from ((whole, change) for change in whole.huge_changes())


def _cut_sweep(whole: Sweep, shapes: Sequence[Sequence[int]], tally: _Tally) -> Sweep | None:
    """The sweep of a cut example, or None if `fn` does not take those shapes."""
    example = whole.example.cut(shapes)
    if strands_indices(whole.example, example):
        return None
    # A function with the example's sizes built in will reach as far as it did before.
    room = max(x.numel() for x in whole.example.inputs.values())
    on_gpu = any(x.is_cuda for x in example.inputs.values())
    with IndexingRehearsal().intercepting() if on_gpu else nullcontext():
        expected = run(whole.fn, example, room=room)
    if expected.error or expected.strays:
        return None
    example = replace(example, incoming=expected.incoming)
    again = run(whole.fn, example, poison=Poison.FINITE, room=room)
    if again.error or again.strays:
        return None
    if whole.compares_values and differing(again.observed, expected.observed, whole.tolerance):
        tally.unrepeatable.append(" and ".join(str(tuple(shape)) for shape in shapes))
        return None
    return Sweep(
        whole.fn, whole.promise, example, expected, whole.tolerance, compares_values=whole.compares_values
    )


def _notes(whole: Sweep, tally: _Tally, huge: bool) -> Iterator[str]:
    if tally.device_lost:
        yield "The crash ended the check, and this process can run no more CUDA. Restart it."
        return
    fn, expected = whole.fn, whole.expected
    forward = run(fn, whole.example, whole.usual, backward=False) if expected.written else expected
    for name in expected.written:
        who = "fn" if name in forward.written else "The backward pass"
        yield f"{who} mutates {name} in place. That was checked as a result, on a copy of your tensor."
    for name in sorted(expected.overwritten - fn.scratch):
        yield f"The backward pass overwrites {name}. Autograd may share that tensor with another op."
    if (whole.example.differentiated or fn.parameters) and not expected.gradients:
        yield "No result requires grad, so no gradient was checked."
    for name, values in whole.example.inputs.items():
        constant = values.numel() > 1 and bool((values == values.flatten()[0]).all())
        if constant and name not in expected.written and name not in fn.scratch:
            yield f"{name} is constant, which hides reads in the wrong order. Prefer varied values."
    if fn.draws:
        yield "fn draws random numbers. All runs had one seed, and torch's random ops got packed copies."
    if tally.excused:
        some = counted(tally.excused, "layout")
        yield f"In {some} the answer differed by no more than ties or rounding explain."
    if whole.promise:
        yield "Layouts that layouts= leaves out were not tried."
    if tally.out_of_time:
        yield "The time budget ran out, and the remaining layouts were not tried."
    if tally.unrepeatable:
        yield (
            f"On {counted(len(tally.unrepeatable), 'smaller shape')}, such as {tally.unrepeatable[0]}, two "
            "runs on packed tensors disagreed, so no layout was tried. If fn should take that shape, "
            "this is a bug: it reads out of bounds, or leaves part of a result unwritten."
        )
    yield from tally.untried
    if not tally.huge_layouts:
        yield f"Offsets past 2^31 were not tried{'' if huge else ': huge=True tries them'}."
