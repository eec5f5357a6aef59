"""One workload from start to finish: run each contender, check it, and only then time it."""

import math

import torch
from torch import Tensor

import pyops
from pyops.bench.card import Card
from pyops.bench.checking import expected_outputs, fault_in_ours, fault_in_peer
from pyops.bench.contenders import Call, Case, Entries, draw_case, our_calls, peer_calls
from pyops.bench.results import Row, Timing
from pyops.bench.topk_libraries import LibraryCall
from pyops.bench.workloads import Workload

LONGEST_ERROR = 600


def describe(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())[:LONGEST_ERROR]


def measure(workload: Workload, entries: Entries, card: Card, bandwidth: float, *, timed: bool = True) -> Row:
    """A contender that raises or is wrong goes into the row's failures, and the others carry on."""
    case = draw_case(workload, card.device)
    ours, peers = our_calls(case, entries), peer_calls(case, entries)
    calls = ours | peers
    outputs: dict[str, tuple[Tensor, ...]] = {}
    kernels: dict[str, tuple[str, ...]] = {}
    failures: dict[str, str] = {}
    # All outputs are kept until the check, so that none inherits a right answer with its memory.
    for name, call in calls.items():
        try:
            with pyops.record() as launches:
                outputs[name] = call()
        except Exception as error:
            failures[name] = describe(error)
        card.wait()
        kernels[name] = tuple(launch.instance for launch in launches)

    expected = expected_outputs(case)
    for name in list(outputs):
        output = outputs.pop(name)
        if name in ours:
            fault = fault_in_ours(case, output, expected)
        else:
            fault = fault_in_peer(case, _values(calls[name], output), expected[0])
        if fault:
            failures[name] = fault + "".join(f" from {kernel}" for kernel in kernels[name][-1:])
    count, floor = expected[0].numel(), _least_bytes(case, expected[0].shape) / bandwidth * 1e6
    del expected

    timings = {
        name: Timing(card.microseconds(call), card.scratch_bytes(call), kernels[name])
        for name, call in calls.items()
        if timed and name not in failures
    }
    return Row(workload, float(f"{floor:.5g}"), count, timings, failures)


def _values(call: Call, outputs: tuple[Tensor, ...]) -> Tensor:
    return call.values(outputs) if isinstance(call, LibraryCall) else outputs[0]


def _least_bytes(case: Case, output_shape: torch.Size) -> int:
    workload = case.workload
    item_bytes = getattr(torch, str(workload.args.get("to", workload.dtype))).itemsize
    index_bytes = 8 if workload.op == "topk" or workload.mode == "indices" else 0
    return workload.least_bytes(math.prod(output_shape) * (item_bytes + index_bytes))
