import json

import pytest
from support.specs import linear_spec

from effsharp.experiments.data import mnist
from effsharp.experiments.optimizers import gd
from effsharp.experiments.specs.components import Data, Model, Optimizer, Probe
from effsharp.experiments.specs.data_files import DataFiles
from effsharp.experiments.specs.registry import available, resolve
from effsharp.experiments.specs.spec import RunSpec


def digest(**changes):
    return RunSpec.from_dict(linear_spec(**changes)).digest


def test_a_spec_survives_json():
    spec = RunSpec.from_dict(linear_spec(probes={"top": {"name": "sharpness", "at": [0, 2]}}))
    assert RunSpec.from_dict(json.loads(json.dumps(spec.to_dict()))) == spec


def test_the_name_of_a_run_is_permanent():
    # Stored results are found by this name. If the test fails, every one of them is orphaned.
    assert RunSpec.from_dict(linear_spec()).name == "linear_teacher/gd_lr0.1_31ff12a6e8_seed0"


OTHER_VALUES = {
    "data": linear_spec(samples=17)["data"],
    "model": linear_spec()["model"] | {"bias": True},
    "loss": "half_squares",
    "optimizer": {"name": "gd", "lr": 0.1 + 1e-12},
    "steps": 7,
    "seed": 1,
    "precision": "float32",
    "batch_size": 4,
    "sampling": "independent",
    "device": "cuda",
    "tf32": True,
    "threads": 2,
    "probes": {"sharpness": {}},
}
# Files enter by their checksums, and `use` only answers whether to run at all.
UNHASHED = {"depends_on", "use"}


@pytest.mark.parametrize("field", sorted(RunSpec.model_fields.keys() - {"ignore_index"}))
def test_every_setting_of_a_run_enters_the_hash(field):
    assert digest(**{field: OTHER_VALUES[field]}) != digest()


def test_the_ignored_index_enters_the_hash():
    labelled = {"data": {"name": "digits", "samples": 10}, "loss": "cross_entropy"}
    assert digest(**labelled, ignore_index=0) != digest(**labelled)


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize(
    ("kind", "name"), [(k, n) for k in (Data, Model, Optimizer, Probe) for n in available(k)]
)
def test_every_setting_of_a_part_enters_the_hash(kind, name):
    schema, _ = resolve(kind, name, name)
    required = {key: "one" for key, field in schema.model_fields.items() if field.is_required()}
    before = schema.model_construct(**required).identity()
    assert before["name"] == name
    for key in schema.model_fields.keys() - UNHASHED:
        assert schema.model_construct(**required | {key: "other"}).identity() != before, key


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
