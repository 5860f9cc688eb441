"""What an example is, what a likelihood is, and models that do more in `forward`."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from support.first_order import FirstOrder, cross_entropies
from support.problems import cut
from torch import distributed, nn
from torch.autograd.function import Function
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence

import effsharp

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
LOSS = nn.CrossEntropyLoss()


class Net(nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.function = nn.Linear(2, 3), nn.Linear(3, 3), function
        for name, layer in layers.items():
            setattr(self, name, layer())

    def forward(self, x):
        return self.function(self, x)


def plain(net, x):
    return net.b(net.a(x).tanh())


def own_loss(output, target):
    return LOSS(output, target)


def doubled(tree):
    if isinstance(tree, dict):
        return {key: doubled(value) for key, value in tree.items()}
    return tree.double() if tree.is_floating_point() else tree


def pooled(net, graph):
    nodes = net.a(graph["nodes"]).tanh()
    return net.b(functional.one_hot(graph["owner"]).T.to(nodes) @ nodes)


def graphs(*sizes):
    owner = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    inputs = {"edges": torch.zeros(2, 7), "nodes": torch.randn(len(owner), 2), "owner": owner}
    return inputs, torch.arange(len(sizes)) % 3


@pytest.mark.parametrize("loss_fn", [LOSS, own_loss])
def test_graphs_are_counted_and_not_their_nodes(loss_fn):
    model = Net(pooled)
    data = [graphs(3, 1, 4, 4), graphs(5)]
    labels = torch.cat([y for _, y in data])
    oracle = FirstOrder(
        model, lambda m: torch.cat([m(doubled(x)) for x, _ in data]), cross_entropies(labels)
    )
    oracle.check(model, loss_fn, data)
    as_dicts = [x | {"y": y} for x, y in data]
    oracle.check(model, lambda output, batch: LOSS(output, batch["y"]), as_dicts)
    assert effsharp.sharpness(model, loss_fn, data).samples == 5
    with pytest.raises(ValueError, match="spread leaves out examples by their rows"):
        effsharp.sharpness(model, loss_fn, data, spread=2)


def test_optimizers_count_graphs_too():
    """With one node in each graph and a first input of another length, against plain rows."""
    inputs, y = graphs(1, 1, 1, 1, 1)
    for make in (effsharp.optim.NaturalGradient, lambda *a: effsharp.optim.KFAC(*a, seed=0)):
        models = Net(pooled), Net(plain)
        for model, x in zip(models, (inputs, inputs["nodes"]), strict=True):
            make(model, LOSS, 0.1, 0.1).step(x, y)
        torch.testing.assert_close(models[0].a.weight, models[1].a.weight)


@pytest.mark.parametrize("steps", [2, 3, 8])
def test_time_may_come_first_in_the_inputs(steps):
    model = Net(lambda n, x: n.b(n.rnn(x)[0][-1]), rnn=lambda: nn.RNN(2, 3))
    x, y = torch.randn(steps, 4, 2), torch.arange(4) % 3
    oracle = FirstOrder(model, lambda m: m(x.double()), cross_entropies(y))
    oracle.check(model, own_loss, [(x[:, :3], y[:3]), (x[:, 3:], y[3:])])
    oracle.check(model, LOSS, (x, y))


def test_time_first_in_the_outputs_is_not_taken_for_the_examples():
    model = Net(lambda n, x: n.b(n.rnn(x)[0]).flatten(0, 1), rnn=lambda: nn.RNN(2, 3))
    x, y = torch.randn(4, 2, 2), torch.arange(8) % 3
    oracle = FirstOrder(model, lambda m: m(x.double()), cross_entropies(y))
    oracle.check(model, LOSS, (x, y), [None, "gauss_newton"])
    with pytest.raises(ValueError, match="among 2 examples: put the batch dimension first"):
        effsharp.effective_sharpness(model, LOSS, (x, y))


@pytest.mark.parametrize("packed", [False, True])
def test_sequences_of_several_lengths(packed):
    def last_state(net, x):
        return net.b(net.rnn(x if packed else pack_sequence(x, False))[1][-1])

    model = Net(last_state, rnn=lambda: nn.GRU(2, 3)).double()
    sequences, y = [torch.randn(n, 2).double() for n in (2, 3, 1, 2)], torch.arange(4) % 3
    x = pack_sequence(sequences, False) if packed else sequences
    FirstOrder(model, lambda m: m(x), cross_entropies(y)).check(model, LOSS, (x, y))


def test_a_count_that_shapes_do_not_tell_is_asked_for_only_where_it_matters():
    def on_some_nodes(output, labels):
        return LOSS(output[: len(labels)], labels)

    model = Net(plain)
    x, y = torch.randn(9, 2), torch.arange(5) % 3
    data = [(x[:5], y[:2]), (x[5:], y[2:])]
    oracle = FirstOrder(model, lambda m: m(x[[0, 1, 5, 6, 7]].double()), cross_entropies(y))
    for measure in (
        lambda: effsharp.sharpness(model, on_some_nodes, data, reduction="mean"),
        lambda: effsharp.effective_sharpness(model, on_some_nodes, data[0]),
        lambda: effsharp.effective_sharpness(model, on_some_nodes, data[0], "kfac"),
    ):
        with pytest.raises(ValueError, match=r"number of examples.*Pass examples="):
            measure()
    assert effsharp.sharpness(model, on_some_nodes, data[0]).samples is None
    oracle.check(model, on_some_nodes, data, [None])  # by the built-in loss's own denominators
    oracle.check(model, on_some_nodes, data, [None, "gauss_newton"], examples=lambda x, y: len(y))
    with pytest.raises(TypeError, match="examples must be a function"):
        effsharp.sharpness(model, on_some_nodes, data, examples=5)


def test_a_batch_without_a_label_counts_as_it_would_in_one_batch():
    model = Net(plain)
    x, y = torch.randn(8, 2), torch.tensor([-100, -100, 0, 1, 2, -100, -100, -100])
    for name in ("empirical_fisher", "diagonal_fisher", "kfac"):
        whole = effsharp.effective_sharpness(model, LOSS, (x, y), name)
        parts = effsharp.effective_sharpness(model, LOSS, cut((x, y), 2, 3, 3), name)
        assert (parts.value, parts.samples) == (approx(whole.value, rel=2e-4), 8)


def test_a_penalty_is_not_summed_once_for_each_batch():
    model, data = Net(plain), (torch.randn(6, 2), torch.arange(6) % 3)

    def penalised(output, y):
        return len(y) * LOSS(output, y) + model.a.weight.square().sum()

    with pytest.raises(ValueError, match="penalty once for each batch"):
        effsharp.sharpness(model, penalised, cut(data, 4, 2), reduction="sum")


def test_several_inputs_and_targets_as_one_pair():
    model = Net(lambda n, x: plain(n, sum(x)))
    x, y = [torch.randn(5, 2) for _ in range(3)], torch.arange(5) % 3
    for inputs, targets in ((x, (y, y)), (x[:2], (y, y)), (x[:2], {"first": y})):

        def loss_fn(output, targets):
            return LOSS(output, targets["first" if isinstance(targets, dict) else 0])

        expected = effsharp.sharpness(model, loss_fn, [(inputs, targets)])
        assert effsharp.sharpness(model, loss_fn, (inputs, targets)) == expected
    with pytest.raises((RuntimeError, IndexError, ValueError), match=r"pass \[\(x, y\)\]"):
        effsharp.sharpness(model, lambda f, t: LOSS(f, t), (x[:2], x[1:]))


Y = torch.arange(6) % 3
HOT = functional.one_hot(Y).float()
CATEGORICAL = {
    "nll": (lambda z: z.log_softmax(1), lambda f, y: functional.nll_loss(f, y)),
    "by hand": (lambda z: z - z.logsumexp(1, True), lambda f, y: -f.gather(1, y[:, None]).mean()),
    "log of softmax": (lambda z: z.softmax(1), lambda f, y: functional.nll_loss(f.log(), y)),
    "guarded": (lambda z: z.softmax(1), lambda f, _: -(HOT * (f + 1e-9).log()).sum(1).mean()),
    "distribution": (
        lambda z: z.softmax(1),
        lambda f, y: -torch.distributions.Categorical(f).log_prob(y).mean(),
    ),
    "as an object": (
        lambda z: torch.distributions.Categorical(z.softmax(1)),
        lambda f, y: -f.log_prob(y).mean(),
    ),
    "kl": (lambda z: z.log_softmax(1), lambda f, _: functional.kl_div(f, HOT, reduction="sum") / 6),
    "in a dict": (lambda z: {"p": z.softmax(1)}, lambda f, y: LOSS(f["p"].log(), y)),
}
BERNOULLI = {
    "bce": (torch.sigmoid, lambda f, _: functional.binary_cross_entropy(f, HOT.to(f))),
    "by hand": (torch.sigmoid, lambda f, _: -(HOT * f.log() + (1 - HOT) * (1 - f).log()).mean()),
    "logarithm": (
        functional.logsigmoid,
        lambda f, _: -(HOT * f + (1 - HOT) * (-f.expm1()).log()).mean(),
    ),
}


@pytest.mark.parametrize(
    ("is_binary", "name"), [*((False, n) for n in CATEGORICAL), *((True, n) for n in BERNOULLI)]
)
def test_one_likelihood_has_one_g(is_binary, name):
    link, loss_fn = (BERNOULLI if is_binary else CATEGORICAL)[name]
    bare, linked, x = Net(plain), Net(lambda n, x: link(plain(n, x))), 3 * torch.randn(6, 2)
    usual = (nn.BCEWithLogitsLoss(), (x, HOT)) if is_binary else (LOSS, (x, Y))
    for choice in ("gauss_newton", "kfac"):
        expected = effsharp.effective_sharpness(bare, *usual, choice, 1e-2).value
        found = effsharp.effective_sharpness(linked, loss_fn, (x, Y), choice, 1e-2)
        assert found.value == approx(expected, rel=2e-4)


@pytest.mark.parametrize(
    "loss_fn",
    [
        nn.PoissonNLLLoss(log_input=False),
        lambda rate, y: -torch.distributions.Poisson(rate).log_prob(y).mean(),
    ],
)
def test_poissons_likelihood_has_one_g(loss_fn):
    data = torch.randn(6, 2), 2 * HOT
    rates = Net(lambda n, x: plain(n, x).exp()), loss_fn
    found, expected = (
        effsharp.dense_curvature(*p, data) for p in (rates, (Net(plain), nn.PoissonNLLLoss()))
    )
    torch.testing.assert_close(found.gauss_newton, expected.gauss_newton, rtol=1e-5, atol=1e-7)


def test_a_guarded_logarithm_over_many_classes_and_zeroed_padding():
    labels, x = torch.tensor([3, 500, -100]), torch.randn(3, 2)

    def top(link, loss_fn):
        model = Net(lambda n, x: link(plain(n, x)), b=lambda: nn.Linear(3, 1000))
        return effsharp.Curvature(model, loss_fn, (x, labels), "gauss_newton").largest()[0].value

    guarded = top(lambda z: z.softmax(1), lambda p, y: functional.nll_loss((p + 1e-7).log(), y))
    zeroed = top(lambda z: z.log_softmax(1) * (labels >= 0)[:, None], nn.NLLLoss())
    assert [guarded, zeroed] == approx([top(lambda z: z, LOSS)] * 2, rel=1e-3)


@pytest.mark.parametrize(
    ("link", "loss_fn"),
    [
        (lambda z: z.log_softmax(1)[range(6), Y], lambda f, _: -f.mean()),
        (lambda z: functional.cross_entropy(z, Y, reduction="none"), lambda f, _: f.mean()),
        (lambda z: z.softmax(1).repeat(1, 2), lambda f, y: functional.nll_loss(f.log(), y)),
    ],
)
def test_a_likelihood_that_the_outputs_do_not_show_has_no_g(link, loss_fn):
    model, x = Net(lambda n, x: link(plain(n, x))), torch.randn(6, 2)
    FirstOrder(model, lambda m: plain(m, x.double()), cross_entropies(Y)).check(
        model, loss_fn, (x, Y), [None, "empirical_fisher"]
    )
    with pytest.raises(ValueError, match="no distribution"):
        effsharp.effective_sharpness(model, loss_fn, (x, Y), "gauss_newton")


@pytest.mark.parametrize(
    "order",
    [
        lambda f: f.transpose(0, 1),
        lambda f: f.transpose(0, 1).flatten(0, 1),
        lambda f: f[torch.arange(4) < torch.tensor([[4], [2], [1], [1]])],
    ],
    ids=["time first", "time first and flattened", "packed"],
)
def test_rows_that_do_not_follow_the_examples_have_no_f(order):
    model, x = Net(lambda n, x: order(plain(n, x))), torch.randn(4, 4, 2)
    problem = model, nn.MSELoss(), (x, order(torch.randn(4, 4, 3)))
    assert effsharp.effective_sharpness(*problem, "gauss_newton").converged
    with pytest.raises(ValueError, match="needs to tell the examples apart"):
        effsharp.effective_sharpness(*problem)


def test_a_loss_may_read_weights_and_attributes_for_h_but_not_for_f():
    def with_term(net, x):
        net.term = (hidden := net.a(x)).square().mean()
        return net.b(hidden.tanh())

    model, x = Net(with_term), torch.randn(6, 2)
    for loss in (lambda m, f: LOSS(f, Y) + m.term, lambda m, f: LOSS(f * m.a.bias.exp(), Y)):
        oracle = FirstOrder(model, lambda m, loss=loss: loss(m, m(x.double())), lambda f: f[None])
        problem = model, lambda f, _, loss=loss: loss(model, f), (x, Y)
        oracle.check(*problem, [None])
        with pytest.raises(ValueError, match="mixes its weights or attributes with the data"):
            effsharp.effective_sharpness(*problem)
    assert not hasattr(model, "term")


def test_what_forward_changes_on_the_model_is_undone():
    def restless(net, x):
        net.calls, net.memory = net.calls + 1, (x,)
        net.a.eval()
        net.b.weight.data = net.b.weight.data.renorm(2, 0, 10.0)
        with torch.no_grad():
            net.b.bias.clamp_(-10, 10)
        output = plain(net, x - net.centre) * net.calls
        net.centre.data += 1
        return output

    centre = nn.Parameter(torch.zeros(2), requires_grad=False)
    model, x = Net(restless, calls=int, centre=lambda: centre), torch.randn(6, 2)
    before = copy.deepcopy(model.state_dict())
    oracle = FirstOrder(model, lambda m: plain(m, x.double()), cross_entropies(Y))
    oracle.check(model, LOSS, cut((x, Y), 4, 2))
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.calls, model.a.training, hasattr(model, "memory")) == (0, True, False)


def compressed(net, x):
    hooks = (lambda t: (t.dtype, t.bfloat16())), lambda saved: saved[1].to(saved[0])
    with torch.autograd.graph.saved_tensors_hooks(*hooks):
        return plain(net, x)


def looked_up(net, _, **options):
    return net.b(functional.embedding(Y, net.b.weight, **options).tanh())


@pytest.mark.parametrize(
    ("altered", "usual"),
    [(compressed, plain), (lambda n, x: looked_up(n, x, scale_grad_by_freq=True), looked_up)],
)
def test_more_that_alters_only_the_backward_pass(altered, usual):
    model, x = Net(altered), torch.randn(6, 2)
    oracle = FirstOrder(model, lambda m: usual(m, x.double()), cross_entropies(Y))
    oracle.check(model, LOSS, (x, Y))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_wrong_gradients_from_trusted_operations_are_named():
    def hooked(net, x):
        (hidden := net.a(x)).grad_fn.register_prehook(lambda slopes: (slopes[0] / 10,))
        return net.b(hidden.tanh())

    def forward_mode(net, x):
        return torch.func.jvp(lambda u: net.b(functional.layer_norm(net.a(u), (3,))), (x,), (x,))[1]

    for function, cause in ((hooked, "a hook on a grad_fn"), (forward_mode, "forward-mode")):
        with pytest.raises(ValueError, match=cause):
            effsharp.sharpness(Net(function), LOSS, (torch.randn(6, 2), Y))


def test_missing_labels_as_nan_and_spectral_norm():
    model = Net(plain, a=lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(2, 3)))
    x, y = torch.randn(6, 2), torch.where(HOT > 0, torch.nan, 1.0)

    def shares(f):
        return ((f - y.nan_to_num()) * ~y.isnan()).square().sum(1) / 6

    oracle = FirstOrder(model, lambda m: m.eval()(x.double()), shares)
    oracle.check(model, lambda f, _: shares(f).sum(), (x, y))


@pytest.mark.parametrize("link", [torch.sigmoid, lambda z: z.softmax(1)])
def test_squared_error_on_probabilities_stays_a_gaussian_likelihood(link):
    model, x = Net(lambda n, x: link(plain(n, x))), torch.randn(6, 2)
    oracle = FirstOrder(model, lambda m: m(x.double()), lambda f: (f - HOT).square().sum(1) / 6)
    oracle.check(model, lambda f, y: (f - y).square().sum() / 6, (x, HOT))


@pytest.mark.parametrize("streamed", [False, True])
def test_the_data_is_never_changed(streamed):
    def rescaling(net, batch):
        batch["rows"] *= 2
        batch["rows"].data += 1
        return plain(net, batch.pop("rows"))

    def from_one(output, labels):
        labels -= 1
        return LOSS(output, labels)

    model, x = Net(rescaling), torch.randn(6, 2)
    data = [({"rows": x}, y) for x, y in cut((x, Y + 1), *([4, 2] if streamed else [6]))]
    before = copy.deepcopy(data)
    oracle = FirstOrder(model, lambda m: m({"rows": x.double()}), cross_entropies(Y))
    oracle.check(model, from_one, data)
    torch.testing.assert_close(data, before, rtol=0, atol=0)


def test_losses_that_reach_past_the_outputs_have_a_hessian_and_name_why_they_have_no_fisher():
    model, t = Net(plain), torch.randn(6, 2, requires_grad=True)

    def residuals(u, t):
        (slopes,) = torch.autograd.grad(u.sum(), t, create_graph=True)
        return slopes.square().sum(1) / 6

    wide = t.detach().double().requires_grad_()
    inside = Net(lambda n, t: torch.autograd.grad(plain(n, t).sum(), t, create_graph=True)[0])
    oracle = FirstOrder(inside, lambda m: m(wide), lambda f: f.square().sum(1) / 6)
    oracle.check(inside, lambda f, _: f.square().sum() / 6, (t, None))
    oracle.check(model, lambda u, t: residuals(u, t).sum(), (t, t), [None])
    for loss_fn, message in [
        (lambda u, t: residuals(u, t).sum(), "differentiates through the model"),
        (lambda u, _: u.div_(2).square().mean(), "changes those in place"),
    ]:
        with pytest.raises(ValueError, match=message):
            effsharp.effective_sharpness(model, loss_fn, (t, t))
    with pytest.raises(ValueError, match="calls the model too"):
        effsharp.effective_sharpness(model, lambda u, t: (u - model(-t)).square().mean(), (t, t))


@pytest.mark.parametrize("wrap", [nn.DataParallel, nn.parallel.DistributedDataParallel])
def test_parallel_wrappers_are_measured_as_their_module_and_train_on(wrap, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        bare, x = Net(plain), torch.randn(6, 2)
        oracle = FirstOrder(bare, lambda m: m(x.double()), cross_entropies(Y))
        model = wrap(bare)
        for derivatives in ("auto", "differences"):
            oracle.check(model, LOSS, {"x": x, "labels": Y}, derivatives=derivatives)
            LOSS(model(x), Y).backward()
    finally:
        distributed.destroy_process_group()


class Sine(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    @staticmethod
    def backward(ctx, slope):
        return slope * ctx.slope


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


MIDDLES = [
    *(nn.Tanh, nn.GELU, nn.Mish, nn.PReLU, nn.Hardswish),
    lambda: nn.Sequential(nn.Linear(3, 3), nn.ReLU(inplace=True)),
    lambda: nn.LayerNorm(3),
    lambda: nn.RMSNorm(3, 1e-5),  # its default depends on the dtype
    lambda: nn.BatchNorm1d(3).eval(),
    lambda: nn.GRUCell(3, 3),
    lambda: nn.utils.parametrizations.weight_norm(nn.Linear(3, 3)),
    lambda: Apply(Sine.apply),
    lambda: Apply(lambda h: h - h.max(1, True).values.detach() + h.max(1, True).values.detach()),
]
WEIGHT = torch.tensor([0.5, 1.0, 4.0])


@settings(max_examples=60)
@given(
    middles=st.lists(st.sampled_from(MIDDLES), min_size=1, max_size=2),
    kind=st.sampled_from(["labels", "weighted", "linked", "squares", "huber", "bits"]),
    reduction=st.sampled_from(["mean", "sum"]),
    sizes=st.lists(st.integers(0, 4), min_size=1, max_size=3).filter(any),
    is_own=st.booleans(),
    derivatives=st.sampled_from(["auto", "differences"]),
    seed=st.integers(0, 99),
)
def test_any_model_loss_and_cut_gives_the_right_value(
    middles, kind, reduction, sizes, is_own, derivatives, seed
):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(2, 3), *(make() for make in middles), nn.Linear(3, 3))
    x, labels = torch.randn(sum(sizes), 2), torch.randint(3, (sum(sizes),))
    if kind == "weighted":
        labels[1::2] = -100
    y, make = {
        "labels": (labels, nn.CrossEntropyLoss),
        "linked": (labels, nn.CrossEntropyLoss),
        "weighted": (labels, lambda **given: nn.CrossEntropyLoss(WEIGHT, **given)),
        "squares": (torch.randn(len(x), 3), nn.MSELoss),
        "huber": (torch.randn(len(x), 3), nn.HuberLoss),
        "bits": (torch.rand(len(x), 3), nn.BCEWithLogitsLoss),
    }[kind]

    def denominator(y):
        return WEIGHT[y[y >= 0]].double().sum() if kind == "weighted" else y.numel()

    def shares(logits):
        terms = make(reduction="none").double()(logits, doubled(y)).view(len(x), -1).sum(1)
        return terms if reduction == "sum" else terms / denominator(y)

    oracle = FirstOrder(model, lambda m: m(x.double()), shares, reduction == "sum")
    loss_fn = builtin = (nn.NLLLoss if kind == "linked" else make)(reduction=reduction)
    model = nn.Sequential(model, nn.LogSoftmax(1)) if kind == "linked" else model
    options = {"derivatives": derivatives}
    if is_own:
        loss_fn = Apply(None)
        loss_fn.inner, loss_fn.forward = builtin, lambda f, y: builtin(f, y)
        options["reduction"] = "sum" if reduction == "sum" else denominator
    oracle.check(model, loss_fn, cut((x, y), *sizes), **options)
