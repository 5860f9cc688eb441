"""K-FAC's preconditioner, from ASDL's factors, damping and solves.

ASDL's layer operations are fed from our own record of the forward pass. Its hooks would leave
attributes on the model, misread a layer's output after an in-place operation, and divide by the
scale of a normalisation layer, which may be zero.
"""

import importlib
import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from effsharp.curvature.backward import pull_back
from effsharp.curvature.devices import like, widened
from effsharp.curvature.errors import NonFiniteError, warn
from effsharp.curvature.memory import require_memory
from effsharp.curvature.products.layers import LayerCall
from effsharp.curvature.solvers.preconditioner import symmetric_root
from effsharp.curvature.vectors import Layout
from effsharp.errors import needing

# For a layer's weight: "A" and "B", or a 2×2 block per channel as "unit"; or their inverses.
# Among the inverses, "bias" stands in for "B" on the layer's bias.
Factors = Mapping[str, Tensor]
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d, nn.LayerNorm)
_LEAST_DAMPING = 1e-7  # ASDL's floor on each factor's share


@cache
def _asdl() -> Any:
    with needing("K-FAC", "pip install asdfghjkl==0.1a5"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # its import uses deprecated parts of torch
        return importlib.import_module("asdl")


def kronecker_layers(model: nn.Module) -> list[nn.Module]:
    """The layers that K-FAC preconditions. Warns about weights that are left with P = I."""
    owners = Counter(id(p) for m in model.modules() for p in m.parameters(recurse=False))
    layers = [
        module
        for module in model.modules()
        if _is_supported(module)
        and all(p.requires_grad and owners[id(p)] == 1 for p in module.parameters())
    ]
    if not layers:
        raise ValueError("K-FAC needs a trainable Linear, Conv2d, BatchNorm or LayerNorm layer")
    covered = {id(p) for layer in layers for p in layer.parameters()}
    if rest := [n for n, p in model.named_parameters() if p.requires_grad and id(p) not in covered]:
        warn(f"K-FAC has no factors for {', '.join(rest)}: P is the identity there")
    return layers


class FactorSums:
    """Running sums of A = aaᵀ over layer inputs and B = δδᵀ over gradients at layer outputs.

    They are kept in at least the precision `dtype`.
    """

    def __init__(self, layers: Sequence[nn.Module], dtype: torch.dtype = torch.float32) -> None:
        self._dtype = dtype
        self._sums: dict[Any, dict[str, Tensor]] = {layer: {} for layer in layers}
        weights = [layer.get_parameter("weight") for layer in layers]
        entries = sum(len(w) ** 2 + w[0].numel() ** 2 for w in weights if w.ndim > 1)
        require_memory(
            3 * entries * max(dtype.itemsize, weights[0].itemsize),
            weights[0].device,
            "K-FAC's factors",
            "Freeze the widest layers, or use a diagonal preconditioner.",
        )

    @torch.no_grad()
    def add_inputs(self, calls: Sequence[LayerCall], scale: float) -> None:
        for call in calls:
            if call.layer in self._sums and not isinstance(call.layer, _NORMS):
                operation = _asdl().operations.get_op_class(call.layer)
                inputs = _widened(call.input, self._dtype)
                if isinstance(call.layer, nn.Conv2d) and inputs.ndim == 4:
                    inputs = _patches(call.layer, inputs)
                else:
                    inputs = operation.preprocess_in_data(call.layer, inputs, None)
                self._add(call.layer, "A", operation.cov_kron_A(call.layer, inputs), scale)

    def divide_inputs(self, count: float) -> None:
        for factors in self._sums.values():
            if "A" in factors:
                factors["A"].div_(count)

    def add_gradients(
        self,
        calls: Sequence[LayerCall],
        outputs: Sequence[Tensor],
        cotangents: Sequence[Tensor],
        scale: float,
    ) -> None:
        calls = [call for call in calls if call.layer in self._sums]
        slopes = pull_back(outputs, [call.output for call in calls], cotangents)
        for call, slope in zip(calls, slopes, strict=True):
            slope = _widened(torch.zeros_like(call.output) if slope is None else slope, self._dtype)
            if isinstance(call.layer, _NORMS):
                self._add(call.layer, "unit", _unit_blocks(call, slope), scale)
            else:
                operation = _asdl().operations.get_op_class(call.layer)
                slope = operation.preprocess_out_grads(call.layer, slope)
                self._add(call.layer, "B", operation.cov_kron_B(call.layer, slope), scale)

    def inverses(self, damping: float, bounded: bool = False) -> dict[Tensor, Factors]:
        """The damped inverses of each layer that was called, by its weight.

        With `bounded`, every eigenvalue of P that would lie below γ is raised to γ.
        """
        sums = {layer: factors for layer, factors in self._sums.items() if factors}
        finite = [matrix.isfinite().all() for f in sums.values() for matrix in f.values()]
        if finite and not torch.stack(finite).all():
            raise NonFiniteError("K-FAC's factors are not finite: training has diverged")
        try:
            found: dict[Tensor, Factors] = {}
            for layer, factors in sums.items():
                found[layer.weight] = inverse = _invert(factors, damping)
                if bounded and "unit" not in factors:
                    inverse |= _bounded(factors, inverse, damping, layer.bias is not None)
            return found
        except torch.linalg.LinAlgError as error:
            raise NonFiniteError(
                f"a damping of {damping:.3g} is lost to rounding beside K-FAC's factors: "
                "training has diverged, or needs more damping"
            ) from error

    def _add(self, layer: nn.Module, name: str, term: Tensor, scale: float) -> None:
        sums = self._sums[layer]
        sums[name] = term.mul_(scale).add_(sums[name]) if name in sums else term.mul_(scale)


class KroneckerPreconditioner:
    """P⁻¹V = (B + √γ/π)⁻¹ V (A + π√γ)⁻¹ for a weight, and (B + √γ/π)⁻¹ v for its bias.

    π² is the ratio of A's mean eigenvalue to B's. A normalisation layer has a damped 2×2 block
    for the scale and shift of each channel.
    """

    def __init__(
        self, layers: Sequence[Any], inverses: Mapping[Tensor, Factors], layout: Layout
    ) -> None:
        self._layout = layout
        self._layers = [(m, dict(inverses[m.weight])) for m in layers if m.weight in inverses]

    def solve(self, vector: Tensor) -> Tensor:
        return self._apply(self._layers, vector)

    def draw_pair(self, noise: Tensor, _: torch.Generator) -> tuple[Tensor, Tensor]:
        return (draw := self._apply(self._roots, noise)), draw

    @cached_property
    def _roots(self) -> list[tuple[Any, dict[str, Tensor]]]:
        return [(m, {k: symmetric_root(v) for k, v in own.items()}) for m, own in self._layers]

    def _apply(self, layers: Sequence[tuple[Any, Factors]], vector: Tensor) -> Tensor:
        result = self._layout.cast(vector, copy=True)
        views = dict(zip(self._layout.parameters, self._layout.split(result), strict=True))
        for layer, inverse in layers:
            weight, bias = views[layer.weight], views.get(layer.bias)
            inverse = {name: like(matrix, result) for name, matrix in inverse.items()}
            if "unit" in inverse:
                assert bias is not None
                unit = _asdl().symmatrix.UnitWise(inv=inverse["unit"])
                unit.mvp(weight.view(-1), bias.view(-1), use_inv=True, inplace=True)
            else:
                kron = _asdl().symmatrix.Kron(None, None, inverse["A"], inverse["B"])
                kron.mvp(weight, use_inv=True, inplace=True)
                if bias is not None:
                    bias.copy_(inverse.get("bias", inverse["B"]).mv(bias))
        return result


def _is_supported(module: Any) -> bool:
    names = {name for name, _ in module.named_parameters()}
    if type(module) in _NORMS:
        return names == {"weight", "bias"}
    if names - {"bias"} != {"weight"}:
        return False
    if type(module) is nn.Conv2d:
        plain = module.groups == 1 and module.dilation == (1, 1)
        return plain and module.padding != "same" and module.padding_mode == "zeros"
    return type(module) is nn.Linear


def _patches(layer: Any, images: Tensor) -> Tensor:
    """ASDL's (examples, features, positions), stored features first to spare it a second copy."""
    above, beside = (0, 0) if layer.padding == "valid" else layer.padding
    windows = functional.pad(images, (beside, beside, above, above))
    for axis, size, stride in zip((2, 3), layer.kernel_size, layer.stride, strict=True):
        windows = windows.unfold(axis, size, stride)
    by_feature = windows.permute(1, 4, 5, 0, 2, 3).contiguous()
    return by_feature.view(layer.weight[0].numel(), len(images), -1).transpose(0, 1)


def _widened(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return widened(tensor.detach(), dtype)


@torch.no_grad()
def _unit_blocks(call: LayerCall, slope: Tensor) -> Tensor:
    layer: Any = call.layer
    inputs = _widened(call.input, slope.dtype)
    if isinstance(layer, nn.LayerNorm):
        shape, size = layer.normalized_shape, layer.weight.numel()
        normalised = functional.layer_norm(inputs, shape, eps=layer.eps).reshape(-1, size, 1, 1)
    else:
        own = layer.training or layer.running_mean is None
        statistics = layer.running_mean, layer.running_var
        mean, var = (None if own else like(values, inputs) for values in statistics)
        normalised = functional.batch_norm(inputs, mean, var, training=own, eps=layer.eps)
        normalised = normalised.reshape(*inputs.shape[:2], -1, 1)
    # In this shape every normalisation is ASDL's two-dimensional one.
    operation = _asdl().operations.BatchNorm2d(layer, [])
    return operation.cov_unit_wise(layer, normalised, slope.reshape(normalised.shape))


def _invert(factors: Factors, damping: float) -> dict[str, Tensor]:
    if "unit" in factors:
        unit = _asdl().symmatrix.UnitWise(factors["unit"])
        unit.update_inv(damping)
        found = {"unit": unit.inv}
    else:
        # ASDL adds its damping in place and takes it off again, which erases a tiny diagonal.
        kron = _asdl().symmatrix.Kron(factors["A"].clone(), factors["B"].clone())
        kron.update_inv(damping)
        found = {"A": kron.A_inv, "B": kron.B_inv}
    for name, factor in factors.items():
        if found[name] is None:  # ASDL does not invert a factor that is zero
            identity = torch.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
            found[name] = identity.expand_as(factor) / damping
    return found


def _bounded(factors: Factors, inverses: Factors, damping: float, has_bias: bool) -> Factors:
    """What must replace ASDL's inverses for P ⪰ γI. Nothing, where that holds already.

    A weight's two dampings multiply to γ, but its bias gets only B's, √γ/π, which vanishes with
    B. And once a factor is zero, ASDL damps both by γ, which multiplies to γ².
    """
    mean_a, mean_b = (factors[name].trace() / len(factors[name]) for name in "AB")
    balance = (mean_a / mean_b).sqrt().item()
    if 0 < balance < math.inf:
        share = max(math.sqrt(damping) / balance, _LEAST_DAMPING)
        raised = _raised_inverse(factors["B"], share, damping) if has_bias else None
        return {} if raised is None else {"bias": raised}
    other = "B" if balance == 0 else "A"
    raised = _raised_inverse(factors[other], damping, 1.0)
    return {} if raised is None else {other: raised, "bias": inverses["B"]}


def _raised_inverse(factor: Tensor, shift: float, floor: float) -> Tensor | None:
    """(factor + shift · I)⁻¹ with its eigenvalues cut to 1/floor, or None if none is above."""
    if shift >= floor:
        return None
    values, vectors = torch.linalg.eigh(widened(factor))
    if values[0] + shift >= floor:
        return None
    return like((vectors / (values + shift).clamp(min=floor)) @ vectors.T, factor)
