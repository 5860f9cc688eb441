"""How an eigenvector is spread over a model's layers."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from effsharp.curvature.vectors import Layout, inner
from effsharp.plotting.display import Entries, Pictured, aligned

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class LayerShares(Pictured, Entries):
    """A dict from each layer's name to its part of vᵀPv. The parts sum to 1.

    Under a preconditioner that adapts, they do not depend on how a layer's weights are scaled.
    """

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Bars for the twelve largest, in the model's order."""
        from effsharp.plotting.spectra import plot_shares

        return plot_shares(ax, self)

    def __repr__(self) -> str:
        rows = [(name, f"{share:6.1%}") for name, share in self.items()]
        return aligned([("layer", " share"), *rows]) if self else "no shares"

    def _has_picture(self) -> bool:
        return bool(self)


def layer_shares(
    vectors: tuple[Tensor, Tensor], layout: Layout, layers: Sequence[str]
) -> LayerShares:
    """From v and Pv. `layers` has a name for each parameter."""
    parts = list(map(inner, *(vector.split(layout.sizes) for vector in vectors)))
    sums: dict[str, float] = defaultdict(float)
    for layer, part in zip(layers, layout.totals(torch.stack(parts)).tolist(), strict=True):
        sums[layer] += part
    total = sum(map(abs, sums.values()))  # P may couple layers, and parts be negative
    return LayerShares({layer: abs(part) / total for layer, part in sums.items() if total > 0})


def layers_of(model: nn.Module) -> list[str]:
    """That of each trainable parameter."""
    return [layer_of(name) for name, p in model.named_parameters() if p.requires_grad]


def layer_of(parameter: str) -> str:
    owner, is_parametrized, _ = parameter.partition(".parametrizations.")
    return owner if is_parametrized else parameter.rpartition(".")[0] or parameter
