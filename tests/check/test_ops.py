"""check_ops names the planted bug, raises no false alarm, and leaves everything as it was."""

import copy
import gc
import inspect
import random
import subprocess
import sys
import weakref
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import pyops
from pyops import check_ops, find_copies
from pyops.check.model import step
from pyops.check.snapshot import Snapshot
from tests.check import planted
from tests.check.models import MODELS
from tests.check.planted import BadBackward, BadForward, BadWeightGradient, as_packed
from tests.support import DEVICE


def randn(*sizes):
    return torch.randn(sizes, device=DEVICE)


def words(thing):
    return " ".join(str(thing).split())


class Layer(nn.Module):
    def __init__(self, op):
        super().__init__()
        self.op = op

    def forward(self, x):
        return self.op(x)


class Net(nn.Module):
    """Hands `op` a transposed input and a transposed gradient."""

    def __init__(self, op):
        super().__init__()
        self.first, self.last = nn.Linear(5, 4, device=DEVICE), nn.Linear(4, 2, device=DEVICE)
        self.blocks = nn.Sequential(nn.Tanh(), Layer(op))

    def forward(self, x):
        turned = self.first(x).t()
        return self.last(self.blocks(turned).t().contiguous())


def update_in_place(x):
    x = x.detach().clone()
    planted.updates_a_copy(x)
    return x


# name: the op, the finding's name for it, and its kind
BUGS = {
    "function": (BadForward.apply, "BadForward", "wrong values"),
    "function's backward": (BadBackward.apply, "BadBackward", "wrong gradients"),
    "saved input": (lambda x: BadWeightGradient.apply(x, x[0] + 1), "BadWeightGradient", "wrong gradients"),
    "library op": (planted.bad_forward, "planted.bad_forward", "wrong values"),
    "library backward": (
        lambda x: planted.bad_backward(2.0, [x])[0],
        "planted.bad_backward",
        "wrong gradients",
    ),
    "in place": (update_in_place, "planted.updates_a_copy", "wrong values"),
    "checkpointed": (
        lambda x: checkpoint(BadBackward.apply, x, use_reentrant=False),
        "BadBackward",
        "wrong gradients",
    ),
    "reentrant": (
        lambda x: checkpoint(BadBackward.apply, x, use_reentrant=True),
        "BadBackward",
        "wrong gradients",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_finds_names_and_reproduces(name):
    op, path, kind = BUGS[name]
    report = check_ops(Net(op), randn(3, 5))
    (finding,) = report.findings
    assert not report.ok
    assert (finding.path, finding.kind) == (path, kind)
    details = dict(finding.details)
    assert details["module"] == "Net.blocks.1 (Layer)"
    assert "test_ops.py:" in details["line"]
    assert "sizes (4, 3), strides (1, 4)" in details["layout"]
    assert ("into a copy" in words(finding)) == (name == "in place")
    with pytest.raises(AssertionError, match="not close"):
        exec(finding.reproduction, dict(finding.given))


def test_gives_the_line_and_where_the_layout_came_from():
    (finding,) = check_ops(Net(BadForward.apply), randn(3, 5)).findings
    details = dict(finding.details)
    assert details["line"].endswith(f":{inspect.getsourcelines(Layer.forward)[1] + 1}: return self.op(x)")
    assert details["origin"].startswith("aten.t in Net, at ")
    assert details["origin"].endswith("turned = self.first(x).t(); aten.tanh passed its layout on")
    assert "inputs[0] came that way" in words(check_ops(BadForward.apply, randn(3, 4).t()))


def test_names_the_latest_steps_of_a_long_history():
    def fn(x):
        for _ in range(5):
            x = x.t()
        return BadForward.apply((x.unsqueeze(0).sin() + 1).squeeze_(0))

    (finding,) = check_ops(fn, randn(3, 4)).findings
    origins = [text for label, text in finding.details if label == "origin"]
    assert [x.partition(",")[0] for x in origins] == ["aten.t", "then aten.unsqueeze", "then aten.squeeze_"]
    assert origins[1].endswith("aten.add passed its layout on")


@pytest.mark.parametrize(
    ("overload", "fn", "wrong"),
    [
        ("cumsum", lambda x: x.cumsum(0), lambda x, dim: as_packed(x) * 2),
        ("block_diag", lambda x: torch.block_diag(x.contiguous(), x), lambda xs: as_packed(xs[1]) * 2),
        ("lgamma_", lambda x: x.lgamma_(), lambda x: (x.contiguous().mul_(2), x)[1]),
        (
            "histogram.bin_ct",
            lambda x: x.contiguous().histogram(weight=x),
            lambda x, *, weight: (x * 2, as_packed(weight) * 2),
        ),
    ],
    ids=["argument", "in a list", "written", "keyword"],
)
@pytest.mark.filterwarnings("ignore:.*Overriding a previously registered kernel", "ignore:Warning only once")
def test_finds_a_bug_planted_in_one_of_torchs_own_ops(overload, fn, wrong):
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl(overload, wrong, "CPU")
        (finding,) = check_ops(fn, torch.randn(3, 4).t()).findings
    assert finding.path == f"aten.{overload.partition('.')[0]}"


@pytest.mark.parametrize("rows", [3, 3000], ids=["small", "large"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("garbage", [torch.nan, -torch.inf, 100])
def test_one_wrong_element_is_enough(rows, dtype, garbage):
    class Spoils(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            result = x.clone()
            if not x.is_contiguous():
                result[-2, 1] = garbage
            return result

    assert "1 of " in words(check_ops(Spoils.apply, randn(4, rows).to(dtype).t()).findings[0])


def test_rounding_in_a_sum_that_cancels_is_forgiven():
    x = randn(3000, 8)
    report = check_ops(lambda x: x.sum(1), (x - x.mean(0)).t())
    assert report.ok
    assert report.scope.startswith("compared 1 ")


def test_the_reproduction_passes_once_the_bug_is_fixed(monkeypatch):
    findings = [
        check_ops(Net(op), randn(3, 5)).findings[0] for op, *_ in BUGS.values() if op is not update_in_place
    ]
    monkeypatch.setattr(planted, "as_packed", lambda x: x)
    for finding in findings:
        exec(finding.reproduction, dict(finding.given))


def test_names_only_the_layout_that_matters():
    (finding,) = check_ops(BadWeightGradient.apply, randn(4, 3).t(), randn(8)[::2].requires_grad_()).findings
    assert finding.summary == "depends on the layout of x, in the backward pass"


@pytest.mark.parametrize("rows", [3, 30])
def test_a_bug_that_needs_these_very_values_is_reproduced_with_them(rows):
    class Large(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return (as_packed(x) if x.max() > 100 else x) + 1

    def fn(x):
        return [Large.apply(x * scale) for scale in (1, 1, 1000, 1000)]

    (finding,) = check_ops(fn, randn(rows, 4).t()).findings
    assert "1 more call" in words(finding)
    with pytest.raises(AssertionError, match="not close"):
        exec(finding.reproduction, dict(finding.given))


def test_a_first_check_imports_nothing_slow():
    script = """
import sys, torch, pyops
pyops.check_ops(torch.nn.Linear(3, 2), torch.randn(3, 4).t()).assert_ok()
assert not {"sympy", "torch._dynamo"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("autocast", [False, True], ids=["float32", "autocast"])
@pytest.mark.parametrize("name", MODELS)
def test_no_false_alarm(name, autocast, monkeypatch):
    model, x = MODELS[name](4 if DEVICE == "cuda" else 1)
    if name == "lstm" and autocast:
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # It needs a processor with bfloat16.
    with torch.autocast(DEVICE, enabled=autocast):
        report = check_ops(model.to(DEVICE), x.to(DEVICE))
    report.assert_ok()
    assert "could not be compared" not in words(report)
    assert not report.scope.startswith("compared 0 ")


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "EFFICIENT_ATTENTION", "CUDNN_ATTENTION"])
@pytest.mark.parametrize("dropout", [0, 0.1])
def test_no_false_alarm_in_fused_attention(backend, dropout):
    q, k, v = (randn(2, 50, 4, 64).half().requires_grad_().transpose(1, 2) for _ in "qkv")
    with nn.attention.sdpa_kernel(getattr(nn.attention.SDPBackend, backend)):
        check_ops(F.scaled_dot_product_attention, q, k, v, dropout_p=dropout).assert_ok()


class Sound(torch.autograd.Function):
    """It draws, changes its input in place, and has results that take no gradient."""

    @staticmethod
    def forward(ctx, count, x):
        ctx.mask = F.dropout(torch.ones_like(x))
        order = x.argsort(stable=True)
        ctx.mark_dirty(x.mul_(ctx.mask))
        ctx.mark_non_differentiable(order)
        return count, order, x

    @staticmethod
    def backward(ctx, _, __, gradient):
        return None, gradient * ctx.mask


@pytest.mark.parametrize(
    "op",
    [
        lambda x: Sound.apply(3, x * 2)[2],
        lambda x: x.round().sort(0).values,
        lambda x: x.as_strided((4, 3), (3, 1)) + torch.empty_like(x).zero_(),
        lambda x: x * torch.linalg.det(x[:3]),
        lambda x: torch.func.vmap(torch.func.grad(lambda row: row.sin().sum()))(x),
        lambda x: torch.eye(4, device=DEVICE).to_sparse() @ x,
        lambda x: torch.fft.ifft(torch.fft.fft(x).conj()).imag,
        torch.compile(lambda x: x.sin(), backend="eager"),
    ],
)
def test_sound_ops_pass(op):
    report = check_ops(Net(op), randn(3, 5))
    report.assert_ok()
    assert "could not be compared" not in words(report)


def test_our_own_ops_pass(device):
    report = check_ops(lambda x: pyops.topk(x.t(), 2), randn(5, 4).requires_grad_())
    report.assert_ok()
    assert not report.scope.startswith("compared 0 ")


def test_a_function_with_state_is_passed_over_aloud():
    class Counts(torch.autograd.Function):
        calls = 0

        @staticmethod
        def forward(ctx, x):
            Counts.calls += 1
            return x * min(Counts.calls, 2)

    report = check_ops(Counts.apply, randn(3, 4).t())
    assert not report.ok
    assert "COULD NOT JUDGE" in str(report).splitlines()[0]
    assert "1 call could not be compared" in words(report)


def test_repeats_of_an_op_that_passed_are_left_out_unless_asked_for():
    def fn(x):
        return [row.exp() for row in x.unbind(1)]

    report = check_ops(fn, randn(3, 80))
    assert "every_call=True" in words(report)
    assert not report.scope.startswith("compared 80 ")
    assert check_ops(fn, randn(3, 80), every_call=True).scope.startswith("compared 80 ")


@pytest.mark.gpu
def test_no_false_alarm_in_cudnns_dropout():
    lstm = nn.LSTM(8, 8, 2, dropout=0.5, device=DEVICE)
    report = check_ops(lstm, randn(3, 5, 8).transpose(0, 1))
    report.assert_ok()
    assert "could not be compared" not in words(report)


def test_says_when_there_was_no_backward_pass():
    assert "no backward pass" in words(check_ops(torch.sin, randn(3, 4).t()))
    with torch.inference_mode():
        assert check_ops(Net(planted.bad_forward), randn(3, 5)).findings[0].kind == "wrong values"


def state_of(model, optimizer, x):
    gradients = [parameter.grad for parameter in model.parameters()]
    generators = [torch.get_rng_state(), *(torch.cuda.get_rng_state_all() if DEVICE == "cuda" else [])]
    python = random.getstate()[1][-1], model.steps
    return copy.deepcopy(
        [model.state_dict(), optimizer.state_dict()["state"], gradients, generators, python, x]
    )


@pytest.mark.parametrize("checker", [check_ops, find_copies])
@pytest.mark.parametrize("trained", [False, True])
@pytest.mark.parametrize("how", ["module", "whole step", "raises"])
def test_leaves_everything_as_it_was(checker, trained, how):
    model = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout()).to(DEVICE)
    model.steps, optimizer, x = 0, torch.optim.Adam(model.parameters()), randn(4, 6).t()

    def whole_step(x):
        optimizer.zero_grad()
        loss = model(x).square().mean() * random.random()
        loss.backward()
        optimizer.step()
        model.steps += 1
        return loss

    if trained:
        whole_step(x.clone())
    before = state_of(model, optimizer, x)
    if how == "raises":
        with pytest.raises(ZeroDivisionError):
            checker(lambda x: (whole_step(x), 1 / 0), x)
    else:
        checker(model if how == "module" else whole_step, x)
    torch.testing.assert_close(state_of(model, optimizer, x), before, rtol=0, atol=0)
    assert not nn.modules.module._global_forward_pre_hooks
    assert BadForward.apply(x).shape == x.shape


def test_leaves_the_gradient_of_a_leaf_that_only_a_function_takes():
    weight = randn(4).requires_grad_()
    check_ops(lambda x: BadWeightGradient.apply(x, weight).sum().backward(), randn(3, 4))
    assert weight.grad is None


def test_frees_its_copies_without_the_garbage_collector(monkeypatch):
    snapshots, restore = [], Snapshot.restore
    monkeypatch.setattr(
        Snapshot, "restore", lambda self: (snapshots.append(weakref.ref(self)), restore(self))
    )
    net, x = Net(lambda x: Sound.apply(3, x * 2)[2]), randn(3, 5)
    gc.disable()
    try:
        check_ops(net, x)
        assert [snapshot() for snapshot in snapshots] == [None]
    finally:
        gc.enable()


def test_takes_lazy_modules():
    assert check_ops(nn.LazyLinear(3, device=DEVICE), randn(4, 5).t()).ok
    assert pyops.check_layouts(nn.LazyLinear(3, device=DEVICE), randn(4, 5), layouts="permuted").ok


def test_does_not_search_a_data_set_that_fn_refers_to():
    class Untouchable(list):
        def __iter__(self):
            raise AssertionError

    data = Untouchable(range(1000))
    assert check_ops(lambda x: x * data[2], randn(4, 5).t()).ok


def test_leaves_the_callers_graph_whole():
    weight = randn(3, 4).requires_grad_()
    given, held = weight.exp(), weight.sin()
    check_ops(lambda x: x.t() * held.t(), given).assert_ok()
    assert weight.grad is None
    (given + held).sum().backward()
    torch.testing.assert_close(weight.grad, weight.exp() + weight.cos())


def test_runs_the_function_once_and_shows_progress(monkeypatch, capsys):
    calls = []
    check_ops(lambda x: calls.append(x.sin()), randn(3, 4).t())
    assert (len(calls), capsys.readouterr().err) == (1, "")
    monkeypatch.setattr(step, "SECONDS_BETWEEN_PROGRESS", 0)
    check_ops(Net(torch.sin), randn(3, 5))
    assert "ops so far; backward, in Net.first (Linear)" in capsys.readouterr().err


def test_bad_input_is_named():
    with pytest.raises(TypeError, match="fn must be"):
        check_ops(torch.ones(2))
    with pytest.raises(ValueError, match="relative error"):
        check_ops(torch.sin, torch.ones(2), tolerance=-1)


def test_says_which_custom_ops_were_compared():
    def fn(x):
        return Sound.apply(3, x.t() * 2)[2], planted.bad_forward(x), BadForward.apply(x)

    report = check_ops(fn, randn(3, 4).requires_grad_())
    report.assert_ok()
    assert "it compared Sound (forward and backward)." in words(report)
    assert "did not compare planted.bad_forward, BadForward." in words(report)
    assert "planted.bad_backward (forward)" in words(check_ops(planted.bad_backward, 2.0, [randn(3, 4).t()]))


@pytest.mark.parametrize("read", [as_packed, torch.clone])
def test_a_function_with_a_sparse_argument_is_compared(read):
    class Propagate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, edges, x):
            ctx.edges = edges
            return edges @ x

        @staticmethod
        def backward(ctx, gradient):
            return None, ctx.edges.t() @ read(gradient)

    edges, x = randn(4, 5).to_sparse(), randn(5, 3).requires_grad_()
    report = check_ops(lambda x: Propagate.apply(edges, x).t(), x)
    assert [finding.kind for finding in report.findings] == ["wrong gradients"] * (read is as_packed)
    assert not report.unjudged


@pytest.mark.parametrize("read", [as_packed, torch.clone])
def test_the_backward_of_a_random_library_op_is_compared(read):
    @torch.library.custom_op(f"planted::drop_{read.__name__}", mutates_args=())
    def drop(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        mask = torch.rand(x.shape, device=x.device) > 0.1
        return x * mask, mask

    drop.register_autograd(
        lambda ctx, gradient, _: read(gradient) * ctx.saved_tensors[0],
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(output[1]),
    )
    assert check_ops(lambda x: drop(x)[0].t(), randn(3, 5).requires_grad_()).ok == (read is torch.clone)


@pytest.mark.parametrize("read", [as_packed, torch.clone])
@pytest.mark.parametrize("zero", [0, 1])
def test_a_weight_that_starts_as_zeros_hides_nothing(read, zero):
    class Adapter(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            return read(x) @ weight

    inputs = [randn(4, 3).t(), randn(4, 5)]
    inputs[zero].zero_()
    report = check_ops(Adapter.apply, *inputs)
    assert report.ok == (read is torch.clone)


def test_an_error_that_only_varied_values_reach_is_no_pass():
    class SkipsZeros(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            return x.view(-1) * weight if weight.any() else weight.clone()

    report = check_ops(SkipsZeros.apply, torch.randn(4, 3).t(), torch.zeros(12))
    assert "raised RuntimeError when it was repeated" in report.unjudged[0]


def test_a_result_that_is_unsteady_only_with_varied_values_is_no_pass():
    class Drifts(torch.autograd.Function):
        calls = 0

        @staticmethod
        def forward(ctx, x, weight):
            Drifts.calls += 1
            return x * weight * Drifts.calls

    report = check_ops(Drifts.apply, torch.randn(4, 3).t(), torch.zeros(4))
    assert "does not repeat itself" in report.unjudged[0]


def test_an_op_that_makes_nan_of_varied_values_passes():
    class Root(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            return x * (-weight).sqrt()

    check_ops(Root.apply, torch.randn(4, 3).t(), torch.zeros(4)).assert_ok()


def test_a_strided_weight_inside_a_layer_is_no_pass():
    class Project(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, layers):
            return x @ layers[0].weight.as_strided((3, 4), (4, 1)).t()

    layers, x = nn.Sequential(nn.Linear(4, 3)), torch.randn(2, 4)
    check_ops(lambda x: Project.apply(x, layers), x).assert_ok()
    layers[0].weight = nn.Parameter(torch.randn(4, 3).t())
    assert "layers[0].weight" in check_ops(lambda x: Project.apply(x, layers), x).unjudged[0]


def test_a_strided_tensor_inside_an_object_is_no_pass():
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, weight, batch):
            return batch.x.as_strided((3, 4), (4, 1)) * weight

    def step(x, weight):
        return Scale.apply(weight, SimpleNamespace(x=x))

    assert "batch.x" in check_ops(step, torch.randn(4, 3).t(), torch.randn(4)).unjudged[0]
    check_ops(step, torch.randn(3, 4), torch.randn(4)).assert_ok()
