import json

import pytest
from specs import linear_spec

from effsharp.experiments.data import mnist
from effsharp.experiments.optimizers import gd
from effsharp.experiments.spec import RunSpec
from effsharp.experiments.storage import DataFiles


def digest(**changes):
    return RunSpec.from_dict(linear_spec(**changes)).digest


def test_a_spec_survives_json():
    spec = RunSpec.from_dict(linear_spec(probes={"top": {"name": "sharpness", "at": [0, 2]}}))
    assert RunSpec.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec


def test_the_name_of_a_run_is_permanent():
    # Stored results are found by this name. If the test fails, every one of them is orphaned.
    assert RunSpec.from_dict(linear_spec()).name == "linear_teacher/gd_lr0.1_31ff12a6e8_seed0"


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"steps": 7},
        {"samples": 17},
        {"precision": "float32"},
        {"optimizer": {"name": "gd", "lr": 0.1 + 1e-12}},
        {"optimizer": {"name": "adam", "lr": 0.1}},
        {"probes": {"sharpness": {}}},
    ],
)
def test_every_setting_enters_the_hash(change):
    assert digest(**change) != digest()


def test_a_default_that_is_spelt_out_does_not():
    assert digest(optimizer={"name": "gd", "lr": 0.1, "schedule": "constant"}) == digest()


def test_a_revision_enters_the_hash(monkeypatch):
    before = digest()
    monkeypatch.setattr(gd.Settings, "revision", 2)
    assert digest() != before


def test_the_data_enters_the_hash_by_checksum_and_not_by_location(monkeypatch):
    on_mnist = {"data": {"name": "mnist", "samples": 10}, "loss": "cross_entropy"}
    before = digest(**on_mnist)
    monkeypatch.setenv("EFFSHARP_DATA", "elsewhere")
    assert digest(**on_mnist) == before
    monkeypatch.setattr(mnist, "FILES", DataFiles("MNIST", "raw", {"images.gz": "0"}))
    assert digest(**on_mnist) != before
