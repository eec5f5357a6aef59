"""Work is counted, not timed: it is the number of memory accesses that the emulator sees."""

import pytest
import torch

import pyops
from pyops.runtime import trace


def trained(op):
    return lambda x: op(x.requires_grad_()).sum().backward()


def square(x):
    """It is over 64 wide, since a narrower window has a cheaper kernel of its own."""
    x = x.repeat(1, 3)
    side = int(x.numel() ** 0.5)
    return x[..., : side * side].view(1, side, side)


JOBS = {
    "max, window as long as the input": trained(lambda x: pyops.max_pool1d(x, n := x.shape[-1], 1, n // 2)),
    "avg, window as long as the input": trained(lambda x: pyops.avg_pool1d(x, n := x.shape[-1], 1, n // 2)),
    "dilated": trained(lambda x: pyops.max_pool1d(x, x.shape[-1] // 4, 1, 0, 2)),
    "wide box": trained(lambda x: pyops.max_pool2d(x := square(x), x.shape[-1], 1, x.shape[-1] // 2)),
    "global": trained(lambda x: pyops.adaptive_max_pool1d(x, 1)),
    "k equal to n": trained(lambda x: pyops.topk(x, x.shape[-1]).values),
}


@pytest.mark.parametrize("job", JOBS)
def test_ten_times_the_size_is_about_ten_times_the_work(job):
    def accesses(length):
        with trace() as traces:
            JOBS[job](torch.randn(1, length))
        return sum(len(found.accesses) for found in traces)

    assert accesses(20_000) <= 25 * accesses(2000)


def test_new_batch_sizes_and_global_sizes_compile_nothing(device):
    def instances(batch, side):
        with pyops.record() as launches:
            pyops.max_pool2d(torch.ones(batch, 4, 8, 8, device=device), 2)
            pyops.avg_pool2d(torch.ones(batch, 4, side, side, device=device), side)
        return [launch.instance for launch in launches]

    # Planes of whole vectors have a kernel of their own.
    assert instances(1, 7) == instances(3, 9) == instances(16, 13)
    assert instances(1, 4) == instances(3, 8) == instances(16, 14)
