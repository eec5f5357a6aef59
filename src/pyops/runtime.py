"""Where kernels run, on a GPU or on the emulator, and who is watching them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from pyops import patching
from pyops.emulator import Emulation, Profile, Trace

INSTALL_TRITON = "install the `triton` extra, or run pip install 'triton>=3.6'"


@dataclass
class Tuning:
    """Which config Triton's autotuned kernels take on the emulator, and what they had to pick from."""

    config: int = 0  # It counts round each kernel's list.
    most_configs: int = 1
    picked: dict[str, str] = field(default_factory=dict)  # by kernel


class _ThreadState(threading.local):
    emulation: Emulation | None = None
    tuning: Tuning | None = None  # None leaves Triton alone.


_thread = _ThreadState()
# Each is told of every launch. They serve the whole process, because autograd runs CUDA backward passes on a
# thread of its own.
watchers: dict[object, Callable[[Any], object]] = {}


def current_emulation() -> Emulation | None:
    return _thread.emulation


@contextmanager
def using(emulation: Emulation | None) -> Iterator[None]:
    before, _thread.emulation = _thread.emulation, emulation
    try:
        yield
    finally:
        _thread.emulation = before


def following(forward: Emulation | None) -> AbstractContextManager[None]:
    """A backward pass runs as its forward pass did, unless a profile is open and must count it."""
    now = _thread.emulation
    return using(now if now and now.profiles else forward)


@contextmanager
def watching(watcher: Callable[[Any], object]) -> Iterator[None]:
    """Call `watcher` with every `Launch` of the `with` block."""
    key = object()
    watchers[key] = watcher
    try:
        yield
    finally:
        del watchers[key]


def current_tuning() -> Tuning | None:
    return _thread.tuning


@contextmanager
def emulate_triton(config: int | None = None) -> Iterator[Tuning]:
    """Run Triton kernels on CPU tensors on the emulator, and leave our own ops as they are."""
    if config is not None and (not isinstance(config, int) or config < 0):
        raise ValueError(f"config={config!r} must be a place in a kernel's list of configs, from 0")
    before = _thread.tuning
    outer = before if config is None else None  # It lends its config, and hears what was tuned.
    _thread.tuning = tuning = Tuning(outer.config if outer else config or 0)
    try:
        with patching.patched():
            yield tuning
    except ModuleNotFoundError as error:
        if error.name == "triton" and before is None:
            error.add_note(f"To run Triton kernels on the emulator, {INSTALL_TRITON}.")
        raise
    finally:
        _thread.tuning = before
        if outer:
            outer.most_configs = max(outer.most_configs, tuning.most_configs)
            outer.picked |= tuning.picked


@contextmanager
def emulate(*, reverse: bool = False, config: int | None = None) -> Iterator[None]:
    """Run CUDA and Triton kernels themselves on CPU tensors, for as long as the `with` block lasts.

    It holds for the calling thread, as `torch.no_grad` does. The backward pass of one of our ops follows its
    forward pass; that of a Triton op must be inside the block.
    A stray access, a race, the use of an unwritten value and a divergent barrier raise `KernelFault`.
    `reverse` runs blocks and threads from last to first, which must not change any result.
    A kernel with `@triton.autotune` takes the first config that fits, starting from number `config`.
    """
    profiles = (_thread.emulation or Emulation()).profiles
    with using(Emulation(reverse=reverse, profiles=profiles)), emulate_triton(config):
        yield


@contextmanager
def profile() -> Iterator[Profile]:
    """Emulate, and count what the `with` block's launches do, for each line of their source.

    It gives a `Profile`, which prints the source with its counts and marks the costly lines. CUDA tensors are
    emulated too, on copies that are written back, so keep them small.
    """
    report, emulation = Profile(), _thread.emulation or Emulation()
    # While something watches, the planner shows each plan to Python before it launches it on a GPU.
    # And autograd must keep to this thread, or Triton's backward kernels on CUDA tensors would go uncounted.
    with (
        using(replace(emulation, profiles=(*emulation.profiles, report))),
        watching(lambda launch: None),
        torch.autograd.set_multithreading_enabled(False),
        emulate_triton(),
    ):
        yield report


@contextmanager
def trace() -> Iterator[list[Trace]]:
    """Emulate, and give a list that gathers every address that each launch on CPU tensors touches."""
    traces: list[Trace] = []
    with using(replace(_thread.emulation or Emulation(), traces=traces)), emulate_triton():
        yield traces


def runs_kernels(tensor: torch.Tensor) -> bool:
    """Whether an op on this tensor runs our kernels, on either runner."""
    return tensor.is_cuda or _thread.emulation is not None


def runs_on_gpu(tensor: torch.Tensor) -> bool:
    """A profile takes CUDA tensors to the emulator too."""
    return tensor.is_cuda and not (_thread.emulation and _thread.emulation.profiles)
