"""A one-block transformer that predicts the next character of Python's reference manual."""

from pydoc_data.topics import topics

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

LENGTH, HELD_OUT = 32, 256
Examples = tuple[Tensor, Tensor]


def lines(samples: int) -> tuple[Examples, Examples]:
    """The starts of distinct lines, as ASCII codes. A short one is padded with 0."""
    text = "\n".join(topics.values()).encode("ascii", "ignore")
    starts = sorted({line.strip()[: LENGTH + 1] for line in text.splitlines()})
    rows = [torch.tensor(list(start)) for start in starts if len(start) > 8]
    tokens = pad_sequence(rows, batch_first=True)[torch.randperm(len(rows))]
    test, train = tokens[:HELD_OUT], tokens[HELD_OUT:][:samples]
    return (train[:, :-1], train[:, 1:]), (test[:, :-1], test[:, 1:])


class Transformer(nn.Module):
    """`inputs` is the length of a line, and `outputs` the size of the vocabulary."""

    def __init__(self, inputs: int, outputs: int, width: int = 32) -> None:
        super().__init__()
        self.tokens, self.places = nn.Embedding(outputs, width), nn.Embedding(inputs, width)
        self.block = nn.TransformerEncoderLayer(
            width, 2, 4 * width, dropout=0.0, activation="gelu", batch_first=True, norm_first=True
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, outputs))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.tokens(x) + self.places.weight
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1], x.device, hidden.dtype)
        return self.head(self.block(hidden, mask, is_causal=True))
