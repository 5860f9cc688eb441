"""Augmenting a whole batch of images at once, on its device."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class CropAndFlip:
    """A random crop of the padded image, then a horizontal flip with probability ½."""

    padding: int
    fill: tuple[float, ...]
    """The padding's value in each channel."""

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        offsets = torch.randint(2 * self.padding + 1, (count, 2), generator=generator)
        return torch.cat([offsets, torch.randint(2, (count, 1), generator=generator)], dim=1)

    def apply(self, x: Tensor, draws: Tensor) -> Tensor:
        count, channels, height, width = x.shape
        margin = self.padding
        padded = x.new_empty(count, channels, height + 2 * margin, width + 2 * margin)
        for channel, value in enumerate(self.fill):
            padded[:, channel].fill_(value)
        padded[:, :, margin : margin + height, margin : margin + width] = x
        top, left, flip = draws.T[:, :, None]
        rows = top + torch.arange(height, device=x.device)
        columns = left + torch.arange(width, device=x.device)
        columns = torch.where(flip == 1, columns.flip(1), columns)
        pixels = rows[:, :, None] * padded.shape[3] + columns[:, None, :]
        pixels = pixels.view(count, 1, -1).expand(-1, channels, -1)
        return padded.flatten(2).gather(2, pixels).view_as(x)
