import pytest
from support.digits import network, watched
from torch import optim

pytestmark = pytest.mark.filterwarnings("ignore:The run is ruined")


@pytest.mark.parametrize("fault", ["rate", "initial scale", "inputs' scale"])
@pytest.mark.parametrize("index", [0, 2, 4])
@pytest.mark.parametrize(("kind", "lr"), [(optim.AdamW, 1e-3), (optim.SGD, 1e-2)])
def test_a_planted_fault_is_named(fault, index, kind, lr):
    layer = (model := network())[index]
    if fault == "initial scale":
        layer.weight.data *= 50
    if fault == "inputs' scale":
        layer.register_forward_pre_hook(lambda _, inputs: (50 * inputs[0],))

    def grouped(*_):
        factors = [50 if fault == "rate" and each is layer else 1 for each in model[::2]]
        pairs = zip(model[::2], factors, strict=True)
        return kind([{"params": each.parameters(), "lr": lr * factor} for each, factor in pairs])

    suspects = watched(grouped, lr, model).to_frame().suspect
    assert suspects[0] == suspects.mode()[0] == str(index)


def test_a_frozen_layer_is_not_named():
    (model := network())[0].requires_grad_(False).weight.mul_(50)
    assert "0" not in watched(optim.AdamW, 1e-3, model).to_frame().suspect.tolist()
