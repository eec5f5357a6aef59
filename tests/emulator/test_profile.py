from contextlib import nullcontext

import pytest
import torch

import pyops
from pyops.runtime import trace

TRANSPOSE = """
__global__ void transpose(const float* x, float* out) {  // <b>not HTML</b>
  __shared__ float tile[32][32 + PAD];
  tile[threadIdx.y][threadIdx.x] = x[threadIdx.y * 32 + threadIdx.x];
  __syncthreads();
  const float value = tile[threadIdx.x][threadIdx.y];
  out[(threadIdx.y * 32 + threadIdx.x) * STEP] = value;
}"""


def transpose(device, pad, step):
    x, out = torch.randn(32, 32, device=device), torch.zeros(32, 32, step, device=device)
    pyops.Kernel(TRANSPOSE, options=[f"-DPAD={pad}", f"-DSTEP={step}"])(1, (32, 32), (x, out))
    assert torch.equal(out[..., 0], x.t())


def test_it_counts_by_line_and_marks_the_costly_ones(device):
    with pyops.profile() as report:
        transpose(device, pad=0, step=8)
    assert report.lines["cell", 4]["global_load_sectors"] == 128
    assert report.lines["cell", 6]["shared_load_wavefronts"] == 32 * 32
    assert report.lines["cell", 6]["shared_load_bank_conflicts"] == 32 * 31
    assert report.lines["cell", 7]["global_store_sectors"] == 1024
    assert report.totals["active_lanes"] == 32 * report.totals["instructions"]
    for shown in str(report), report._repr_html_():
        assert "a shared load takes 32.0 wavefronts where 1.0 would do" in shown
        assert "Uncoalesced store: a request touches 32.0 sectors where 4.0" in shown
    assert [line.split(">")[1].split()[0] for line in str(report).splitlines() if " >    " in line] == [
        "6",
        "7",
    ]
    assert "<b>not HTML" not in report._repr_html_()


def test_a_good_kernel_has_no_marks_and_profiles_nest(device):
    with pyops.profile() as outer:
        with pyops.profile() as inner:
            transpose(device, pad=1, step=1)
        transpose(device, pad=1, step=1)
    assert " ^ " not in str(inner)
    assert outer.totals == {name: 2 * count for name, count in inner.totals.items()}
    assert inner.totals["shared_load_wavefronts"] == 32


@pytest.mark.parametrize("forward", [pyops.emulate, nullcontext])
@pytest.mark.parametrize(
    "op", [lambda x: pyops.max_pool2d(x, 2), lambda x: pyops.avg_pool2d(x, 2), lambda x: pyops.topk(x, 3)[0]]
)
def test_it_counts_a_backward_pass_whose_forward_pass_came_before(op, forward):
    x = torch.randn(2, 3, 8, 8, requires_grad=True)
    with forward():
        y = op(x)
    (expected,) = torch.autograd.grad(y, x, y.detach(), retain_graph=True)
    with pyops.profile() as report:
        y.backward(y.detach())
    assert report.totals["global_store_bytes"] > 0
    assert torch.equal(x.grad, expected)


def test_it_counts_our_own_ops_in_both_passes(device):
    x = torch.randn(2, 3, 16, 16, device=device, requires_grad=True)
    with pyops.profile() as report, pyops.record() as launches:
        pyops.max_pool2d(x, 2).sum().backward()
    assert len(launches) == 2
    assert all(launch.kernel in str(report) for launch in launches)
    assert all(file.startswith("src/kernels/") for file, _ in report.lines)
    assert x.grad.sum() == x.numel() / 4


@pytest.mark.parametrize("reverse", [False, True])
def test_a_trace_lists_each_access_in_order(reverse):
    with pyops.emulate(reverse=reverse), trace() as traces:
        transpose("cpu", pad=1, step=1)
    (traced,) = traces
    threads = sorted(range(1024), reverse=reverse)
    assert traced.of("x")["thread"].tolist() == threads
    assert traced.of("x")["offset"].tolist() == [4 * thread for thread in threads]
    assert traced.of("out")["is_write"].all()
    assert len(traced.of("static shared")) == 2048
