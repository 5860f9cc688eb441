"""What the layers give on the probe, and how much of that depends on the input.

The features are what the last layer takes in. A model that calls no such layer, as one that only
reads its weights, is itself taken for one, and its output for the features.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from effsharp.curvature.devices import CPU, Number
from effsharp.curvature.products.trees import is_plain
from effsharp.curvature.ranks import Ranks
from effsharp.monitoring.signs.probe import Hooks, Sums

_MAX_FEATURES = 2**13
# A mean of fewer outputs than this knows too much of each.
_LEAST_ROWS = 4
_LARGE_OUTPUT, _SATURATED = 5, 0.01


class Sample(Protocol):
    """Fixed examples and their loss, as `Probe` has them."""

    ranks: Ranks

    @property
    def network(self) -> nn.Module: ...

    def measure(
        self,
        hooks: Callable[[], Hooks] = ...,
        is_first: bool = ...,
        swaps: bool = ...,
        sums: Sums = ...,
    ) -> tuple[float, list[float]]: ...


class Activity:
    """At the weights that the model has when this is made.

    Attributes:
        sizes: The root mean square of each layer's output, in the order of their calls.
    """

    def __init__(self, probe: Sample) -> None:
        self._probe, self._head = probe, ""
        self._layers = {n: m for n, m in probe.network.named_modules() if _is_layer(m)}
        self._is_whole = False
        self.loss = probe.measure(self._noting, is_first=True)[0]
        if not any(probe.ranks.gather(bool(self._features))) and _takes_hooks(probe.network):
            self._layers, self._is_whole = {"": probe.network}, True
            probe.measure(self._noting)
        self._head = max(probe.ranks.gather(self._head))  # a rank may have no examples
        totals: dict[tuple[str, int], Any] = defaultdict(float)
        for own in probe.ranks.gather(_together(self._sums, CPU)):
            for key, sums in own.items():
                totals[key] += sums
        self._means = {key: sums[2:] / sums[0] for key, sums in totals.items()}
        self.sizes = {name: math.sqrt(s[1] / (s[0] * n)) for (name, n), s in totals.items()}
        self._rows = sum(float(s[0]) for (name, _), s in totals.items() if name == self._head)

    def blind_loss(self, factor: float = 1.0) -> float:
        """With each layer's output replaced by `factor` times its mean, so that no input counts."""

        def constant(name: str, rows: Tensor) -> Tensor:
            if any(
                mean.device != rows.device for mean in itertools.islice(self._means.values(), 1)
            ):
                self._means = _together(self._means, rows.device)
            mean = self._means.get((name, rows.shape[1]))
            # The product keeps it in the graph, for a loss that differentiates the output.
            return rows if mean is None else (rows * 0).add_(mean.to(rows), alpha=factor)

        hooks = {m: _on_rows(partial(constant, name)) for name, m in self._layers.items()}
        return self._probe.measure(hooks.copy)[0] if self._rows >= _LEAST_ROWS else math.nan

    def response(self) -> float:
        """The features' change when the examples swap places.

        It is 0 if the output is saturated: so large that doubling its mean changes no loss.
        """
        is_large = self.sizes.get(self._head, 0) > _LARGE_OUTPUT
        if is_large and math.isclose(self.blind_loss(2.0), self.loss, rel_tol=_SATURATED):
            return 0.0
        if len(self.sizes) == 1 and not self._is_whole:  # whose features are the data
            return math.nan
        loss, change = self._loss_and_change(swaps=True)
        return math.nan if math.isnan(loss) else change

    def loss_and_change(self) -> tuple[float, float]:
        """At the model's present weights: the loss, and ‖f′ − f‖/‖f‖ for the features f."""
        # A new model's output is small, so a sound step may change it many times over.
        return (
            (self._probe.measure()[0], 0.0)
            if self._is_whole
            else self._loss_and_change(swaps=False)
        )

    def _loss_and_change(self, swaps: bool) -> tuple[float, float]:
        features: list[Tensor] = []

        def note(_: nn.Module, inputs: Any, output: Any) -> None:
            features.extend(self._features_of(inputs, output))

        def sums() -> list[Number]:
            pairs = zip(self._features, features, strict=False)
            alike = [(f, new) for f, new in pairs if len(f) == len(new)]
            change = sum((new - f).square().sum() for f, new in alike)
            return [change, sum(f.square().sum() for f, _ in alike)]

        hooks: Hooks = {self._layers[self._head]: note} if self._features else {}
        loss, own = self._probe.measure(hooks.copy, swaps=swaps, sums=sums)
        change, size = map(self._probe.ranks.sum, own or (0.0, 0.0))
        return loss, math.sqrt(change / (size or 1))

    def _noting(self) -> Hooks:
        self._sums: dict[tuple[str, int], Tensor] = {}
        """By layer and width: the number of rows, the sum of squares, and each channel's sum."""
        self._features: list[Tensor] = []
        taken: dict[str, list[Tensor]] = defaultdict(list)
        is_head_trained = False

        def note(name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
            nonlocal is_head_trained
            if (tensor := _channels_last(layer, output)) is None:
                return
            rows, key = tensor.detach().flatten(0, -2).float(), (name, tensor.shape[-1])
            sums = [rows.new_full((1,), len(rows)), rows.norm().square()[None], rows.sum(0)]
            self._sums[key] = torch.cat(sums) + self._sums.get(key, 0)
            if features := self._features_of(inputs, output):
                taken[name] += features
                # Not that of a frozen reference model, which no step changes.
                is_trained = self._is_whole or inputs[0].requires_grad
                if is_trained or not is_head_trained:
                    self._head, self._features = name, taken[name]
                    is_head_trained = is_trained

        return {layer: partial(note, name) for name, layer in self._layers.items()}

    def _features_of(self, inputs: Any, output: Any) -> list[Tensor]:
        given = [output] if self._is_whole else inputs[:1]
        return [_sample(t) for t in given if isinstance(t, Tensor) and t.is_floating_point()]


def _together(vectors: dict[Any, Tensor], device: torch.device) -> dict[Any, Tensor]:
    """On `device`, by one copy."""
    if not vectors:
        return {}
    parts = torch.cat(list(vectors.values())).to(device).split(list(map(len, vectors.values())))
    return dict(zip(vectors, parts, strict=True))


def _takes_hooks(module: nn.Module) -> bool:
    return not isinstance(module, torch.jit.ScriptModule)


def _is_layer(module: nn.Module) -> bool:
    is_leaf = {name for name, _ in module.named_children()} <= {"parametrizations", "out_proj"}
    return is_leaf and _takes_hooks(module) and next(module.parameters(), None) is not None


def _has_channels_first(layer: nn.Module) -> bool:
    """Convolutions, and norms that can keep statistics, are known by a setting."""
    has_setting = hasattr(layer, "output_padding") or hasattr(layer, "track_running_stats")
    return has_setting or isinstance(layer, nn.GroupNorm | nn.PReLU)


def _channels_last(layer: nn.Module, output: Any) -> Tensor | None:
    """Recurrent and attention layers give their output first."""
    tensor = output[0] if type(output) is tuple else output
    if not (is_plain(tensor) and tensor.ndim and tensor.numel() and tensor.is_floating_point()):
        return None
    if tensor.ndim == 1:
        return tensor[:, None]
    return tensor.movedim(1, -1) if _has_channels_first(layer) else tensor


def _on_rows(change: Callable[[Tensor], Tensor]) -> Callable[[nn.Module, Any, Any], Any]:
    """A hook that changes a layer's output, as a matrix with a column for each channel."""

    def hook(layer: nn.Module, _: Any, output: Any) -> Any:
        if (tensor := _channels_last(layer, output)) is None:
            return None
        new = torch.empty_like(tensor).copy_(change(tensor.flatten(0, -2)).reshape(tensor.shape))
        new = new.movedim(-1, 1) if _has_channels_first(layer) else new
        is_tuple = type(output) is tuple
        new = new.view_as(output[0] if is_tuple else output)
        return (new, *output[1:]) if is_tuple else new

    return hook


def _sample(tensor: Tensor) -> Tensor:
    flat = tensor.detach().to_dense().flatten()
    return flat[:: len(flat) // _MAX_FEATURES | 1].to(torch.float32, copy=True)
