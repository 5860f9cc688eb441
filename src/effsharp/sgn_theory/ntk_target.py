"""A function of the NTK class of Corollary 1, and the network that eq. 25 builds to fit it."""

import copy
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from effsharp.sgn_theory.network import Network

_QUADRATURE_NODES = 48


@dataclass(frozen=True)
class NTKTarget:
    """f*(x) = E[v_c σ(Wᵀx) + c σ′(Wᵀx) v_Wᵀx] over (c, W) ~ N(0, I), for inputs of length ≥ 2.

    The transport is v_c = `readout` · sin(`frequency` · W₁) and v_W = `hidden` · sign(c) · e₂.
    """

    readout: float
    hidden: float
    frequency: float
    activation: str = "tanh"

    @property
    def radius(self) -> float:
        """ρ = ‖(v̄_c, v̄_W)‖, the radius of Corollary 1's ball."""
        return math.hypot(self.readout, self.hidden)

    def __call__(self, x: Tensor) -> Tensor:
        """By Gauss–Hermite quadrature over W₁ and the part of Wᵀx that is independent of it."""
        x = x.double()
        nodes, weights = map(
            torch.from_numpy, np.polynomial.hermite_e.hermegauss(_QUADRATURE_NODES)
        )
        weights = weights / weights.sum()
        along, across = x[:, 0, None, None], x[:, 1:].norm(dim=1)[:, None, None]
        activation = getattr(torch, self.activation)
        inner = along * nodes[:, None] + across * nodes
        values, slopes = activation(inner), torch.func.grad(lambda z: activation(z).sum())(inner)
        first = values @ weights @ (weights * torch.sin(self.frequency * nodes))
        second = math.sqrt(2 / math.pi) * x[:, 1] * (slopes @ weights @ weights)
        return self.readout * first + self.hidden * second

    def comparator(self, network: Network) -> Network:
        """A copy of a network at its start, with each unit moved by v(c, W)/√m."""
        if len(network.hidden) != 1:
            raise ValueError(f"Corollary 1 is for one hidden layer, got {len(network.hidden)}")
        moved, root = copy.deepcopy(network), math.sqrt(network.width)
        hidden, (readout,) = (p.detach() for p in moved.parameters())
        hidden[:, 1] += self.hidden * readout.sign() / root
        readout += self.readout * torch.sin(self.frequency * hidden[:, 0]) / root
        return moved
