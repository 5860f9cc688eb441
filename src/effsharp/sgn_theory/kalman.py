"""Appendix A: one step of SGN, taken one example at a time."""

import torch
from torch import Tensor


def kalman_step(
    inverse: Tensor, jacobian: Tensor, slopes: Tensor, lr: float, alpha: float
) -> tuple[Tensor, Tensor]:
    """u_k − w_k and H_k⁻¹, from `inverse` = H_{k−1}⁻¹, in O(Bp²).

    For each row g of J, with Z⁻¹ the inverse so far: K = Z⁻¹g/(1 + αgᵀZ⁻¹g), Z⁻¹ loses αK(Z⁻¹g)ᵀ,
    and θ loses K[αgᵀ(θ − w_k) + ηℓ′]. The printed bracket has −ηℓ′, which steps uphill.
    """
    move = torch.zeros_like(jacobian[0])
    for row, slope in zip(jacobian, slopes, strict=True):
        solved = inverse @ row
        gain = solved / (1 + alpha * row @ solved)
        inverse = inverse - alpha * torch.outer(gain, solved)
        move = move - gain * (alpha * row @ move + lr * slope)
    return move, inverse
