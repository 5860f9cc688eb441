"""A measurement leaves the process alone, and gives the loss nothing that the model could not."""

import dataclasses
import subprocess
import sys
import threading

import pytest
import torch
from pytest import approx
from support.first_order import FirstOrder, cross_entropies
from support.problems import classifier, cut
from torch import nn
from torch.autograd.function import Function
from torch.nn import functional
from torch.utils.checkpoint import CheckpointFunction, checkpoint

import effsharp

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def attributes_of_torch():
    owners = torch, torch._C, torch._C._autograd, torch.Tensor, functional, CheckpointFunction
    return [dict(vars(owner)) for owner in (*owners, torch.distributed.ProcessGroup)]


def test_nothing_in_torch_is_replaced():
    model, loss_fn, data = classifier()
    effsharp.sharpness(model, loss_fn, data)
    before, during = attributes_of_torch(), []
    model.register_forward_hook(lambda *_: during.append(attributes_of_torch()))
    effsharp.effective_sharpness(model, loss_fn, data)
    assert during
    assert all(each == before for each in during)


def test_another_thread_keeps_its_hooks_and_its_autocast():
    def elsewhere():
        layer, x = nn.Linear(1, 1), torch.ones(1, 1, requires_grad=True)
        (hidden := 3 * x).register_hook(lambda gradient: gradient + 1)
        with torch.autocast("cpu"):
            output = layer(hidden)
        output.sum().backward()
        seen.add((x.grad.item(), output.dtype, torch.backends.cuda.flash_sdp_enabled()))

    def meanwhile(*_):
        (thread := threading.Thread(target=elsewhere)).start()
        thread.join()

    seen, (model, loss_fn, data) = set(), classifier()
    expected = effsharp.sharpness(model, loss_fn, data)
    model.register_forward_hook(meanwhile)
    hook = nn.modules.module.register_module_full_backward_hook
    with hook(lambda _, inputs, __: tuple(g if g is None else 0 * g for g in inputs)):
        assert effsharp.sharpness(model, loss_fn, data) == expected
    assert seen == {(3.0, torch.bfloat16, True)}


SWITCHES = """
import itertools, os, torch, effsharp
from effsharp import sharpness
b = torch.backends
every = b, b.cudnn, b.cuda.matmul, b.cudnn.conv, b.cudnn.rnn, b.mkldnn.matmul
starts = [(b, "fp32_precision", "none"), (b.cuda.matmul, "allow_tf32", True)]
starts += [(b.cudnn, "allow_tf32", False)]
starts += [(switch, "fp32_precision", "tf32") for switch in every[:4]]
for start, is_measured in itertools.product(starts, (False, True)):
    if pid := os.fork():
        os.waitpid(pid, 0)
        continue
    setattr(*start)
    if is_measured:
        sharpness(torch.nn.Linear(3, 2), torch.nn.MSELoss(), (torch.ones(8, 3), torch.ones(8, 2)))
    found = []
    for owner, value in [(b, b.fp32_precision), (b, "ieee"), (b, "none"), (b.cudnn, "ieee")]:
        owner.fp32_precision = value
        found += [switch.fp32_precision for switch in every]
    print(*found, flush=True)
    os._exit(0)
"""


@pytest.mark.slow
def test_precision_switches_follow_their_parents_afterwards_as_they_did_before():
    lines = subprocess.check_output([sys.executable, "-c", SWITCHES], text=True).splitlines()
    assert len(lines) == 14
    assert lines[::2] == lines[1::2]


class Doubled(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin() * 2

    @staticmethod
    def backward(ctx, slope):
        return slope * ctx.saved_tensors[0].cos() * 2


class Blocks(nn.Module):
    def __init__(self, reentrant):
        super().__init__()
        self.first, self.reentrant = nn.Linear(3, 4), reentrant
        self.blocks = nn.ModuleList(
            nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)) for _ in "ab"
        )

    def block(self, layer, h):
        with torch.autocast("cpu", enabled=self.reentrant is not None):
            heads = functional.dropout(Doubled.apply(layer(h)), 0.2).view(-1, 1, 2, 2)
            return functional.scaled_dot_product_attention(heads, heads, heads).flatten(1), h

    def forward(self, x):
        h = self.first(x)
        for layer in self.blocks:
            if self.reentrant is None:
                h = self.block(layer, h)[0]
            else:
                h = checkpoint(self.block, layer, h, use_reentrant=self.reentrant)[0]
        return h


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_repeat_the_very_pass(reentrant):
    _, loss_fn, (x, y) = classifier()
    model, data = Blocks(None), (x.float(), y)
    expected = effsharp.effective_sharpness(model, loss_fn, data, "gauss_newton", 0.1)
    model.reentrant = reentrant
    found = effsharp.effective_sharpness(model, loss_fn, data, "gauss_newton", 0.1)
    assert (found.value, found.derivatives) == (approx(expected.value, rel=1e-5), "autograd")


def test_a_cast_to_the_dtype_of_half_precision_weights_is_widened_with_them():
    model, loss_fn, (x, y) = classifier()
    model.bfloat16()[0].register_forward_pre_hook(lambda _, inputs: inputs[0].to(torch.bfloat16))
    model[2].register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
    bare = nn.Sequential(*(m for m in classifier()[0].bfloat16().double()))
    FirstOrder(bare, lambda m: m(x), cross_entropies(y)).check(model, loss_fn, (x.float(), y))


@pytest.mark.parametrize(
    ("link", "unlink"),
    [
        (torch.tanh, lambda f: (f + 1) / 2),
        (lambda z: z.sigmoid() / 2, lambda f: 2 * f),
        (lambda z: z.sigmoid() + 1, lambda f: f - 1),
        (lambda z: -z.sigmoid(), lambda f: -f),
    ],
)
def test_the_loss_gets_no_output_that_the_model_cannot_give(link, unlink):
    def loss_fn(output, y):
        seen.append(p := unlink(output))
        return functional.binary_cross_entropy(p, y) + 0.1 * model[0].weight.square().sum()

    (model, _, (x, _)), seen = classifier(), []
    model.register_forward_hook(lambda _, __, output: link(output))
    for name in ("gauss_newton", "empirical_fisher", "kfac"):
        assert effsharp.effective_sharpness(model, loss_fn, (x, x.sigmoid()), name).converged
    assert all(0 <= p.min() <= p.max() <= 1 for p in seen)


QUEUE = torch.zeros(4, 3, dtype=torch.float64)


def test_what_a_loss_writes_anywhere_is_undone():
    class Distillation:
        def __init__(self):
            self.teacher, self.counts = classifier(seed=1)[0], {"calls": 0}

        def __call__(self, output, y):
            self.counts["calls"] += 1
            QUEUE[0] += 1
            for own, other in zip(self.teacher.parameters(), model.parameters(), strict=True):
                own.data = own.data.lerp(other.detach().to(own), 0.5)
                own.detach().mul_(2)
            target = self.teacher(QUEUE.to(own))[0].detach() * self.counts["calls"]
            return (output - target).square().mean()

    model, _, (x, y) = classifier()
    pairs = zip(classifier(seed=1)[0].parameters(), model.parameters(), strict=True)
    teacher = {name: a + b for name, (a, b) in zip(model.state_dict(), pairs, strict=True)}
    target = torch.func.functional_call(model, teacher, torch.ones_like(x)).detach()
    expected = effsharp.sharpness(model, nn.MSELoss(), (x, target)).value
    before = (loss_fn := Distillation()).teacher.state_dict()
    options = {"derivatives": "autograd", "reduction": "mean"}
    for data in ((x, y), cut((x, y), 8, 4)):
        operator = effsharp.Curvature(model, loss_fn, data, **options)
        assert [operator.largest()[0].value for _ in "ab"] == approx([expected] * 2, rel=1e-4)
    torch.testing.assert_close(before, classifier(seed=1)[0].state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(loss_fn.teacher.state_dict(), before, rtol=0, atol=0)
    assert (loss_fn.counts, QUEUE.any()) == ({"calls": 0}, False)


def swap_rows(model):
    model[0].weight.data = model[0].weight.data.flip(0)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: torch.optim.AdamW(model.parameters(), 1e-6, fused=True).step(),
        lambda model: model[2].bias.data.neg_(),
        swap_rows,
        lambda model: model.load_state_dict(classifier(seed=1)[0].state_dict(), assign=True),
    ],
)
def test_changed_weights_are_noticed_however_they_were_written(change):
    model, loss_fn, (x, y) = problem = classifier()
    operator, dense = effsharp.Curvature(*problem), effsharp.dense_curvature(*problem)
    loss_fn(model(x), y).backward()
    assert operator.largest()[0].converged
    change(model)
    for call in (operator.largest, operator.trace, lambda: dense.hessian):
        with pytest.raises(RuntimeError, match="weights have changed"):
            call()


class _Swish(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x.sigmoid()

    @staticmethod
    def backward(context, slope):
        (x,) = context.saved_tensors
        return slope * x.sigmoid() * (1 + x * (1 - x.sigmoid()))


class _Detoured(nn.Module):
    """`body(self, x)` asks for checkpoints and autocast, which a plain copy does without."""

    def __init__(self, body, is_plain):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.c = nn.Linear(3, 4), nn.Linear(4, 4), nn.Linear(4, 2)
        self.body, self.is_plain = body, is_plain

    def saving(self, function, x, reentrant=True):
        return function(x) if self.is_plain else checkpoint(function, x, use_reentrant=reentrant)

    def block(self, h):
        return self.b(h).tanh()

    def forward(self, x):
        return self.body(self, x)


def _hands_on_a_side_result(net, x):
    kept = []
    h = net.saving(lambda h: kept.append(net.block(h)) or kept[0].sin(), net.a(x))
    return net.c(h + kept[0])


def _asks_for_autocast(net, x):
    with torch.autocast("cpu", enabled=not net.is_plain):
        h = net.a(x)
        h = h.to(torch.get_autocast_dtype("cpu")) if torch.is_autocast_enabled("cpu") else h
        return net.c(net.block(h)).float()


def _differentiates_a_checkpoint(net, x):
    x = x.clone().requires_grad_()
    with torch.autocast("cpu", enabled=not net.is_plain):
        u = net.c(net.saving(net.block, net.a(x), reentrant=False))
    return u + torch.autograd.grad(u.sum(), x, create_graph=True)[0][:, :2]


@pytest.mark.filterwarnings("ignore:None of the inputs have requires_grad")
@pytest.mark.parametrize(
    "body",
    [
        lambda net, x: net.c(net.saving(lambda x: net.block(net.a(x)), x)),
        lambda net, x: net.c(net.saving(lambda h: [net.block(h)], net.a(x))[0]),
        lambda net, x: net.c(_Swish.apply(net.saving(net.block, net.a(x)))),
        lambda net, x: net.c(net.saving(lambda h: net.saving(net.block, h).sin(), net.a(x), False)),
        _hands_on_a_side_result,
        _asks_for_autocast,
        _differentiates_a_checkpoint,
    ],
)
def test_a_model_that_needs_a_detour_is_measured_as_its_plain_copy(body):
    x, y = torch.randn(2, 12, 3, generator=torch.Generator().manual_seed(1))
    before = dict(vars(CheckpointFunction)), torch.set_autocast_enabled
    found, plain = (
        effsharp.sharpness(_Detoured(body, is_plain), nn.MSELoss(), (x, y[:, :2])).value
        for is_plain in (False, True)
    )
    assert found == pytest.approx(plain, rel=1e-5)
    assert (dict(vars(CheckpointFunction)), torch.set_autocast_enabled) == before


def test_a_detour_leaves_other_threads_their_autocast_and_checkpoints():
    seen = []

    def elsewhere():
        with torch.autocast("cpu"):
            x = torch.ones(2, 2, requires_grad=True)
            y = checkpoint(lambda x: x @ x, x, use_reentrant=True)
        seen.append((y.dtype, y.grad_fn.name()))

    def body(net, x):
        (thread := threading.Thread(target=elsewhere)).start()
        thread.join()
        return _asks_for_autocast(net, x) + _hands_on_a_side_result(net, x)

    effsharp.sharpness(_Detoured(body, False), nn.MSELoss(), (torch.ones(4, 3), torch.ones(4, 2)))
    assert set(seen) == {(torch.bfloat16, "CheckpointFunctionBackward")}


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_torchscript_is_measured_as_the_eager_model():
    torch.manual_seed(0)
    model, data = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3)), torch.randn(2, 8, 3)
    eager = effsharp.sharpness(model, nn.MSELoss(), tuple(data)).value
    for other in (torch.jit.script(model), nn.Sequential(torch.jit.trace(model, data[0]))):
        assert effsharp.sharpness(other, nn.MSELoss(), tuple(data)).value == pytest.approx(eager)


def test_a_model_that_draws_from_an_iterator_is_refused_and_loses_nothing():
    model = _Detoured(lambda net, x: net.c(net.a(x)) * next(net.gains), True)
    model.gains = iter([1, 2, 3])
    with pytest.raises(ValueError, match="draws from the iterator 'gains'"):
        effsharp.sharpness(model, nn.MSELoss(), (torch.ones(4, 3), torch.ones(4, 2)))
    assert list(model.gains) == [1, 2, 3]


def test_slots_samplers_and_schedulers_that_a_pass_changes_are_put_back():
    @dataclasses.dataclass(slots=True)
    class Counter:
        passes: int = 0

    def body(net, x):
        net.counter.passes += 1
        net.sampler.num_samples += 1
        net.scheduler.last_epoch += 1
        return net.c(net.a(x))

    model = _Detoured(body, True)
    model.counter, model.sampler = Counter(), torch.utils.data.WeightedRandomSampler([1.0], 1)
    model.scheduler = torch.optim.lr_scheduler.StepLR(torch.optim.SGD(model.parameters()), 1)
    effsharp.sharpness(model, nn.MSELoss(), (torch.ones(4, 3), torch.ones(4, 2)))
    assert (model.counter.passes, model.sampler.num_samples, model.scheduler.last_epoch) == (
        0,
        1,
        0,
    )
