from torch import nn


def make_net(inputs: int, outputs: int, width: int = 16) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, width),
        nn.Tanh(),
        nn.Linear(width, outputs),
    )
