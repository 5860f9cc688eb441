"""What the weight decay of each parameter group adds to the pencil."""

import torch
from torch import Tensor

from effsharp.curvature.preconditioners.of_optimizers import Stepping
from effsharp.curvature.solvers.preconditioner import Diagonal, Preconditioner
from effsharp.curvature.vectors import Layout


class Decay:
    """S_eff is λ_max(P⁻¹(H + `diagonal`)) + `constant`, and ½ · `decoupled` adds to 1/η_max.

    Decay that bypasses P is a constant as far as the groups agree on it. The rest joins H, times P.
    That takes a diagonal P, so under any other the largest decay stands for all.
    `clip` has scaled the gradient, and no decay.
    """

    def __init__(
        self, stepping: Stepping, layout: Layout, metric: Preconditioner | None, clip: float
    ) -> None:
        terms = {
            p: (
                part.rule.coupled_decay / clip,
                part.rule.decay_after_p * stepping.at_threshold(part) / clip,
                part.rule.decoupled_decay * part.rate,
            )
            for part in stepping.parts
            for p in part.group["params"]
            if part.rate
        }
        table = torch.tensor(
            [terms.get(p, (0.0,) * 3) for p in layout.parameters], dtype=torch.float64, device="cpu"
        )
        moving = table[[p in terms for p in layout.parameters]]
        is_diagonal = metric is None or isinstance(metric, Diagonal)
        common = table[0] if not len(moving) else moving.amin(0) if is_diagonal else moving.amax(0)
        common = common * table.new_tensor([metric is None, 1, 1])  # only P = I passes the first on
        self.constant, self.decoupled = (common[0] + common[1]).item(), common[2].item()
        coupled, after_p, decoupled = (table - common).clamp(min=0).T
        bypassing = (after_p + decoupled * stepping.limit / (2 * clip)) * is_diagonal
        self.diagonal: Tensor | None = None
        if coupled.any() or bypassing.any():
            inverse = metric.inverse if isinstance(metric, Diagonal) else layout.zeros().add_(1)
            self.diagonal = torch.where(inverse > 0, inverse.reciprocal(), 0)
            for index, part in enumerate(layout.split(self.diagonal)):
                part.mul_(bypassing[index].item()).add_(coupled[index].item())
