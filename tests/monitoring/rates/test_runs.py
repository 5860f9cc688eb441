"""A trial is the user's own loop, and leaves no trace."""

import copy
import itertools
import math
import random
import weakref

import numpy as np
import pytest
import pytorch_optimizer
import torch
import torch.distributed as dist
from pytest import approx
from support.digits import LOSS, X, Y, network
from support.problems import cut
from support.ranks import on_two_ranks, parallel, same_on_all
from torch import nn, optim
from torch.utils import data
from torch.utils.checkpoint import checkpoint

import effsharp
from effsharp.optim import KFAC

BATCH, VALIDATION = (X[:48], Y[:48]), (X[48:96], Y[48:96])
pytestmark = pytest.mark.filterwarnings("ignore:find_lr has no answer")


def decay(step):
    return 1 - step / 8


def two_groups(model, lr):
    groups = [{"params": model[0].parameters()}, {"params": model[1:].parameters(), "lr": lr / 4}]
    return optim.SGD(groups, lr, momentum=0.5)


def by_hand(model, optimizer, clip=None, autocast=None):
    """Eight full-batch steps."""
    scheduler = optim.lr_scheduler.LambdaLR(optimizer, decay)
    scaler = torch.amp.GradScaler("cpu", 256.0, enabled=autocast == torch.float16)
    for _ in range(8):
        optimizer.zero_grad()
        with torch.autocast("cpu", autocast, enabled=autocast is not None):
            loss = LOSS(model(BATCH[0]), BATCH[1])
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        nn.utils.clip_grad_norm_(model.parameters(), clip or math.inf)
        scaler.step(optimizer)
        scaler.update()
        scheduler.step()
    with torch.autocast("cpu", autocast, enabled=autocast is not None):
        return LOSS(model(VALIDATION[0]), VALIDATION[1]).item()


def best_trial(model, optimizer, train=BATCH, size=48, **options):
    advice = effsharp.find_lr(
        model, LOSS, train, optimizer, size, 8, decay, [VALIDATION], **options
    )
    frame = advice.to_frame().query("steps == 8")
    return frame.loc[frame["loss"].idxmin(), ["lr", "loss"]]


@pytest.mark.parametrize("clip", [None, 0.05])
@pytest.mark.parametrize("accumulate", [1, 3])
def test_groups_clipping_and_accumulation(clip, accumulate):
    optimizer = two_groups(model := network(), 1.0)
    optim.lr_scheduler.LambdaLR(optimizer, lambda step: step)  # which sets the rates to 0
    options = {"size": 48 // accumulate, "accumulate": accumulate, "clip": clip}
    lr, loss = best_trial(model, optimizer, **options)
    assert loss == approx(by_hand(model, two_groups(model, lr), clip), rel=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_mixed_precision(dtype):
    seen, model = set(), network()
    model[2].register_forward_hook(lambda _, __, output: seen.add(output.dtype))
    lr, loss = best_trial(model, optim.Adam(model.parameters()), autocast=dtype)
    with torch.autocast("cpu", dtype):
        assert [*best_trial(model, optim.Adam(model.parameters()))] == [lr, loss]
    assert seen == {dtype}
    assert loss == approx(by_hand(model, optim.Adam(model.parameters(), lr), None, dtype), rel=0.02)


def test_float16_gradients_do_not_underflow():
    def tiny(output, labels):
        return 1e-7 * LOSS(output, labels)

    optimizer = optim.SGD((model := network()).parameters())
    full, half = (
        effsharp.find_lr(model, tiny, (X, Y), optimizer, 32, 100, autocast=dtype).to_frame()
        for dtype in (None, torch.float16)
    )
    assert half["loss"].min() == approx(full["loss"].min(), rel=0.3)


def test_a_checkpoint_goes_on_from_its_state():
    by_hand(model := network(), optimizer := optim.Adam(model.parameters(), 0.003))
    lr, loss = best_trial(model, optimizer)
    optimizer.param_groups[0]["initial_lr"] = lr
    assert loss == approx(by_hand(model, optimizer), rel=1e-4)


def test_gradient_hooks_and_reentrant_checkpoints_count():
    class Checkpointed(nn.Sequential):
        def forward(self, x):
            return checkpoint(self[4], nn.Sequential(*[*self][:4])(x), use_reentrant=True)

    (model := Checkpointed(*network()))[0].weight.register_hook(torch.zeros_like)
    lr, loss = best_trial(model, optim.Adam(model.parameters()))
    assert loss == approx(by_hand(model, optim.Adam(model.parameters(), lr)), rel=1e-4)


OPTIMIZERS = {
    "schedule-free": lambda m: pytorch_optimizer.ScheduleFreeAdamW(m.parameters()),
    "SAM": lambda m: pytorch_optimizer.SAM(m.parameters(), optim.Adam, lr=1e-3),
    "KFAC": lambda m: KFAC(m, LOSS, 0.01, 0.1),
    "LBFGS": lambda m: optim.LBFGS(m.parameters(), max_iter=2, history_size=3),
    "two": lambda m: [optim.Adam(m[0].parameters()), optim.RMSprop(m[1:].parameters(), 1e-3)],
    "tensor rate": lambda m: optim.AdamW(m.parameters(), torch.tensor(1e-3)),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_any_optimizer(name):
    advice = effsharp.find_lr(model := network(), LOSS, (X, Y), OPTIMIZERS[name](model), 64, 30)
    assert advice.to_frame()["loss"].min() < 0.8 * advice.baseline


def test_sparse_gradients():
    model, labels = nn.Sequential(nn.Embedding(10, 10, sparse=True)), Y[:500]
    optimizer = optim.SparseAdam(model.parameters())
    advice = effsharp.find_lr(model, LOSS, (labels, labels), optimizer, 16, 30)
    assert advice.to_frame()["loss"].min() < 0.1


class Stream(data.IterableDataset):
    def __init__(self, examples):
        self.examples, self.place = examples, 0

    def __iter__(self):
        while True:
            self.place += 1
            yield self.examples[self.place % len(self.examples)]


class Pairs(data.Sampler):
    def __iter__(self):
        return iter(torch.arange(1600).view(-1, 16).tolist())


SOURCES = {
    "tensors": lambda d: (d.tensors, 16),
    "loader": lambda d: (data.DataLoader(d, 16, shuffle=True), None),
    "loader of another size": lambda d: (data.DataLoader(d, 50), 16),
    "workers": lambda d: (data.DataLoader(d, 16, num_workers=1, persistent_workers=True), 16),
    "with repeats": lambda d: (
        data.DataLoader(d, 16, sampler=data.WeightedRandomSampler(1.0 + Y, 4000)),
        None,
    ),
    "batch sampler": lambda d: (data.DataLoader(d, batch_sampler=Pairs()), None),
    "list": lambda d: (cut([t[:1600] for t in d.tensors], *[16] * 100), None),
    "stream": lambda d: (data.DataLoader(Stream(d), 16), None),
    "endless generator": lambda d: (itertools.cycle(data.DataLoader(d, 16)), None),
}


@pytest.mark.parametrize("source", SOURCES)
def test_held_out_examples_never_train(source):
    seen, sizes = {True: set(), False: set()}, set()

    class Noting(nn.Sequential):
        def forward(self, x):
            seen[self[0].training].update(x[:, 0].tolist())
            sizes.add(len(x))
            return super().forward(x[:, 1:])

    numbered = data.TensorDataset(torch.cat([torch.arange(len(X))[:, None], X], 1), Y)
    (train, size), model = SOURCES[source](numbered), Noting(nn.Dropout(0.1), *network())
    advice = effsharp.find_lr(model, LOSS, train, optim.Adam(model.parameters()), size, 150)
    assert 0.003 < advice.best < 0.05
    assert sizes == {16}
    assert len(seen[True]) > len(seen[False]) > 60
    assert not seen[True] & seen[False]
    assert getattr(getattr(train, "dataset", None), "place", 0) == 0
    assert getattr(train, "_iterator", None) is None


@pytest.mark.parametrize("failure", [None, KeyboardInterrupt, RuntimeError])
def test_it_leaves_no_trace(failure):
    model = nn.Sequential(nn.BatchNorm1d(64), nn.Dropout(), *network())
    optimizer, calls = optim.AdamW(model.parameters()), itertools.count()
    by_hand(model, optimizer)
    model.eval()
    order = torch.Generator()
    loader = data.DataLoader(data.TensorDataset(X, Y), 16, shuffle=True, generator=order)

    def loss_fn(output, labels):
        if next(calls) == 70 and failure:
            raise failure
        return LOSS(output, labels) + 1e-9 * (random.random() + np.random.rand())  # noqa: NPY002

    def state():
        tensors = [model.state_dict(), optimizer.state_dict()["state"], order.get_state()]
        tensors += [torch.get_rng_state(), [p.grad for p in model.parameters()]]
        others = [random.getstate(), np.random.get_state()[1].tolist()]  # noqa: NPY002
        others += [optimizer.state_dict()["param_groups"], [m.training for m in model.modules()]]
        return copy.deepcopy((tensors, [*others, [p.data_ptr() for p in model.parameters()]]))

    before, raised = state(), None
    try:
        effsharp.find_lr(model, loss_fn, loader, optimizer, steps=60)
    except (KeyboardInterrupt, RuntimeError) as error:
        raised = type(error)
    assert raised is failure
    torch.testing.assert_close(state()[0], before[0], rtol=0, atol=0)
    assert state()[1] == before[1]


def test_one_copy_of_the_weights_and_the_state_lives_at_a_time():
    model, storages, most = network(), [], []

    class Noting(optim.Adam):
        def step(self):
            super().step()
            weights = model[0].weight
            for tensor in (weights, weights.grad, self.state[weights]["exp_avg"]):
                storages.append(weakref.ref(tensor.untyped_storage()))
            most.append(len({id(each()) for each in storages if each() is not None}))

    effsharp.find_lr(model, LOSS, (X, Y), Noting(model.parameters()), 16, 60, budget=60)
    assert set(most) == {3}


@on_two_ranks
def test_ranks_train_as_one():
    model, rank = parallel(network(), "ddp"), dist.get_rank()
    own, options = cut(BATCH, 24, 24)[rank], {"group": dist.group.WORLD, "clip": 0.5}
    lr, loss = best_trial(model, two_groups(model.module, 1.0), own, 24, **options)
    assert same_on_all((lr, loss))
    assert loss == approx(by_hand(alone := network(), two_groups(alone, lr), 0.5), rel=1e-4)
    LOSS(model(own[0]), own[1]).backward()
    assert same_on_all(model.module[0].weight.grad.sum())
    broken, optimizer = (own[0] / rank, own[1]), optim.Adam(model.parameters())
    with pytest.raises(effsharp.NonFiniteError):
        best_trial(model, optimizer, broken, 24, **options)
