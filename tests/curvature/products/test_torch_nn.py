"""Every layer and loss of `torch.nn` gives the right value, or an error that names the cause."""

import inspect
import warnings

import pytest
import torch
from support.first_order import FISHERS, FirstOrder, cross_entropies
from torch import nn
from torch.nn import functional

import effsharp
from effsharp.curvature.products.inspection import TRUSTED, Suspects

N = 4
CONTAINERS = """Container DataParallel Module ModuleDict ModuleList ParameterDict ParameterList
RNNBase RNNCellBase Sequential"""
PLAIN = """AlphaDropout CELU Dropout ELU FeatureAlphaDropout Flatten GELU GLU Hardshrink Hardsigmoid
Hardswish Hardtanh Identity LeakyReLU LogSigmoid Mish PReLU RReLU ReLU ReLU6 SELU SiLU Sigmoid
Softplus Softshrink Softsign Tanh Tanhshrink"""


def call(layer, x):
    return layer(x)


def first(layer, x):
    return layer(x)[0]


def twice(layer, x):
    return layer(x, x.flip(-1).sin())


def unpooled(layer, x):
    pool = getattr(functional, f"max_pool{x.ndim - 2}d")
    return layer(*pool(x, 2, return_indices=True))


def embedded(layer, x):
    rows = layer(torch.arange(2 * len(x)).view(-1, 2) % 3)
    return rows.flatten(1)[:, :2] * x


def encoder_layer():
    return nn.TransformerEncoderLayer(4, 2, 2, batch_first=True)


def decoder_layer():
    return nn.TransformerDecoderLayer(4, 2, 2, batch_first=True)


# name: the constructor's arguments, the shape of one example, and how the layer is called
LAYERS = dict.fromkeys(PLAIN.split(), ((), (2, 2), call)) | {
    "Bilinear": ((2, 2, 2), (2,), twice),
    "ChannelShuffle": ((2,), (4, 1), call),
    "CosineSimilarity": ((), (3, 2), twice),
    "CrossMapLRN2d": ((3, 0.5), (3, 1, 2), call),
    "Embedding": ((3, 2), (2,), embedded),
    "EmbeddingBag": ((3, 2), (2,), embedded),
    "Fold": (((2, 3), 2), (4, 2), call),
    "FractionalMaxPool2d": ((2, 2), (1, 3, 3), call),
    "FractionalMaxPool3d": ((2, 1), (1, 3, 3, 3), call),
    "GroupNorm": ((1, 2), (2, 2), call),
    "LayerNorm": ((3,), (3,), call),
    "LazyLinear": ((2,), (2,), call),
    "Linear": ((2, 2), (2,), call),
    "LocalResponseNorm": ((2, 0.5), (3, 2), call),
    "MultiheadAttention": ((4, 2), (2, 4), lambda m, x: m(*[x.transpose(0, 1)] * 3)[0].mean(0)),
    "PairwiseDistance": ((), (2, 2), twice),
    "PixelShuffle": ((2,), (4, 1, 1), call),
    "PixelUnshuffle": ((2,), (1, 2, 2), call),
    "RMSNorm": ((3,), (3,), call),
    "Softmax2d": ((), (2, 1, 2), call),
    "SyncBatchNorm": ((2,), (2, 2), call),
    "Threshold": ((0.1, 0.5), (3,), call),
    "Transformer": ((4, 2, 1, 1, 2, 0.1, "gelu", None, None, 1e-5, True), (2, 4), twice),
    "TransformerDecoder": (lambda: (decoder_layer(), 1), (2, 4), twice),
    "TransformerDecoderLayer": ((4, 2, 2, 0.1, "relu", 1e-5, True), (2, 4), twice),
    "TransformerEncoder": (lambda: (encoder_layer(), 1), (2, 4), call),
    "TransformerEncoderLayer": ((4, 2, 2, 0.1, "relu", 1e-5, True), (2, 4), call),
    "Unflatten": ((1, (2, 2)), (4,), call),
    "Unfold": ((2,), (1, 2, 3), call),
    "Upsample": ((3, None, "bicubic"), (1, 2, 2), call),
    "UpsamplingBilinear2d": ((3,), (1, 2, 2), call),
    "UpsamplingNearest2d": ((3,), (1, 2, 2), call),
}
LAYERS |= dict.fromkeys(("LogSoftmax", "Softmax", "Softmin"), ((1,), (3,), call))
for kind in ("RNN", "GRU", "LSTM"):
    LAYERS[kind] = ((2, 2), (3, 2), lambda m, x: m(x.transpose(0, 1))[0][-1])
    LAYERS[f"{kind}Cell"] = ((2, 2), (2,), first if kind == "LSTM" else call)
for d in (1, 2, 3):
    arguments = dict.fromkeys(["AdaptiveAvgPool", "AdaptiveMaxPool", "CircularPad"], (1,))
    arguments |= dict.fromkeys(["ReflectionPad", "ReplicationPad", "ZeroPad", "BatchNorm"], (1,))
    arguments |= dict.fromkeys(["AvgPool", "MaxPool", "MaxUnpool"], (2,))
    arguments |= dict.fromkeys(["Dropout", "LazyBatchNorm", "LazyInstanceNorm"], ())
    arguments |= {"ConstantPad": (1, 0.3), "LPPool": (2, 2), "InstanceNorm": (1,)}
    for kind in ("Conv", "ConvTranspose"):
        arguments |= {kind: (1, 1, 2), f"Lazy{kind}": (1, 2)}
    for kind, given in arguments.items():
        shape = (1, 4) if d == 1 else (1, *[2] * d)
        LAYERS[f"{kind}{d}d"] = (given, shape, unpooled if kind == "MaxUnpool" else call)

Y = torch.tensor([0, 2, 1, 2])
REAL = torch.linspace(-1, 1, 3 * N).view(N, 3).flip(0).sin()
BITS, SIGNS = functional.one_hot(Y).float(), torch.tensor([1.0, -1, -1, 1])


def against(target, link=lambda f: f):
    return lambda loss, f: loss(
        link(f), target.to(f.dtype) if target.is_floating_point() else target
    )


def logarithms(f):
    return f.log_softmax(1)


def triplet(loss, f):
    return loss(f, f.flip(1).sin(), REAL.to(f.dtype))


def aligned(loss, f):
    frames = torch.stack([f, f.flip(1), f.sin()]).log_softmax(2)
    return loss(frames, Y[:, None] % 2 + 1, [3] * N, [1] * N)


LOSSES = {
    **dict.fromkeys(["HuberLoss", "L1Loss", "MSELoss", "SmoothL1Loss"], against(REAL)),
    **dict.fromkeys(["BCEWithLogitsLoss", "MultiLabelSoftMarginLoss"], against(BITS)),
    **dict.fromkeys(["HingeEmbeddingLoss", "SoftMarginLoss"], against(2 * BITS - 1)),
    **dict.fromkeys(["CrossEntropyLoss", "MultiMarginLoss"], against(Y)),
    **dict.fromkeys(["TripletMarginLoss", "TripletMarginWithDistanceLoss"], triplet),
    "BCELoss": against(BITS, torch.sigmoid),
    "CTCLoss": aligned,
    "CosineEmbeddingLoss": lambda loss, f: loss(f, REAL.to(f.dtype), SIGNS),
    "GaussianNLLLoss": lambda loss, f: loss(f[:, 0], REAL[:, 0], f[:, 1].exp()),
    "KLDivLoss": against(REAL.softmax(1), logarithms),
    "MarginRankingLoss": lambda loss, f: loss(f[:, 0], f[:, 1], SIGNS),
    "MultiLabelMarginLoss": against(torch.stack([Y, -1 + 0 * Y, Y], 1)),
    "NLLLoss": against(Y, logarithms),
    "NLLLoss2d": against(Y, logarithms),
    "PoissonNLLLoss": against(3 * BITS),
}
# These have weights, and compute the loss inside the model.
WITH_WEIGHTS = {"AdaptiveLogSoftmaxWithLoss": (4, 3, [1]), "LinearCrossEntropyLoss": (4, 3)}


class Around(nn.Module):
    """A layer between two others, so that its second derivatives in its inputs count too."""

    def __init__(self, layer, shape, use):
        super().__init__()
        self.layer, self.shape, self.use = layer, shape, use
        self.before, self.after = nn.Linear(1, torch.Size(shape).numel()), nn.LazyLinear(2)

    def forward(self, x):
        torch.manual_seed(1)  # the oracle must see the same dropout
        inputs = (2 * self.before(x)).sin().view(-1, *self.shape)
        return self.after(self.use(self.layer, 2 * inputs).flatten(1)[:, :12].tanh())


def around(name):
    torch.manual_seed(0)
    arguments, shape, use = LAYERS[name]
    with warnings.catch_warnings(action="ignore"):
        layer = getattr(nn, name)(*(arguments() if callable(arguments) else arguments))
    model, x = Around(layer, shape, use), torch.randn(N, 1)
    model(x)
    if name.startswith("Transformer"):  # fewer weights, for the oracle's sake
        for p in [p for p in layer.parameters() if p.ndim > 1][2:]:
            p.requires_grad_(False)
    return model, x


def test_the_sweep_leaves_out_nothing():
    classes = {n for n, c in vars(nn).items() if inspect.isclass(c) and issubclass(c, nn.Module)}
    assert classes <= {*CONTAINERS.split(), *LAYERS, *LOSSES, *WITH_WEIGHTS}


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.slow
def test_layer(name):
    model, x = around(name)
    # These draw other noise in another precision, and the oracle's is float64.
    if name == "RReLU" or name.startswith("Fractional"):
        model, x = model.double(), x.double()
    problem = model, nn.CrossEntropyLoss(), (x, Y % 2)
    if name == "CrossMapLRN2d":  # torch's own gradient of it fails `gradcheck`
        with pytest.raises(ValueError, match=r"not that of the loss.*CrossMapLRN2d"):
            effsharp.sharpness(*problem)
        return
    oracle = FirstOrder(model, lambda m: m(x.double()), cross_entropies(Y % 2))
    if "BatchNorm" in name:
        with pytest.raises(ValueError, match="batch norm"):
            oracle.check(*problem, ["empirical_fisher"])
    oracle.check(*problem, [None, *FISHERS["BatchNorm" in name :]])


@pytest.mark.filterwarnings("ignore:reduction", "ignore:`NLLLoss2d`")
@pytest.mark.parametrize("name", LOSSES)
def test_loss(name):
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 3)), torch.randn(N, 2)
    mean, each = (getattr(nn, name)(reduction=reduction) for reduction in ("mean", "none"))

    def shares(f):
        terms = LOSSES[name](each, f)
        return terms.view(N, -1).sum(1) / terms.numel()

    oracle = FirstOrder(model, lambda m: m(x.double()), shares)
    problem = model, lambda f, _: LOSSES[name](mean, f), (x, None)
    oracle.check(*problem, [None, "empirical_fisher"])
    try:
        oracle.check(*problem, ["gauss_newton"])
    except ValueError as error:
        assert "not convex" in str(error)
        assert name.startswith(("CTC", "Cosine", "Gaussian", "Triplet"))


@pytest.mark.parametrize("name", [name for name in WITH_WEIGHTS if hasattr(nn, name)])
def test_loss_with_weights(name):
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(2, 4), getattr(nn, name)(*WITH_WEIGHTS[name])

        def forward(self, x):
            result = self.head(self.body(x).tanh(), Y)
            return getattr(result, "loss", result)

    torch.manual_seed(0)
    model, x = Model(), torch.randn(N, 2)
    problem = model, lambda loss, _: loss, (x, None)
    FirstOrder(model, lambda m: m(x.double()), lambda loss: loss[None]).check(*problem, [None])
    with (
        pytest.raises(ValueError, match="inside the model"),
        warnings.catch_warnings(action="ignore"),
    ):
        effsharp.effective_sharpness(*problem)


def arithmetic(_, x):
    """The trusted operations that no layer or loss above needs."""
    square, positive = x.view(-1, 2, 2), x.square() + 1
    written = x.clone()
    written[:, 1:] = x[:, :3].cos()
    order = torch.tensor([1, 0, 3, 3])
    parts = [
        *(x.abs(), x.clamp(-0.5, 0.9), x.exp(), positive.log(), positive.rsqrt(), positive.sqrt()),
        *(1 - x / positive, written, x.gather(1, order.expand(len(x), 4)), x[:, order], x[:]),
        *(x.index_add(1, order, positive), x.masked_fill(x > 1, 0), torch.where(x > 0, x, -x * x)),
        functional.adaptive_avg_pool2d(square[:, None].repeat(1, 1, 2, 2).cos(), 2).flatten(1),
        x * functional.nll_loss(square[..., None].sin(), order[:2, None].expand(len(x), 2, 1)),
        torch.baddbmm(square, square, square).flatten(1),
        x.logsumexp(1, keepdim=True) * x.norm(dim=1, keepdim=True).repeat(1, 4),
        x.mv(x.mean(0))[:, None] * x[0].dot(x[1]) * torch.stack(x.unbind(1), 1),
        torch.cat(x.split(2, 1)[::-1], 1) * torch.cat(x.split([1, 3], 1)[::-1], 1),
        x.as_strided((len(x), 4), (4, 1)) * x.double().to(x.dtype),
    ]
    return sum(part.sin() for part in parts) / 4


def test_arithmetic_and_that_every_trusted_operation_has_been_tried(monkeypatch):
    monkeypatch.setattr("effsharp.curvature.products.inspection.TRUSTED", frozenset())
    monkeypatch.setitem(LAYERS, "Identity", ((), (4,), arithmetic))
    model, x = around("Identity")
    oracle = FirstOrder(model, lambda m: m(x.double()), cross_entropies(Y % 2))
    oracle.check(model, nn.CrossEntropyLoss(), (x, Y % 2), [None], derivatives="autograd")
    tried = Suspects()
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        for model, x in map(around, LAYERS):
            tried.add_graph(model(x))
    with warnings.catch_warnings(action="ignore"):
        for name, loss in LOSSES.items():
            tried.add_graph(loss(getattr(nn, name)(), REAL.clone().requires_grad_()))
    assert TRUSTED - tried.operations == {"CudnnBatchNorm", "NativeDropout"}
