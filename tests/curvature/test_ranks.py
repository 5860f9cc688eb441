"""Two processes with `group=` get one process's values."""

import copy
import math
import warnings
from functools import partial

import pytest
import torch
import torch.distributed as dist
from pytest import approx
from support.oracle import Oracle
from support.problems import classifier, cut, train
from support.ranks import mesh, on_two_ranks, parallel, same_on_all, shard
from torch import nn, optim
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import Shard
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import effsharp

KINDS = pytest.mark.parametrize("kind", ["ddp", "fsdp"])


def together(function, *args, **options):
    return function(*args, group=dist.group.WORLD, **options)


sharpness = partial(together, effsharp.sharpness)
effective = partial(together, effsharp.effective_sharpness)


def weighted(dtype=torch.float32):
    model, _, (x, y) = classifier(29, hidden=5)
    loss_fn = nn.CrossEntropyLoss(torch.tensor([1.0, 5.0, 0.2], dtype=dtype))
    return model.to(dtype), loss_fn, (x.to(dtype), y)


@KINDS
@pytest.mark.parametrize(("first", "derivatives"), [(20, "auto"), (0, "auto"), (29, "differences")])
@on_two_ranks
def test_uneven_shards_give_the_value_of_the_whole(kind, first, derivatives):
    model, loss_fn, data = weighted()
    wide = weighted(torch.float64)

    def shares(output, y):
        each = nn.functional.cross_entropy(output, y, wide[1].weight, reduction="none")
        return each / wide[1].weight[y].mean()

    oracle, model = Oracle(*wide, shares), parallel(model, kind)
    own = shard(data, first)
    own = cut(own, 3, len(own[0]) - 3) if len(own[0]) > 10 else own
    for name in (None, "empirical_fisher", "gauss_newton")[: 3 if first == 20 else 2]:
        found = effective(model, loss_fn, own, name, 1.0, 1e-3, derivatives=derivatives)
        metric = None if name is None else oracle.damped(name, 1.0)
        assert found.value == approx(oracle.eigenvalues(metric)[-1], rel=1e-3)
        assert found.samples == 29
        assert same_on_all(found)


@KINDS
@on_two_ranks
def test_an_operator_has_the_same_spectrum(kind):
    model, loss_fn, data = weighted(torch.float64)
    values = torch.linalg.eigvalsh(torch.tensor(Oracle(model, loss_fn, data).gauss_newton))
    own = [] if dist.get_rank() else data
    operator = together(effsharp.Curvature, parallel(model, kind), loss_fn, own, "gauss_newton")
    top = operator.largest(2, tol=1e-8)
    assert [each.value for each in top] == approx(values.flip(0)[:2].tolist())
    assert (operator @ top[0].vector).tolist() == approx((top[0].value * top[0].vector).tolist())
    assert operator.trace().value == approx(values.sum().item())
    assert operator.density(1, 30).nodes.max() == approx(top[0].value)


@KINDS
@on_two_ranks
def test_an_optimizers_preconditioner(kind):
    (alone, loss_fn, data), model = weighted(), parallel(weighted()[0], kind)
    optimizers = [optim.AdamW(each.parameters(), 0.01) for each in (alone, model)]
    for each, optimizer in zip((alone, model), optimizers, strict=True):
        train(each, loss_fn, data, optimizer, 3)
    expected = effsharp.effective_sharpness(alone, loss_fn, data, optimizers[0], spread=3)
    found = effective(model, loss_fn, shard(data, 20), optimizers[1], spread=3)
    assert (found.value, found.spread) == approx((expected.value, expected.spread), rel=1e-3)
    warm = effective(model, loss_fn, shard(data, 20), optimizers[1], start=found.vector)
    assert warm.value == approx(found.value, rel=1e-3)


@on_two_ranks
def test_sums_penalties_and_the_diagonal_fisher():
    model, _, data = classifier(29)

    def penalised(output, target):
        return nn.functional.cross_entropy(output, target) + model[0].weight.square().sum()

    for loss_fn in (nn.CrossEntropyLoss(reduction="sum"), penalised):
        for name in ("diagonal_fisher", "empirical_fisher"):
            expected = effsharp.effective_sharpness(model, loss_fn, data, name, 0.1).value
            assert effective(model, loss_fn, shard(data, 9), name, 0.1).value == approx(
                expected, 1e-3
            )
    with pytest.raises(ValueError, match="count the penalty once"):
        sharpness(model, penalised, shard(data, 9), reduction="sum")


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.x = x.detach()  # which loses the second derivative
        return x**2

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.x * gradient


class Language(nn.Module):
    """Tied, padded, frozen and checkpointed weights, and a layer that only long batches reach."""

    def __init__(self, square):
        super().__init__()
        torch.manual_seed(0)
        self.table, self.extra = nn.Embedding(7, 4), nn.Embedding(7, 4, padding_idx=5)
        self.frozen, self.rare = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4)
        self.block = nn.TransformerEncoderLayer(4, 2, 3, 0.0, "gelu", batch_first=True)
        self.square = Square.apply if square else torch.square

    def forward(self, tokens):
        h = self.frozen(self.table(tokens) + self.extra(tokens))
        h = checkpoint(self.block, self.rare(h) if tokens.shape[1] > 3 else h, use_reentrant=False)
        return (self.square(h) @ self.table.weight.T).flatten(0, 1)


@pytest.mark.parametrize("square", [False, True])
@on_two_ranks
def test_ranks_may_take_different_paths_through_sharded_weights(square):
    alone, model = Language(square), Language(square)
    batches = [(torch.randint(7, (3, t)), torch.randint(7, (3 * t,))) for t in (3, 3, 5)]
    options = {"mesh": mesh(), "mp_policy": MixedPrecisionPolicy(torch.bfloat16)}
    fully_shard(model.block, shard_placement_fn=lambda p: Shard(p.shape[1:].count(4)), **options)
    fully_shard(model, **options)
    with torch.no_grad():
        model(batches[0][0])  # which leaves the root's weights whole
    own = batches[2:] if dist.get_rank() else batches[:2]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        expected = effsharp.sharpness(alone, nn.CrossEntropyLoss(), batches)
        found = sharpness(model, nn.CrossEntropyLoss(), own)
    assert found.value == approx(expected.value, rel=1e-3)
    assert found.derivatives == ("differences" if square else "autograd")


class Peak(TorchDispatchMode):
    """The most bytes that tensors of at least `least` bytes have held at once."""

    def __init__(self, least):
        super().__init__()
        self.least, self.live, self.bytes = least, {}, 0

    def __torch_dispatch__(self, function, _, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if type(result) is torch.Tensor and result.untyped_storage().nbytes() >= self.least:
            storage = result.untyped_storage()
            self.live[StorageWeakRef(storage)] = storage.nbytes()
            self.live = {key: size for key, size in self.live.items() if not key.expired()}
            self.bytes = max(self.bytes, sum(self.live.values()))
        return result


@on_two_ranks
def test_no_rank_holds_the_whole_weights_or_a_whole_vector():
    torch.manual_seed(0)
    model = nn.Sequential(*(part for _ in range(40) for part in (nn.Linear(64, 64), nn.Tanh())))
    whole, x = 4 * sum(p.numel() for p in model.parameters()), torch.randn(2, 64)
    operator = together(effsharp.Curvature, parallel(model, "fsdp"), nn.MSELoss(), (x, x))
    with Peak(least=4096) as peak:
        assert len(operator @ torch.randn(whole // 8)) == whole // 8
    # Half of the weights, of the vector and of its image, and a few layers.
    assert 1.5 * whole <= peak.bytes < 1.7 * whole


@KINDS
@pytest.mark.parametrize("call", [1, 2, 5])
@on_two_ranks
def test_a_failure_on_one_rank_is_an_error_on_all(kind, call):
    model, loss_fn, data = weighted()
    expected, calls = effsharp.sharpness(model, loss_fn, data).value, iter(range(1, 10**6))

    def fail(*_):
        if dist.get_rank() and next(calls) == call:
            raise KeyError("lost")

    model[1].register_forward_hook(fail)
    model, own = parallel(model, kind), cut(shard(data, 20), *([4, 5] if dist.get_rank() else [20]))
    kind = KeyError if dist.get_rank() else RuntimeError
    with pytest.raises(kind, match="lost" if dist.get_rank() else r"rank 1 .* KeyError: 'lost'"):
        sharpness(model, loss_fn, own)
    assert sharpness(model, loss_fn, own).value == approx(expected, rel=1e-3)
    loss_fn(model(data[0]), data[1]).backward()


@KINDS
@on_two_ranks
def test_a_nan_on_one_rank_is_one_on_all(kind):
    model, loss_fn, data = weighted()
    data[0][-1, 0] = math.nan
    with pytest.raises(effsharp.NonFiniteError, match="contain NaN"):
        sharpness(parallel(model, kind), loss_fn, shard(data, 20))


@on_two_ranks
def test_what_cannot_be_done_together_is_refused_by_name():
    (model, loss_fn, data), rank = classifier(), dist.get_rank()
    sharded, other = parallel(copy.deepcopy(model), "fsdp"), classifier(seed=rank)[0]
    normed = nn.Sequential(model, nn.BatchNorm1d(3).double())

    def penalised(weight):
        return lambda output, target: loss_fn(output, target) + weight().square().sum()

    calls = {
        "'kfac' does not take group=": lambda: effective(model, loss_fn, data, "kfac"),
        "agree on seed": lambda: sharpness(model, loss_fn, data, seed=rank),
        "agree on damping": lambda: effective(model, loss_fn, data, damping=1 + rank),
        "tol must be positive": lambda: sharpness(model, loss_fn, data, tol=rank),
        "different weights": lambda: sharpness(other, loss_fn, data),
        "data is empty": lambda: sharpness(model, loss_fn, []),
        "batch norm": lambda: sharpness(normed, loss_fn, data),
        "FSDP2, so every rank": lambda: effsharp.stability_bounds(sharded, loss_fn, data),
        "'block_fisher' cannot be sharded": lambda: effective(
            sharded, loss_fn, data, "block_fisher"
        ),
        "only the model's": lambda: sharpness(sharded, penalised(lambda: sharded[0].weight), data),
        "may read": lambda: sharpness(sharded, penalised(lambda: next(sharded.parameters())), data),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match=r"Adafactor .* cannot be sharded"):
        effective(sharded, loss_fn, data, optim.Adafactor(sharded.parameters()))


@on_two_ranks
def test_one_rank_alone_starts_no_collective():
    model, loss_fn, data = classifier()
    plain = nn.Sequential(model, nn.BatchNorm1d(3).double())
    model, synced = (
        parallel(plain, "ddp"),
        nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(plain)),
    )
    before = dist.group.WORLD._get_sequence_number_for_group()
    if dist.get_rank() == 0:
        values = [effsharp.sharpness(each, loss_fn, data).value for each in (plain, model, synced)]
        assert values == approx(values[:1] * 3)
        with pytest.raises(ValueError, match="starts a collective"):
            effsharp.sharpness(model, lambda *pair: dist.barrier() or loss_fn(*pair), data)
    assert dist.group.WORLD._get_sequence_number_for_group() == before
    loss_fn(model(data[0]), data[1]).backward()
