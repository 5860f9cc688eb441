"""K-FAC's input factor of a convolution, from patches that are copied once."""

import pytest
import torch
from torch import nn

from effsharp.curvature.preconditioners.kronecker import _asdl, _patches


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel_size": 3, "padding": 1},
        {"kernel_size": 1, "stride": 2},
        {"kernel_size": (2, 3), "stride": (2, 1), "padding": (0, 2)},
        {"kernel_size": 2, "padding": "valid"},
    ],
)
def test_patches_are_asdls(settings):
    layer, images = nn.Conv2d(3, 2, **settings), torch.randn(4, 3, 6, 5)
    expected = _asdl().operations.get_op_class(layer).preprocess_in_data(layer, images, None)
    assert torch.equal(_patches(layer, images), expected)
