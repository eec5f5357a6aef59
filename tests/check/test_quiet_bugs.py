"""Bugs that hide: in a small change, in an object, in values that mask them. Each has a correct twin."""

from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pyops
from pyops import check_layouts, check_ops, find_copies
from pyops.check import internals
from tests.check.planted import BadWeightGradient
from tests.support import DEVICE


def randn(*sizes, dtype=torch.float32):
    return torch.randn(sizes).to(DEVICE, dtype)


def words(thing):
    return " ".join(str(thing).split())


def scrambled(x):
    """A copy by a kernel that writes in packed order into `empty_like(x)`. It reads no poison."""
    out = torch.empty_like(x)
    out.as_strided((x.numel(),), (1,)).copy_(x.flatten())
    return out


def assert_found_and_reproduced(fn, *inputs):
    report = check_layouts(fn, *inputs)
    assert report.findings[0].kind == "wrong values"
    with pytest.raises(AssertionError, match=r"not close|not equal"):
        exec(report.findings[0].reproduction, {"torch": torch, "fn": fn, "inputs": inputs})
    return report


STEPS = [(torch.float32, 1e-3), (torch.float32, 1e-5), (torch.float16, 1e-3), (torch.bfloat16, 1e-2)]
# name: a wrong update, and the right one
UPDATES = {
    "lost": (lambda p, g, lr: p.contiguous().sub_(g, alpha=lr), lambda p, g, lr: p.sub_(g, alpha=lr)),
    "scrambled": (lambda p, g, lr: p.sub_(scrambled(g), alpha=lr), lambda p, g, lr: p.copy_(p - lr * g)),
}


@pytest.mark.parametrize(("dtype", "lr"), STEPS, ids=str)
@pytest.mark.parametrize("name", UPDATES)
def test_an_update_is_judged_by_its_change(name, dtype, lr):
    def as_op(update):
        class Step(torch.autograd.Function):
            @staticmethod
            def forward(ctx, p, g):
                update(p, g, lr)

        return Step.apply

    wrong, right = map(as_op, UPDATES[name])
    p, g = randn(8, 6, dtype=dtype).t(), randn(8, 6, dtype=dtype).sign().t()
    assert_found_and_reproduced(wrong, p, g)
    (finding,) = check_ops(wrong, p, g).findings
    with pytest.raises(AssertionError):
        exec(finding.reproduction, dict(finding.given))
    check_layouts(right, p, g, layouts="permuted").assert_ok()
    check_ops(right, p, g).assert_ok()


def test_a_lost_change_in_the_last_bit_is_found():
    report = assert_found_and_reproduced(lambda p: p.contiguous().mul_(1 - 1e-7).shape, randn(4, 6))
    assert "into a copy" in words(report)


# name: a function of `copy` and tensors, and its example
QUIET = {
    "loss": lambda: (
        lambda copy, x, target: F.cross_entropy(copy(x), target),
        randn(64, 500, dtype=torch.bfloat16),
        torch.randint(500, (64,)).to(DEVICE),
    ),
    "squared error": lambda: (
        lambda copy, x, y: F.mse_loss(copy(x), y),
        *(randn(90, 200, dtype=torch.bfloat16) for _ in "xy"),
    ),
    "small term": lambda: (lambda copy, y, x: x + 1e-7 * copy(y), randn(4, 6), randn(4, 6) + 9),
    "small and lasting": lambda: (lambda copy, x: 1 + 2e-5 * copy(x), randn(9, 7)),
    "all nan": lambda: (lambda copy, x: copy(x).log().sum(1), randn(4, 30)),
    "constant": lambda: (lambda copy, x: copy(x) * 2, torch.ones(3, 4, device=DEVICE)),
    "zero factor": lambda: (lambda copy, x, w: copy(x) @ w, randn(3, 4), torch.zeros(4, 5, device=DEVICE)),
}


@pytest.mark.parametrize("name", QUIET)
def test_values_that_hide_a_wrong_address_are_not_trusted(name):
    fn, *inputs = QUIET[name]()
    assert_found_and_reproduced(lambda *xs: fn(scrambled, *xs), *inputs)
    check_layouts(lambda *xs: fn(torch.clone, *xs), *inputs).assert_ok()


def test_a_result_that_stays_nan_is_no_pass():
    for report in (
        check_layouts(lambda x: (-x.abs()).log(), randn(3, 4)),
        check_ops(lambda x: (-x.abs()).log(), randn(3, 4).t()),
    ):
        assert not report.ok
        assert "COULD NOT JUDGE" in str(report).splitlines()[0]
        assert "NaN" in repr(report)


@dataclass(frozen=True)
class Batch:
    image: torch.Tensor


@dataclass(slots=True)
class Slotted:
    image: torch.Tensor


@pytest.mark.parametrize("holder", [Batch, Slotted, SimpleNamespace])
def test_a_tensor_in_an_object_is_varied(holder):
    image = randn(4, 6)
    batch, address = holder(image=image), image.data_ptr()
    check_layouts(lambda batches: batches[0].image * 2, [batch]).assert_ok()
    assert (batch.image is image, image.data_ptr()) == (True, address)
    report = assert_found_and_reproduced(lambda batches: scrambled(batches[0].image), [batch])
    assert "inputs[0][0].image is transposed" in words(report)


def test_an_object_that_fn_changes_is_put_back():
    def fn(batch):
        batch.image = scrambled(batch.image)
        return batch

    batch = SimpleNamespace(image=(image := randn(4, 6)))
    assert not check_layouts(fn, batch).ok
    assert batch.image is image


class Shift(nn.Module):
    def __init__(self, copy, how):
        super().__init__()
        self.copy = copy
        self.w = {"parameter": nn.Parameter, "buffer": nn.Buffer, "attribute": torch.clone}[how](randn(4, 4))

    def forward(self, x):
        return x + self.copy(self.w.detach())


@pytest.mark.parametrize("how", ["parameter", "buffer", "attribute"])
def test_the_one_guilty_tensor_of_a_module_is_named(how):
    layers = [Shift(scrambled if place == 3 else torch.clone, how) for place in range(6)]
    model = nn.Sequential(*layers)
    assert "when fn[3].w is transposed" in words(assert_found_and_reproduced(model, randn(4, 4)))
    assert_found_and_reproduced(lambda x: model(x), randn(4, 4))


def test_autocast_does_not_keep_the_cast_of_another_layout():
    class Turned(nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            return y if self.weight.to(y.dtype).is_contiguous() else -y

    with torch.autocast(DEVICE):
        check_layouts(nn.Linear(4, 5, device=DEVICE), randn(3, 4), layouts="permuted").assert_ok()
        assert not check_layouts(Turned(4, 5, device=DEVICE), randn(3, 4), layouts="permuted").ok


def test_a_module_made_for_inference_is_varied():
    with torch.inference_mode():
        right, wrong = Shift(torch.clone, "parameter"), Shift(scrambled, "parameter")
    check_layouts(right, randn(4, 4)).assert_ok()
    assert not check_layouts(wrong, randn(4, 4)).ok


@pytest.mark.parametrize("shape", [(3, 4), (4, 4), (2, 3, 4, 5)])
def test_an_output_that_took_the_inputs_strides_is_blamed(shape):
    report = check_layouts(scrambled, randn(*shape))
    assert "ignores the strides of its output" in dict(report.findings[0].details)["cause"]


def test_a_view_that_raises_gets_its_layout_and_origin():
    conv = nn.Conv2d(3, 4, 3, device=DEVICE).to(memory_format=torch.channels_last)

    def step(x):
        conv(x).sum().backward()
        return conv.weight.grad.view(4, -1)

    with pytest.raises(RuntimeError, match="view size is not compatible") as raised:
        check_ops(step, randn(2, 3, 6, 7))
    for fact in "conv.weight.grad.view(4, -1)", "strides (27, 1, 9, 3)", "Conv2d.weight came that way":
        assert fact in words(raised.value)


def test_an_error_that_no_layout_caused_is_left_alone():
    with pytest.raises(RuntimeError, match=r"invalid for input of size 12$"):
        check_ops(lambda x: x.t().view(5), randn(3, 4))


@pytest.mark.parametrize("checker", [check_layouts, check_ops, find_copies])
@pytest.mark.parametrize(
    ("hook", "owner", "name", "silent"),
    [
        ("autograd.Function", internals, "FunctionMeta", type("Unused", (type,), {})),
        (
            "ops",
            internals.Interceptor,
            "__torch_dispatch__",
            lambda _, op, __, args=(), kw=None: op(*args, **kw or {}),
        ),
        ("modules", nn.Module, "_call_impl", lambda self, x: self.forward(x)),
    ],
    ids=["function", "ops", "modules"],
)
def test_a_hook_that_torch_no_longer_calls_is_an_error(monkeypatch, checker, hook, owner, name, silent):
    monkeypatch.setattr(owner, name, silent)
    with pytest.raises(RuntimeError, match=f"can't see {hook}.* in torch"):
        checker(torch.sin, randn(3, 4))


@pytest.mark.parametrize("fill", [0, 1])
@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
def test_a_placeholder_of_integers_is_varied(fill, dtype):
    x, index = randn(6, 5), torch.full((2, 3), fill, dtype=dtype, device=DEVICE)
    assert_found_and_reproduced(lambda x, index: x[scrambled(index).long()], x, index)
    report = check_layouts(lambda x, index: x[index.long()], x, index)
    report.assert_ok()
    assert "is constant" not in words(report)
    assert x.is_cuda or report.notes == ()  # A GPU may have no room for the huge views.


def test_a_placeholder_is_left_alone_if_it_indexes_one_row():
    x, index = randn(1, 5), torch.zeros(2, 3, dtype=torch.int64, device=DEVICE)

    class Lookup(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, index):
            return x[index]

    check_layouts(Lookup.apply, x, index).assert_ok()
    check_ops(Lookup.apply, x, index.t()).assert_ok()


@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_an_expanded_index_is_compared_unless_it_is_written_to(where):
    def gather(x, index, fixed):
        if index.stride(1) == 0:
            return (x[index[:, 0]] if fixed else x[: len(index)])[:, : index.shape[1]]
        return x.gather(0, index)

    def scatter(x, index):
        rows = x[: len(index)]
        return x.scatter(0, index, rows) if index.stride(0) else x.scatter(0, index, rows.flip(0))

    x, index = torch.randn(6, 5).to(where), torch.arange(20, device=where).view(4, 5) * 5 % 6
    if where == "cpu":
        assert_found_and_reproduced(gather, x, index, False)
    else:
        assert "an index that is broadcast" in check_layouts(gather, x, index, False).unjudged[0]
    check_layouts(gather, x, index, True).assert_ok()
    check_layouts(scatter, x, index, layouts={1: "broadcast"}).assert_ok()


@torch.library.custom_op("quiet::scatter_by_name", mutates_args=())
def scatter_by_name(index: torch.Tensor) -> torch.Tensor:
    return index.float()


@pytest.mark.parametrize(
    "then",
    [
        lambda y, index: y * F.one_hot(index, 6).sum(-1),
        lambda y, index: y.topk(2)[0],  # Its backward pass scatters.
        lambda y, index: y.index_put((index > 9,), torch.tensor(0.0)),
        lambda y, index: y.index_put((torch.arange(len(y)), index[:, 0] * 0), torch.tensor(0.0)),
        lambda y, index: y.scatter_reduce(1, index * 0, y.flip(1), "sum"),
        lambda y, index: y.scatter(1, index * 0, 1.0),
        lambda y, index: F.max_unpool1d(*F.max_pool1d(y, 2, return_indices=True), 2),
        lambda y, index: pyops.max_unpool1d(*pyops.max_pool1d(y, 2, return_indices=True), 2),
        lambda y, index: y + scatter_by_name(index),
    ],
)
def test_a_scatter_with_only_one_right_answer_excuses_nothing(then):
    def wrong(x, index):
        return then(x[: len(index), : index.shape[1]] if index.stride(1) == 0 else x.gather(0, index), index)

    x, index = torch.randn(6, 5, requires_grad=True), torch.arange(20).view(4, 5) * 5 % 6
    assert check_layouts(wrong, x, index).findings[0].kind == "wrong values"
    check_layouts(lambda x, index: then(x.gather(0, index), index), x, index).assert_ok()


def test_unpooling_may_keep_any_of_the_values_that_share_an_index():
    def unpool(x, index):
        return F.max_unpool1d(x if index.stride(1) else x.flip(1), index, 2)

    check_layouts(unpool, torch.randn(3, 4), torch.arange(12).view(3, 4) % 8).assert_ok()


def test_a_missing_mask_that_the_example_hides_is_no_pass():
    def in_blocks_of_eight(x):
        flat = x.contiguous().view(-1)
        return flat.as_strided(((len(flat) + 7) // 8, 8), (8, 1)).sum()

    def grey(x):
        return x.contiguous().as_strided((len(x), 3), (3, 1)).sum(1)

    assert "such as (1, 4)" in check_layouts(in_blocks_of_eight, randn(6, 4)).unjudged[0]
    check_layouts(grey, randn(6, 3)).assert_ok()


class Average(nn.Module):
    def __init__(self, copy):
        super().__init__()
        self.copy, self.mean = copy, nn.Buffer(randn(3, 4))

    def forward(self, x):
        self.mean = 0.9 * self.mean + 0.1 * self.copy(x)
        return x * 2


def assigns_data(copy):
    def step(p, g):
        p.data = p.data - 0.1 * copy(g)

    return step, randn(3, 4), randn(3, 4)


def assigns_item(copy):
    def step(x, cache):
        cache["keys"] = torch.cat([cache["keys"].contiguous(), copy(x)])
        return x * 2

    return step, randn(3, 4), {"keys": randn(2, 4)}


@pytest.mark.parametrize("make", [lambda copy: (Average(copy), randn(3, 4)), assigns_data, assigns_item])
def test_what_fn_assigns_is_compared(make):
    assert check_layouts(*make(scrambled)).findings[0].path.startswith("the new ")
    check_layouts(*make(torch.clone)).assert_ok()


@pytest.mark.parametrize("has_gradient", [False, True])
def test_the_gradients_that_a_step_leaves_are_compared(has_gradient):
    layer = nn.Linear(4, 3, device=DEVICE)
    gradient = layer.weight.grad = torch.zeros_like(layer.weight) if has_gradient else None

    def step(x, multiply):
        multiply(x, layer.weight[0]).sum().backward()

    assert check_layouts(step, randn(3, 4), BadWeightGradient.apply).findings[0].path.endswith("weight.grad")
    check_layouts(step, randn(3, 4), torch.mul).assert_ok()
    assert layer.weight.grad is gradient
    assert gradient is None or not gradient.any()


@pytest.mark.parametrize("copy", [scrambled, torch.clone])
def test_an_optimizer_is_checked_with_its_gradients(copy):
    @torch.no_grad()
    def update(p):
        p.sub_(copy(p.grad), alpha=1e-3)

    class Descent(torch.optim.SGD):
        def step(self):
            update(self.param_groups[0]["params"][0])

    p = nn.Parameter(randn(3, 4))
    p.grad, before = randn(3, 4), p.detach().clone()
    assert check_layouts(update, p).ok == check_layouts(Descent([p]).step).ok == (copy is torch.clone)
    assert torch.equal(p, before)
