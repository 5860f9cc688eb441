"""Second derivatives that torch lacks or gets wrong, and what alters only the backward pass."""

import copy
import warnings

import numpy as np
import pytest
import torch
from pytest import approx
from support.first_order import FirstOrder, cross_entropies
from support.precision import precisions, reduced_precision
from support.problems import cut
from torch import nn
from torch.autograd.function import Function, once_differentiable
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import effsharp
from effsharp.curvature.products.objective import Objective

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
LOSS = nn.CrossEntropyLoss()


class Cube(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        ctx.square = x * x
        return x**3

    @staticmethod
    def backward(ctx, slope):
        return 3 * slope * ctx.saved_tensors[0] ** 2


class Opaque(Cube):
    backward = staticmethod(once_differentiable(Cube.backward))


class Remembering(Cube):
    backward = staticmethod(lambda ctx, slope: 3 * slope * ctx.square)


class ThroughNumPy(Cube):
    @staticmethod
    def backward(ctx, slope):
        return torch.from_numpy(3 * slope.detach().numpy() * ctx.square.numpy())


class SinglePrecision(Opaque):
    @staticmethod
    def forward(ctx, x):
        if x.dtype != torch.float32:
            raise RuntimeError("this kernel takes float32")
        return Cube.forward(ctx, x)


class Reversed(Cube):
    backward = staticmethod(lambda ctx, slope: -Cube.backward(ctx, slope))


def implicit(x):
    """The cube, by one Newton step from the answer: the right slope, and no curvature."""
    with torch.no_grad():
        value, slope = x**3, 3 * x * x
    return value + slope * (x - x.detach())


class Net(nn.Module):
    def __init__(self, middle=lambda h: h**3, width=4):
        super().__init__()
        self.a, self.b, self.middle = nn.Linear(3, width), nn.Linear(width, 3), middle

    def forward(self, x):
        return self.b(self.middle(self.a(x)))


def problem(middle=lambda h: h**3, examples=10, width=4):
    torch.manual_seed(0)
    model, x, y = Net(middle, width), torch.randn(examples, 3), torch.randint(3, (examples,))
    return model, (x, y)


def oracle_of(model, data):
    return FirstOrder(model, lambda m: m(data[0].double()), cross_entropies(data[1]))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "middle", [Cube.apply, Opaque.apply, Remembering.apply, ThroughNumPy.apply, implicit]
)
def test_a_missing_second_derivative_is_replaced_by_differences(middle, streamed):
    model, data = problem()
    oracle, model.middle = oracle_of(model, data), middle
    used = oracle.check(model, LOSS, cut(data, 7, 3) if streamed else data)
    assert used == ("autograd" if middle == Cube.apply else "differences")


def test_the_change_of_method_is_announced_with_its_cause_unless_it_was_asked_for():
    model, data = problem(Remembering.apply)
    with pytest.warns(UserWarning, match="second derivative is wrong.*differences.*Remembering"):
        found = effsharp.sharpness(model, LOSS, data)
    assert effsharp.sharpness(model, LOSS, data, derivatives="differences") == found
    unchecked = effsharp.sharpness(model, LOSS, data, derivatives="autograd")
    assert (unchecked.derivatives, found.derivatives) == ("autograd", "differences")
    assert unchecked.value != approx(found.value, rel=1e-2)


def test_every_kind_of_measurement_works_by_differences():
    model, data = problem()
    oracle, bounds = oracle_of(model, data), effsharp.stability_bounds(model, LOSS, data)
    kfac = effsharp.effective_sharpness(model, LOSS, data, "kfac").value
    model.middle, given = Opaque.apply, {"derivatives": "differences"}
    dense = effsharp.dense_curvature(model, LOSS, data, **given)
    for name in ("hessian", "gauss_newton", "empirical_fisher"):
        assert getattr(dense, name).numpy() == approx(getattr(oracle, name), abs=1e-6)
    found = effsharp.stability_bounds(model, LOSS, data, **given)
    assert (found.epsilon, found.delta) == approx((bounds.epsilon, bounds.delta), rel=2e-4)
    assert effsharp.effective_sharpness(model, LOSS, data, "kfac", **given).value == approx(
        kfac, 2e-4
    )
    trace = effsharp.Curvature(model, LOSS, data, **given).trace()
    assert trace.value == approx(np.trace(oracle.hessian), rel=1e-5)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    monitor = effsharp.Monitor(model, LOSS, data, optimizer, **given)
    LOSS(model(data[0]), data[1]).backward()
    optimizer.step()
    assert (monitor.rows[0]["s_eff"], monitor.rows[0]["differences"]) == (
        approx(oracle.top(), 1e-3),
        1,
    )


def test_iterative_solves_work_by_differences(iterative_solves):
    model, data = problem()
    oracle, model.middle = oracle_of(model, data), Opaque.apply
    oracle.check(model, LOSS, data)


def test_a_loss_with_no_second_derivative_has_its_g():
    model, (x, y) = problem(torch.tanh)
    oracle = FirstOrder(model, lambda m: m(x.double()), lambda f: (f.exp() ** 3).mean(1) / 10)
    oracle.check(model, lambda f, _: Opaque.apply(f.exp()).mean(), (x, y))


@pytest.mark.parametrize("name", [None, "empirical_fisher", "gauss_newton"])
@pytest.mark.parametrize("tol", [1e-2, 1e-6])
def test_in_float32_the_error_covers_the_differences(name, tol):
    model, data = problem()
    expected, model.middle = oracle_of(model, data).top(name), SinglePrecision.apply
    with warnings.catch_warnings(action="ignore"):
        found = effsharp.effective_sharpness(model, LOSS, data, name, 1e-2, tol)
    assert abs(found.value - expected) <= found.error < 0.02 * expected
    assert found.converged == (tol == 1e-2)


@pytest.mark.parametrize("function", [Cube, Remembering])
@pytest.mark.parametrize("seed", range(4))
def test_kinks_raise_no_false_alarm_and_hide_nothing(function, seed):
    model, data = problem(lambda h: h.relu() ** 3 + h.relu(), examples=2000, width=200)
    expected = effsharp.sharpness(model, LOSS, data, seed=seed).value
    model.middle = lambda h: function.apply(h.relu()) + h.relu()
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = effsharp.sharpness(model, LOSS, data, seed=seed)
    assert found.value == approx(expected, rel=2e-4)
    assert len(caught) == (found.derivatives == "differences") == (function is Remembering)


def test_units_exactly_on_a_kink_and_layers_at_zero():
    model, (x, y) = problem(lambda h: Cube.apply(h) + h.relu())
    x[0], model.a.bias.data = 0, torch.zeros(4)
    assert effsharp.sharpness(model, LOSS, (x, y)).derivatives == "autograd"
    model, data = problem(Remembering.apply)
    model.b.weight.data.zero_()
    with pytest.warns(UserWarning, match="Remembering"):
        effsharp.sharpness(model, LOSS, data)


def test_a_padding_row_stays_constant():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(4, 3, padding_idx=0), Net())
    data = torch.arange(8) % 4, torch.arange(8) % 3
    expected = effsharp.sharpness(model, LOSS, data).value
    model[1].middle = Opaque.apply
    assert effsharp.sharpness(model, LOSS, data, derivatives="differences").value == approx(
        expected, 2e-4
    )


def test_plain_models_pay_for_no_check():
    model, data = problem(nn.Sequential(nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout()))
    calls = []
    model.register_forward_hook(lambda *_: calls.append(1))
    assert not Objective(model, LOSS, data).suspects
    effsharp.sharpness(model, LOSS, data)
    assert len(calls) == 2


def test_a_gradient_that_is_not_the_losss_is_named():
    model, data = problem(Reversed.apply)
    with pytest.raises(ValueError, match=r"gradient is not that of the loss.*Reversed"):
        effsharp.sharpness(model, LOSS, data)
    model.middle = lambda h: h * h.detach()
    with pytest.warns(UserWarning, match="detached for a constant"):
        found = effsharp.sharpness(model, LOSS, data)
    assert found == effsharp.sharpness(model, LOSS, data, derivatives="autograd")


def halve(gradient):
    return gradient / 2


def hooked(model):
    def on_output(layer, inputs, output):
        output.register_hook(halve)

    model.a.weight.register_hook(halve)
    model.a.register_forward_hook(on_output)
    model.b.register_full_backward_hook(lambda layer, inputs, outputs: (inputs[0] / 2,))
    model.b.register_full_backward_pre_hook(lambda layer, outputs: (outputs[0] * 3,))


def within(context):
    def alter(model):
        def forward(x):
            with context():
                return Net.forward(model, x).float()

        model.forward = forward

    return alter


def checkpointed(reentrant):
    def alter(model):
        inner = torch.autocast("cpu")(lambda h: model.b(h**3).float())
        model.forward = lambda x: checkpoint(inner, model.a(x), use_reentrant=reentrant)

    return alter


ALTERATIONS = {
    "hooks": hooked,
    "autocast": within(lambda: torch.autocast("cpu")),
    "cudnn.flags": within(lambda: torch.backends.cudnn.flags(allow_tf32=True)),
    "checkpoint": checkpointed(False),
    "reentrant checkpoint": checkpointed(True),
}


@pytest.mark.parametrize("name", ALTERATIONS)
def test_what_alters_the_backward_pass_is_set_aside_and_put_back(name):
    model, data = problem()
    oracle = oracle_of(model, data)
    ALTERATIONS[name](model)

    def gradient():
        model.zero_grad()
        LOSS(model(data[0]), data[1]).backward()
        return model.a.weight.grad

    before = gradient()
    assert oracle.check(model, LOSS, data) == "autograd"
    assert torch.equal(gradient(), before)


@pytest.mark.parametrize("way", ["allow_tf32", "matmul_precision"])
def test_a_forward_pass_cannot_turn_tf32_on(way):
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            seen.update(precisions() if "mm" in str(op) else ())
            return op(*args, **kwargs or {})

    def forward(x):
        with reduced_precision(way):
            assert torch.backends.cuda.matmul.allow_tf32
            return Net.forward(model, x)

    (model, data), seen, before = problem(), set(), precisions()
    model.forward = forward
    with Watch():
        found = effsharp.sharpness(model, LOSS, data)
    assert found.value == approx(effsharp.sharpness(problem()[0], LOSS, data).value)
    assert ("ieee" in seen, "tf32" in seen) == (True, False)
    assert precisions()[1] == before[1]


def test_attention_is_measured_whatever_kernel_the_model_pins():
    def attend(h):
        heads = h.view(len(h), 1, 2, 2)
        return functional.scaled_dot_product_attention(heads, heads, heads).flatten(1)

    model, data = problem(attend)
    oracle = oracle_of(model, data)
    within(lambda: sdpa_kernel(SDPBackend.FLASH_ATTENTION))(model)
    assert oracle.check(model, LOSS, data) == "autograd"


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("norm", [nn.utils.weight_norm, nn.utils.parametrizations.weight_norm])
def test_weight_norm(norm):
    model, data = problem()
    norm(model.a)
    model.a.weight = model.a.weight.detach() if norm is nn.utils.weight_norm else model.a.weight
    assert oracle_of(model, data).check(model, LOSS, data) == "autograd"
    assert model.a.weight.dtype == torch.float32


def test_state_that_a_forward_pass_updates_is_the_same_on_every_pass():
    model, data = problem()
    nn.utils.parametrizations.spectral_norm(model.a)
    before = copy.deepcopy(model.state_dict())
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        whole, parts = (effsharp.sharpness(model, LOSS, d) for d in (data, cut(data, 7, 3)))
    assert parts.value == approx(whole.value, rel=2e-4)
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_gradients_are_still_shared_after_a_pass_in_another_precision(dtype):
    model, (x, y) = problem(Opaque.apply)
    model.to(dtype)
    # As DDP and FSDP hang their work on the accumulators.
    accumulator, calls = torch.autograd.graph.get_gradient_edge(model.a.weight).node, []
    accumulator.register_hook(lambda *_: calls.append(1))
    operator = effsharp.Curvature(model, LOSS, (x, y), derivatives="autograd")
    image = operator @ torch.ones(31)
    effsharp.sharpness(model, LOSS, (x, y), derivatives="differences")
    assert image.any()
    assert torch.equal(operator @ torch.ones(31), image)
    LOSS(model(x.to(dtype)), y).backward()
    assert calls == [1]
