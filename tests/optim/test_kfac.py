import copy
import warnings

import numpy as np
import pytest
import scipy.linalg
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from sklearn.datasets import load_wine
from support.oracle import Oracle, flat, kronecker_block
from support.precision import TF32_SWITCHES, precisions, reduced_precision
from support.problems import classifier, regressor
from torch import nn
from torch.nn import functional

import effsharp
from effsharp.curvature.preconditioners.kronecker import FactorSums, KroneckerPreconditioner
from effsharp.optim import KFAC


class Residual(nn.Module):
    """A convolution, batch norm and a skip connection, added in place as torchvision does."""

    def __init__(self, in_place=True):
        super().__init__()
        self.in_place = in_place
        self.conv, self.norm = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)
        self.head = nn.Linear(2, 3)

    def forward(self, x):
        out = self.norm(self.conv(x))
        out = out.add_(x).relu_() if self.in_place else (out + x).relu()
        return self.head(out.mean((2, 3)))


def images(examples):
    return torch.randn(examples, 2, 4, 4).double(), torch.randint(3, (examples,))


def dense_kfac(model, x, damping, seed):
    """P of `Residual` from the definition, with labels drawn as KFAC says that it draws them."""
    model, n = copy.deepcopy(model), len(x)
    convolved = model.conv(x)
    normalised = functional.batch_norm(convolved, None, None, training=True)
    scaled = normalised * model.norm.weight.view(2, 1, 1) + model.norm.bias.view(2, 1, 1)
    pooled = (scaled + x).relu().mean((2, 3))
    logits = model.head(pooled)
    generator = torch.Generator().manual_seed(seed)
    labels = torch.multinomial(logits.softmax(1), 1, True, generator=generator)[:, 0]
    sampled = functional.cross_entropy(logits, labels, reduction="sum")
    at_conv, at_norm, at_head = torch.autograd.grad(sampled, [convolved, scaled, logits])

    def outer(rows, divisor):
        return (rows.T @ rows / divisor).detach().numpy()

    patches = functional.unfold(x, 3, padding=1).transpose(1, 2).flatten(0, 1)
    per_position = at_conv.permute(0, 2, 3, 1).flatten(0, 2)
    channels = torch.cat([(at_norm * normalised).sum((2, 3)), at_norm.sum((2, 3))], dim=1)
    return scipy.linalg.block_diag(
        *kronecker_block(outer(patches, 16 * n), outer(per_position, n), damping),
        outer(channels, n) * np.tile(np.eye(2), (2, 2)) + damping * np.eye(4),
        *kronecker_block(outer(pooled, n), outer(at_head, n), damping),
    )


def test_steps_match_a_dense_reference_with_a_short_batch_and_a_zero_scale():
    torch.manual_seed(0)
    model, loss_fn = Residual().double(), nn.CrossEntropyLoss()
    model.norm.weight.data[0] = 0
    optimizer = KFAC(model, loss_fn, 0.1, 0.01, 2, momentum=0.9, weight_decay=0.05, clip=1, seed=7)
    velocity = 0
    for step, size in enumerate([8, 8, 3, 8]):
        batch = images(size)
        if step % 2 == 0:
            metric = dense_kfac(model, batch[0], 0.01, seed=7 + step)
        oracle, before = Oracle(model, loss_fn, batch), flat(model.parameters()).numpy()
        direction = np.linalg.solve(metric, oracle.gradient)
        direction *= (factor := min(1, 1 / (np.linalg.norm(direction) + 1e-6)))
        velocity = 0.9 * velocity + direction + 0.05 * before
        assert optimizer.step(*batch).item() == approx(oracle.loss.item())
        assert flat(model.parameters()).numpy() == approx(before - 0.1 * velocity, abs=1e-10)
        assert float(optimizer.clip_factor) == approx(factor)
    assert model.norm.num_batches_tracked == 4


def normalised_mlp():
    layers = nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.LayerNorm(4), nn.Linear(4, 3)
    return nn.Sequential(*layers).double(), *classifier()[1:]


@pytest.mark.parametrize(
    "make",
    [
        lambda: regressor(outputs=1),
        normalised_mlp,
        lambda: (Residual(in_place=False).double(), nn.CrossEntropyLoss(), images(8)),
    ],
    ids=["squared error", "normalisation", "convolution"],
)
def test_a_step_equals_asdls_own_gradient_maker(make):
    torch.manual_seed(0)
    model, loss_fn, (x, y) = make()
    twin = copy.deepcopy(model)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import asdl

        config = asdl.PreconditioningConfig(data_size=len(x), damping=0.01)
        kind = "mse" if y.is_floating_point() else "cross_entropy"
        maker = asdl.KfacGradientMaker(twin, config, loss_type=kind, seed=3)
        maker.setup_loss_call(loss_fn, maker.setup_model_call(twin, x), y)
        maker.forward_and_backward()
    KFAC(model, loss_fn, lr=1.0, damping=0.01, seed=3).step(x, y)
    moved = flat(twin.parameters()) - flat(model.parameters())
    torch.testing.assert_close(moved, flat(p.grad for p in twin.parameters()))


def test_the_gradient_of_a_mean_over_several_outputs_has_one_scale_on_every_step():
    model, loss_fn, data = problem = regressor(outputs=3)
    optimizer = KFAC(model, loss_fn, lr=0.1, damping=0.1, period=2)
    for _ in range(3):
        gradient, before = torch.from_numpy(Oracle(*problem).gradient), flat(model.parameters())
        optimizer.step(*data)
        expected = 0.1 * optimizer.preconditioner().solve(gradient)
        torch.testing.assert_close(before - flat(model.parameters()), expected)


def test_channels_last_gives_the_same_step_and_no_global_draws():
    torch.manual_seed(0)
    model, (x, y) = Residual().double(), images(8)
    twin = copy.deepcopy(model).to(memory_format=torch.channels_last)
    state = torch.get_rng_state()
    for network, inputs in ((model, x), (twin, x.contiguous(memory_format=torch.channels_last))):
        KFAC(network, nn.CrossEntropyLoss(), 0.1, 0.01, seed=0).step(inputs, y)
    torch.testing.assert_close(flat(twin.parameters()), flat(model.parameters()))
    assert torch.equal(torch.get_rng_state(), state)


def test_a_custom_loss_must_name_its_likelihood():
    model, loss_fn, data = classifier()
    twin = copy.deepcopy(model)
    with pytest.raises(ValueError, match="likelihood must be one of"):
        KFAC(model, lambda o, y: loss_fn(o, y), 0.1, 0.01)
    KFAC(model, lambda o, y: loss_fn(o, y), 0.1, 0.01, likelihood="categorical", seed=0).step(*data)
    KFAC(twin, loss_fn, 0.1, 0.01, seed=0).step(*data)
    assert torch.equal(flat(model.parameters()), flat(twin.parameters()))


def test_layers_without_factors_are_named_and_take_plain_gradient_steps():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5, 2), nn.Linear(2, 3)).double()
    problem = model, nn.CrossEntropyLoss(), (torch.arange(5), torch.randint(3, (5,)))
    with pytest.warns(UserWarning, match=r"no factors for 0\.weight"):
        optimizer = KFAC(*problem[:2], lr=0.1, damping=0.01)
    expected = flat(model[0].parameters()).numpy() - 0.1 * Oracle(*problem).gradient[:10]
    optimizer.step(*problem[2])
    assert flat(model[0].parameters()).numpy() == approx(expected)


def dense_inverse(optimizer):
    size = sum(p.numel() for p in optimizer.param_groups[0]["params"])
    return torch.stack(list(map(optimizer.preconditioner().solve, torch.eye(size).double())))


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    damping=st.sampled_from([1e-3, 0.1, 4.0]),
    confidence=st.sampled_from([0, 1, 30, 1e4]),
    spread=st.sampled_from([0, 1e-3, 1, 100]),
    seed=st.integers(0, 99),
)
def test_the_bound_cuts_the_eigenvalues_above_it_and_no_other(damping, confidence, spread, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 3)).double()
    model[2].weight.data *= confidence
    batch = spread * torch.randn(8, 3).double(), torch.randint(3, (8,))
    inverses = {}
    for bounded in (False, True):
        own = copy.deepcopy(model)
        optimizer = KFAC(own, nn.CrossEntropyLoss(), 0.1, damping, seed=0, bounded=bounded)
        optimizer.step(*batch)
        inverses[bounded] = dense_inverse(optimizer)
    values, vectors = np.linalg.eigh(inverses[False].numpy())
    expected = (vectors * np.minimum(values, 1 / damping)) @ vectors.T
    assert inverses[True].numpy() == approx(expected, abs=1e-6 / damping)
    if values[-1] < 0.999 / damping:
        assert torch.equal(inverses[True], inverses[False])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_bound_holds_at_every_depth_of_saturation(dtype):
    torch.manual_seed(0)
    batch = torch.randn(8, 4, dtype=dtype), torch.randint(3, (8,))
    for margin in [*range(0, 130, 2), *range(130, 800, 10)]:
        model = nn.Linear(4, 3).to(dtype)
        model.bias.data[0] = margin
        optimizer = KFAC(model, nn.CrossEntropyLoss(), 0.01, 0.1, seed=0)
        optimizer.step(*batch)
        assert torch.linalg.matrix_norm(dense_inverse(optimizer), 2) < 10.001, margin


@pytest.mark.parametrize("bounded", [True, False])
def test_a_saturated_softmax_throws_only_asdls_steps_off(bounded):
    x, y = map(torch.tensor, load_wine(return_X_y=True))
    x, loss_fn, worst = ((x - x.mean(0)) / x.std(0)).float(), nn.CrossEntropyLoss(), 0
    for seed in range(6):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(13, 16), nn.Tanh(), nn.Linear(16, 3))
        options = {} if bounded else {"bounded": False}
        optimizer = KFAC(model, loss_fn, 0.1, 0.1, period=3, momentum=0.5, **options)
        for _ in range(225):
            rows = torch.randperm(len(x))[:16]
            worst = max(worst, optimizer.step(x[rows], y[rows]).item())
    assert worst < 2 if bounded else worst > 100


def test_a_state_from_before_the_bound_steps_as_it_did_until_the_next_rebuild():
    torch.manual_seed(0)
    model, loss_fn = nn.Linear(3, 3).double(), nn.CrossEntropyLoss()
    batch = 100 * torch.randn(8, 3).double(), torch.randint(3, (8,))
    old = KFAC(model, loss_fn, 1e-9, 0.1, period=2, bounded=False)
    old.step(*batch)
    state, twin = copy.deepcopy(old.state_dict()), copy.deepcopy(model)
    del state["param_groups"][0]["bounded"]
    new = KFAC(twin, loss_fn, 1e-9, 0.1, period=2)
    new.load_state_dict(state)
    for optimizer in (old, new):
        optimizer.step(*batch)
    assert torch.equal(flat(twin.parameters()), flat(model.parameters()))
    assert torch.linalg.eigvalsh(dense_inverse(new))[-1] > 100
    new.step(*batch)
    assert torch.linalg.eigvalsh(dense_inverse(new))[-1] == approx(10)


@pytest.mark.parametrize("way", TF32_SWITCHES)
def test_tf32_serves_the_model_and_not_the_factors(way, monkeypatch):
    model, loss_fn, data = classifier()
    seen = {}
    model.register_forward_hook(lambda *_: seen.update(model=precisions()))
    for owner, name in ((FactorSums, "add_inputs"), (KroneckerPreconditioner, "solve")):

        def spy(*arguments, name=name, original=getattr(owner, name)):  # noqa: B008
            seen[name] = precisions()
            return original(*arguments)

        monkeypatch.setattr(owner, name, spy)
    with reduced_precision(way):
        KFAC(model, loss_fn, 0.1, 0.1).step(*data)
    assert seen["model"][0] == "tf32"
    assert "tf32" not in seen["add_inputs"] + seen["solve"]


def test_what_the_model_says_at_ignored_targets_is_no_part_of_p():
    torch.manual_seed(0)
    layer, x, y = nn.Linear(3, 4).double(), torch.randn(9, 3).double(), torch.randint(4, (9,))
    y[5:] = -100
    optimizer = KFAC(layer, nn.CrossEntropyLoss(), 0.1, 0.1, seed=0, bounded=False)
    probabilities = layer(x).softmax(1).detach()
    optimizer.step(x, y)
    drawn = torch.multinomial(probabilities, 1, True, generator=torch.Generator().manual_seed(0))
    slopes = (probabilities - functional.one_hot(drawn[:, 0], 4))[:5]
    blocks = kronecker_block((x[:5].T @ x[:5] / 5).numpy(), (slopes.T @ slopes / 5).numpy(), 0.1)
    vector = torch.randn(16).double()
    found = optimizer.preconditioner().solve(vector)
    assert found.numpy() == approx(np.linalg.solve(scipy.linalg.block_diag(*blocks), vector))


class Pooling(nn.Module):
    def __init__(self, is_pooled):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.is_pooled = (
            nn.Linear(2, 3).double(),
            nn.Linear(3, 3).double(),
            is_pooled,
        )

    def forward(self, x, mask):
        h = self.a(x).tanh()
        return self.b((h * mask[..., None]).sum(1)) if self.is_pooled else self.b(h.cumsum(1))


def masked_squares(output, y):
    return ((output[..., 0] - y).square() * (y >= 0)).sum() / (y >= 0).sum()


@pytest.mark.parametrize("kind", ["pooled", "tokens", "own mask"])
def test_padding_changes_neither_the_inputs_factor_nor_s_eff(kind):
    x, y = torch.randn(6, 7, 2).double(), torch.randint(3, (6, 7))
    mask, results = torch.arange(7) < torch.tensor([[4], [2], [3], [1], [4], [2]]), []
    loss_fn = {
        "pooled": nn.CrossEntropyLoss(),
        "tokens": lambda f, y: functional.cross_entropy(f.transpose(1, 2), y),
        "own mask": masked_squares,
    }[kind]
    for width, filler in ((4, 0), (7, 50)):
        inputs = x.masked_fill(~mask[..., None], filler)[:, :width], mask[:, :width]
        labels = y[:, 0] if kind == "pooled" else y.masked_fill(~mask, -100)[:, :width]
        model = Pooling(kind == "pooled")
        top = effsharp.effective_sharpness(model, loss_fn, (inputs, labels), "kfac", tol=1e-8).value
        likelihood = "gaussian" if kind == "own mask" else "categorical"
        optimizer = KFAC(model, loss_fn, 0.1, 1e-14, likelihood=likelihood, bounded=False)
        optimizer.step(inputs, labels)
        factor = optimizer.state[model.a.weight]["inverses"]["A"].inverse()
        assert factor.numpy() == approx((x[mask].T @ x[mask] / 6).numpy(), abs=1e-4)
        results.append(top)
    assert results[1] == approx(results[0], rel=1e-7)


def test_steps_inside_one_autocast_region_see_their_own_weights():
    def losses(outer, inner):
        torch.manual_seed(0)
        model, x = nn.Linear(3, 3), torch.randn(16, 3)
        optimizer, found = KFAC(model, nn.CrossEntropyLoss(), 0.5, 0.1, seed=0), []
        with torch.autocast("cpu", enabled=outer):
            for _ in range(3):
                with torch.autocast("cpu", enabled=inner):
                    found.append(optimizer.step(x, x.argmax(1)).item())
        return found

    assert losses(True, True) == approx(losses(False, False), rel=0.05)
