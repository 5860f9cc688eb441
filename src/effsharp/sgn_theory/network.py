"""The paper's network."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from effsharp.curvature.errors import require_choice, require_count
from effsharp.sgn_theory.constants import ACTIVATIONS, Start


class Network(nn.Module):
    """φ(x) = cᵀxᴴ, with x⁰ = x and xʰ = σ(Wʰxʰ⁻¹)/√m. It has no biases, and weights start N(0, 1).

    The symmetric start (eq. 6) repeats half of the last hidden layer with c negated, so φ = 0.
    """

    def __init__(
        self,
        inputs: int,
        width: int,
        depth: int = 1,
        activation: str = "tanh",
        symmetric: bool = True,
    ) -> None:
        require_count(inputs=inputs, width=width, depth=depth)
        require_choice("activation", activation, ACTIVATIONS)
        if symmetric and width % 2:
            raise ValueError(f"the symmetric start needs an even width, got {width}")
        super().__init__()
        self.width = width
        self.activation: Callable[[Tensor], Tensor] = getattr(torch, activation)
        self.activation_bounds = ACTIVATIONS[activation]
        self.hidden = nn.ModuleList(
            nn.Linear(fan_in, width, bias=False) for fan_in in [inputs] + [width] * (depth - 1)
        )
        self.readout = nn.Linear(width, 1, bias=False)
        *_, last, readout = (nn.init.normal_(p).detach() for p in self.parameters())
        if symmetric:
            half = width // 2
            last[half:], readout[:, half:] = last[:half], -readout[:, :half]

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.hidden:
            x = self.activation(layer(x)) / math.sqrt(self.width)
        return self.readout(x)

    def start(self) -> Start:
        """The present weights as the centre w₀ of a ball."""
        *hidden, readout = (p.detach().double() for p in self.parameters())
        half, norm = self.width // 2, readout.norm().item()
        mirrored = torch.equal(hidden[-1][:half], hidden[-1][half:])
        cancels = mirrored and torch.equal(readout[:, :half], -readout[:, half:])
        return Start(
            self.activation_bounds,
            self.width,
            layer_norms=tuple(torch.linalg.matrix_norm(w, 2).item() for w in hidden),
            readout_norm=norm,
            readout_max=readout.abs().max().item(),
            output=0.0 if cancels else self.activation_bounds.value * norm,
        )
