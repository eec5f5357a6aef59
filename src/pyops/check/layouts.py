"""`check_layouts`: the same values in many layouts must give the same answer."""

from __future__ import annotations

import itertools
import math
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace

import torch

from pyops.check import loudness
from pyops.check.compare import differing
from pyops.check.configs import try_config
from pyops.check.explain import explain, label
from pyops.check.hooks import require_hooks
from pyops.check.judge import check_tolerance, precision_of
from pyops.check.long import LongTensors
from pyops.check.poison import Poison, packed
from pyops.check.promise import Layouts, Promise
from pyops.check.rehearsal import rehearsing, strands_indices
from pyops.check.report import Finding, Report, counted, first_line, name_of
from pyops.check.sweep import Change, Failure, Kind, Sweep, is_huge, is_unsupported
from pyops.check.target import HAS_NO_STRIDES, Argument, Target, check_callable
from pyops.check.trial import Example, Trial, run
from pyops.check.untouched import Frugal, NoRoomError, is_free
from pyops.check.variants import Family, Variant, as_given, cuts
from pyops.emulator import KernelFault
from pyops.geometry import Layout
from pyops.runtime import Tuning, emulate_triton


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

    `fn` is any function or module, on the CPU or a GPU. Its tensors may lie in containers, dataclasses or
    other objects, and a module's parameters and buffers count too. Other arguments are passed on as they
    are. It is called a few hundred times on copies, so give it a small example, in which unrelated dims
    have different sizes.

    Each tensor is tried permuted, channels-last, stepped, cropped, offset, misaligned, broadcast,
    overlapping, with odd strides on size-1 dims, and spread over more than 2^31 and 2^32 elements of memory
    that is never touched. If a tensor requires grad, its gradient is compared too, and the incoming
    gradients get the same layouts. Then the example is cut down to size-1 dims and single slices. Gaps and
    margins hold poison. Where the example's values would hide a wrong address, as constants or NaN results
    do, other values are tried as well. Every call starts from the same random state and the same module
    state, and both are left as they were. On CPU tensors, Triton kernels run on the emulator: every layout
    with one autotune config, and the example itself with each of the others.

    Each run is compared with a run on packed copies, so a function that is equally wrong in every layout
    passes. A tensor that `fn` writes in place is judged by its change. A difference is forgiven if it is in
    the last bits, or a choice between tied values. It is also forgiven if it behaves as rounding does when
    the inputs are nudged: the result moves as far, and the difference doesn't last.

    `tolerance`
        A relative error to forgive even if it lasts, for a function that is less exact in some layouts.
    `layouts`
        What `fn` promises to take: names from `pyops.check.LAYOUTS` or "contiguous", or a test such as
        `lambda x: x.stride(-1) == 1`. Only those are tried, and refusing one fails the check. A dict, keyed
        like `scratch`, makes a promise for each argument that it names and leaves the rest free.
    `scratch`
        Arguments that `fn` may overwrite with anything, by position, by keyword or as the tensors.
    `huge`
        Also try offsets past 2^31 where they take real memory: 6 GiB for each byte of an element, on a GPU
        that can't page on demand. If `fn` launches Triton or CUDA kernels on CPU tensors, also stretch each
        dim until a packed tensor passes 2^31 and 2^32 elements. The emulator runs only the blocks at the
        ends of each grid, in memory that is never touched, and their addresses are judged.
    `time_budget`
        Seconds after which no further layout is started.

    Returns a report, which says what was not tried. `.ok` is false after wrong values, wrong gradients, a
    stray write, a crash or a bug that the emulator sees; after a refusal that `.contiguous()` would not
    cure; and if values could not be judged, because `fn` does not repeat itself or gives only NaN. Print the
    report to read it, or call `.assert_ok()` in a test. If `fn` raises on the example itself, so does this.
    """
    check_callable(fn)
    check_tolerance(tolerance)
    if time_budget is not None and not time_budget > 0:
        raise ValueError(f"time_budget={time_budget} is a number of seconds, and must be above 0")
    require_hooks()
    tally = _Tally(time.monotonic() + (time_budget or math.inf))
    target = Target(fn, inputs, kwargs)
    target.scratch = target.names("scratch", scratch)
    promise = Promise(target, layouts)
    if not any(x.numel() for x in target.tensors.values()):
        raise ValueError(
            "every tensor is empty, so there is no layout to vary; pass an example with elements"
        )
    given = {name: variant for name, x in target.tensors.items() if (variant := as_given(Layout.of(x)))}
    # Leaving inference mode turns gradients on as well.
    with torch.inference_mode(False) if target.differentiated else nullcontext(), emulate_triton() as tuning:
        example = Example({name: packed(x) for name, x in target.tensors.items()}, target.differentiated)
        whole = _first_sweep(target, promise, example, given, tolerance, tally)
        if whole.expected.error:
            tally.add(Failure(Kind.CRASH, "fn", whole, {}, whole.expected))
            return tally.report(f"check_layouts({name_of(fn)})", ())
        _judge_packed(whole, tally)
        tally.try_all(_schedule(whole, given, huge, tally))
        if huge and not tally.must_stop():
            _try_long(whole, tally)
        _try_configs(whole, tuning, tally)
        return tally.report(f"check_layouts({name_of(fn)})", _notes(whole, tally))


# Other values may have other ties, and only a new order of the elements needs them.
REORDERING = Family.PERMUTED, Family.CHANNELS_LAST

NO_BACKWARD = re.compile(r"NotImplementedError|not implemented|no autograd formula")

REPEATED_INDEX = (
    "The answer changed with an index that is {}. That is a bug, unless a kernel writes to those indices: "
    "then any of the repeats may land last, and layouts= should leave such views out."
)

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
    others: list[Finding] = field(default_factory=list)  # those that no layout is to blame for
    layouts: int = 0
    shapes: set[object] = field(default_factory=set)
    configs: int = 1
    long: int = 0
    excused: int = 0
    varied: set[str] = field(default_factory=set)  # constant inputs that were given other values
    # Sentences for the report, in order, by their topics.
    untried: dict[str, str] = field(default_factory=dict)
    unjudged: dict[str, str] = field(default_factory=dict)
    out_of_time: bool = False
    device_lost: bool = False

    def must_stop(self) -> bool:
        self.out_of_time = self.layouts > 0 and time.monotonic() > self.deadline
        return self.out_of_time or self.device_lost

    def try_all(self, schedule: Iterable[tuple[Sweep, Change]]) -> None:
        for sweep, change in schedule:
            if self.must_stop():
                return
            before = sweep.judge.excused
            try:
                for failure in sweep.failures(change):
                    self.add(failure)
            except NoRoomError as error:
                self.untried["huge"] = f"Some offsets past 2^31 were not tried: {error}."
                continue
            if sweep.drew_otherwise:
                self.unjudged["draws"] = (
                    "Values were not compared in layouts for which fn ran other random ops."
                )
            self.layouts += 1
            self.shapes.add(tuple(x.shape for x in sweep.example.inputs.values()))
            self.excused += sweep.judge.excused > before

    def add(self, failure: Failure) -> None:
        self.device_lost |= failure.trial.device_lost
        if is_unsupported(failure.trial.error) and not failure.mismatch:
            self.unjudged.setdefault("emulator", str(failure.trial.error))
            return
        if failure.may_be_a_race:
            self.unjudged.setdefault("repeats", REPEATED_INDEX.format(label(failure.change)))
            return
        if failure.avoidable and is_huge(failure.change):
            self.untried["refused"] = (
                "fn refused some views with offsets past 2^31, so those were not compared."
            )
        state = failure.sweep.fn.state
        names = ["state" if name in state else name for name in failure.change]
        keys = [(failure.kind, failure.avoidable, name) for name in names or [failure.subject]]
        # The emulator stops a stray read that a GPU would let run on to a wrong answer: it is the same bug.
        stopped = failure.kind is Kind.CRASH and not self.device_lost
        answers = [(kind, False, name) for kind in (Kind.VALUES, Kind.GRADIENTS) for name in names]
        inputs = failure.sweep.example.inputs  # A lost update of one of them is another bug.
        answers = [
            key for key in answers if key in self.simplest and self.simplest[key][0].subject not in inputs
        ]
        known = next((key for key in keys + answers * stopped if key in self.simplest), None)
        if known:
            self.simplest[known][1].append(label(failure.change))
        else:
            self.simplest[keys[0]] = failure, []

    def has_failed(self) -> bool:
        return any(not avoidable for _, avoidable, _ in self.simplest)

    def has_strayed(self) -> bool:
        return any(kind is Kind.STRAY for kind, _, _ in self.simplest)

    def report(self, title: str, notes: Iterable[str]) -> Report:
        ordered = sorted(self.simplest.values(), key=lambda x: (x[0].avoidable, list(Kind).index(x[0].kind)))
        findings = [explain(failure, others, probe=not self.device_lost) for failure, others in ordered]
        scope = f"{counted(self.layouts, 'layout')} of {counted(max(len(self.shapes), 1), 'shape')}"
        scope += f", {self.configs} autotune configs" * (self.configs > 1)
        scope += f", {counted(self.long, 'long example')}" * (self.long > 0)
        scope += ", with offsets past 2^31 left out" * ("huge" in self.untried or "refused" in self.untried)
        scope += ", until time ran out" * self.out_of_time
        return Report(
            title, scope, (*self.others, *findings), tuple(notes), unjudged=(*self.unjudged.values(),)
        )


def _first_sweep(
    fn: Target, promise: Promise, example: Example, given: Change, tolerance: float | None, tally: _Tally
) -> Sweep:
    """The sweep of the example at its own shapes. Its packed run has no error, unless the emulator's."""
    usual: dict[str, Layout] = {}
    expected = run(fn, example)
    if expected.error and given and not expected.device_lost:
        layouts = {name: variant.layout for name, variant in given.items()}  # Perhaps it takes no others.
        if not (again := run(fn, example, layouts)).error or not isinstance(expected.error, KernelFault):
            usual, expected = layouts, again
    if expected.error and not isinstance(expected.error, KernelFault):
        if expected.reached_backward and not (
            fn.state.isdisjoint(example.differentiated) or expected.device_lost
        ):
            why = first_line(expected.error)
            note = f"The gradients of parameters were not checked, as backward raised {why}"
            if fn.trains and not NO_BACKWARD.search(why):
                tally.unjudged["state"] = f"{note} (If fn is only for inference, check it under no_grad.)"
            else:
                tally.untried["state"] = note
            example = Example(example.inputs, tuple(x for x in example.differentiated if x not in fn.state))
            return _first_sweep(fn, promise, example, given, tolerance, tally)
        expected.error.add_note(
            "check_layouts: fn raised this on the example itself, before any layout was changed"
        )
        raise expected.error
    if not (expected.observed or expected.strays or expected.error):
        raise ValueError(
            "fn returned no tensors or numbers and changed no input, so there is nothing to compare"
        )
    if fn.draws:
        expected = run(fn, example, usual)  # From now on, its random numbers are dealt in index order.
    precision = precision_of([*example.inputs.values(), *expected.results.values()], tolerance)
    return Sweep(fn, promise, replace(example, incoming=expected.incoming), expected, precision, usual)


def _judge_packed(whole: Sweep, tally: _Tally) -> None:
    """Whether `fn` repeats itself, and stays inside tensors whose layout has not been touched."""
    if whole.judge.unsteady() or whole.judge.unsteady():
        tally.others.append(UNREPEATABLE)
        whole.compares_values = False
    other = whole.run(whole.example, {}, Poison.FINITE)
    for trial in whole.expected, other:
        for name in trial.strays.keys() - whole.strays_anyway:
            whole.strays_anyway |= {name}
            tally.add(Failure(Kind.STRAY, name, whole, {}, trial))
    if whole.compares_values and not other.error and (wrong := whole.wrong_result({}, [other])):
        whole.compares_values = False
        tally.add(replace(wrong, trial=whole.expected, reads_poison=True))


def _schedule(whole: Sweep, given: Change, huge: bool, tally: _Tally) -> Iterator[tuple[Sweep, Change]]:
    """Simplest first. Misaligned and huge views come last, because on a GPU they may end the check."""
    risky = []
    for change in [*whole.changes(list(whole.example.tensors), thorough=True), *[given] * bool(given)]:
        if any(variant.family in (Family.MISALIGNED, Family.HUGE) for variant in change.values()):
            risky.append(change)
        else:
            yield whole, change
    loudest = whole
    if whole.compares_values and not tally.has_failed():
        loudest = loudness.varied(whole) or whole
        yield from _louder_changes(whole, loudest)
        if mixed := loudness.with_varied_integers(loudest):
            tally.varied = set(mixed.example.ramps)
            changes = mixed.changes(list(mixed.example.tensors), thorough=True)
            yield from (
                (mixed, x)
                for x in changes
                if all(y.family in (*REORDERING, Family.STEPPED) for y in x.values())
            )
        for name in loudness.blanks(loudest):
            tally.unjudged[name] = (
                f"{name} is all NaN or infinite, in the example and with small positive values, so a wrong "
                "one would look the same. Pass an example for which it is finite."
            )
    shapes = {name: tuple(x.shape) for name, x in whole.example.inputs.items() if name not in whole.fn.state}
    for cut in cuts(list(shapes.values())):
        if not tally.must_stop() and (
            sweep := _cut_sweep(loudest, dict(zip(shapes, cut, strict=True)), tally)
        ):
            before = whole.example.tensors
            names = [
                name
                for name, x in sweep.example.tensors.items()
                if name not in before or x.shape != before[name].shape
            ]
            yield from ((sweep, change) for change in sweep.changes(names, thorough=False))
    yield from ((loudest, change) for change in risky)
    if not (huge or all(is_free(x.device) for x in whole.example.inputs.values())):
        tally.untried["huge"] = "Offsets past 2^31 take real memory on this device: huge=True tries them."
    elif tally.has_strayed():
        tally.untried["huge"] = "Offsets past 2^31 were not tried: a stray write there could end the process."
    elif not tally.must_stop():
        frugal = replace(loudest, context=lambda: Frugal().intercepting())
        # Watching its ops may send fn down another path, so the packed run is made in the same way.
        with suppress(NoRoomError):
            if sweep := frugal.of(frugal.example):
                yield from ((sweep, change) for change in sweep.huge_changes())
                return
        tally.untried["huge"] = (
            "Offsets past 2^31 were not tried: fn is too large, or its ops can't be watched."
        )


def _try_configs(whole: Sweep, tuning: Tuning, tally: _Tally) -> None:
    """Each config takes a compile, so only the example is tried, and only until one fails."""
    while tally.configs < tuning.most_configs and not tally.must_stop():
        finding = try_config(whole, (tuning.config + tally.configs) % tuning.most_configs)
        tally.configs += 1
        if finding:
            tally.others.append(finding)
            return


def _try_long(whole: Sweep, tally: _Tally) -> None:
    if not all(x.is_cpu for x in whole.example.inputs.values()):
        tally.untried["long"] = "Long packed tensors are tried only on the emulator: pass CPU tensors."
        return
    long = LongTensors(whole)
    for _ in long.runs():
        if tally.must_stop():
            break
    tally.long = long.tried + bool(long.finding)
    if long.finding:
        tally.others.append(long.finding)
    elif long.unjudged:
        tally.unjudged["long"] = long.unjudged
    elif long.refusal and not long.tried:
        tally.untried["long"] = f"fn took no long packed tensor. It raised {long.refusal}"


def _louder_changes(whole: Sweep, varied: Sweep) -> Iterator[tuple[Sweep, Change]]:
    """Layouts of other examples, for the tensors in which `whole`'s values would hide a wrong address."""
    state = [name for name in whole.example.inputs if name in whole.fn.state]
    groups = [[name] for name in whole.example.inputs if name not in state] + [state]
    found = [(varied, list(varied.example.tensors))] * (varied is not whole)
    for sweep, names in itertools.chain(found, ((x, g) for g in groups for x in loudness.louder(varied, g))):
        for change in sweep.changes(names, thorough=True):
            if all(x.family in REORDERING for x in change.values()) or (
                sweep is varied and all(x.family is not Family.MISALIGNED for x in change.values())
            ):
                yield sweep, change


def _cut_sweep(whole: Sweep, shapes: Mapping[str, tuple[int, ...]], tally: _Tally) -> Sweep | None:
    """The sweep of a cut example, or None if `fn` does not take those shapes."""
    example = whole.example.cut(shapes)
    if strands_indices(whole.example, example):
        return None
    with rehearsing(example.inputs):
        expected = run(whole.fn, example)
    if expected.error and not isinstance(expected.error, KernelFault):
        return None
    if expected.error and (failure := _only_when_packed(replace(whole, example=example, usual={}), expected)):
        tally.add(failure)
        return None
    example = replace(example, incoming=expected.incoming)
    again = expected if expected.error else run(whole.fn, example, poison=Poison.FINITE)
    if again.error or again.strays or expected.strays:
        trouble = "fn went outside its tensors"
    elif whole.compares_values and differing(again.observed, expected.observed, 8 * whole.precision.coarse):
        trouble = "two runs on packed tensors disagreed"
    else:
        return replace(whole, example=example, expected=expected, usual={})
    (tally.unjudged if _only_shortens(whole, shapes) else tally.untried).setdefault(
        trouble,
        f"On some smaller shapes, such as {' and '.join(map(str, shapes.values()))}, {trouble}, so no layout "
        "was tried. If fn should take that shape, this is a bug. If not, make it raise.",
    )
    return None


def _only_shortens(whole: Sweep, shapes: Mapping[str, tuple[int, ...]]) -> bool:
    """Whether a cut takes the first row of tensors of one shape. Others may break a rule of fn's on sizes."""
    pairs = {(tuple(whole.example.inputs[name].shape), shape) for name, shape in shapes.items()}
    (before, after), *others = pairs
    return not others and before[1:] == after[1:] and before[0] not in before[1:]


def _only_when_packed(cut: Sweep, stopped: Trial) -> Failure | None:
    """The emulator stopped a cut example, packed. If another layout runs, the shape is not to blame."""
    shapes = {name: tuple(x.shape) for name, x in cut.example.inputs.items() if name not in cut.fn.state}
    stepped = {name: Layout(x, [2 * step for step in Layout(x).strides]) for name, x in shapes.items()}
    other = cut.run(cut.example, stepped)
    if other.error or other.strays:
        return None
    change = {name: Variant("packed", Family.SIZE_ONE, Layout(x)) for name, x in shapes.items() if 1 in x}
    return Failure(Kind.CRASH, "fn", cut, change, stopped)


def _notes(whole: Sweep, tally: _Tally) -> Iterator[str]:
    if tally.device_lost:
        yield "The crash ended the check, and this process can run no more CUDA. Restart it."
        return
    fn, expected = whole.fn, whole.expected
    written = [name for name in expected.written if name not in fn.state]
    forward = run(fn, whole.example, whole.usual, backward=False) if written else expected
    for name in written:
        who = "fn" if name in forward.written else "The backward pass"
        yield f"{who} mutates {name} in place. That was checked as a result, on a copy of your tensor."
    for name in sorted(expected.overwritten - fn.scratch):
        yield f"The backward pass overwrites {name}. Autograd may share that tensor with another op."
    if whole.example.differentiated and not (
        expected.gradients or any(x.endswith(".grad") for x in expected.left)
    ):
        yield "No result requires grad, so no gradient was checked."
    for name, values in whole.example.inputs.items():
        is_read = name not in (*expected.written, *fn.scratch, *fn.state, *tally.varied)
        if is_read and not values.is_floating_point() and loudness.is_constant(values):
            yield f"{name} is constant, which hides reads in the wrong order. Prefer varied values."
    if fn.unvaried:
        yield f"{fn.unvaried[0]} {HAS_NO_STRIDES}, so it has no layout to vary."
    if fn.draws:
        yield "fn draws random numbers. All runs had one seed, and torch's random ops got packed copies."
    if tally.excused:
        some = counted(tally.excused, "layout")
        yield f"In {some} the answer differed by no more than ties or rounding explain."
    if whole.promise:
        yield "Layouts that layouts= leaves out were not tried."
    if tally.out_of_time:
        yield "The time budget ran out, and the remaining layouts were not tried."
    yield from tally.untried.values()
