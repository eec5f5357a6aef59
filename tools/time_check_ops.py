"""Time `pyops.check_ops` beside an ordinary step of the same model, by the wall clock, on a GPU.

Run it from the checkout's root, as `python -m tools.time_check_ops`. It needs torchvision.
"""

import statistics
import time

import torch
import torchvision

import pyops
from tests.check.models import MODELS

SCALE = 16  # The tests' models then take a few milliseconds for a step.
ROUNDS = 7


def resnet50(scale):
    model = torchvision.models.resnet50().to(memory_format=torch.channels_last)
    return model, torch.randn(4 * scale, 224, 224, 3).movedim(3, 1)


def milliseconds(call, autocast):
    torch.cuda.synchronize()
    start = time.perf_counter()
    with torch.autocast("cuda", enabled=autocast):
        call()
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start)


def compare(model, x, autocast):
    """The two take turns, and the figures are medians. The first check is reported apart."""

    def step():
        model.zero_grad()
        model(x).sum().backward()

    def check():
        pyops.check_ops(model, x).assert_ok()

    rounds = [(milliseconds(step, autocast), milliseconds(check, autocast)) for _ in range(1 + ROUNDS)]
    ordinary, checked = map(statistics.median, zip(*rounds[1:], strict=True))
    first = rounds[0][1]
    return f"a step takes {ordinary:.1f} ms, a check {checked / ordinary:.1f} steps, the first {first:.0f} ms"


if __name__ == "__main__":
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    for name, make in (MODELS | {"resnet": resnet50}).items():
        model, x = (part.cuda() for part in make(SCALE))
        for autocast in False, True:
            print(f"{name}{' under autocast' * autocast}: {compare(model, x, autocast)}", flush=True)
