"""Files that a release has written must open in every later one. Never regenerate these."""

from pathlib import Path

import pytest
import torch
from support.problems import classifier, train

import effsharp
from effsharp.experiments.loop.checkpoint import Checkpoint
from effsharp.experiments.loop.execution import execute
from effsharp.experiments.result_file import read_result
from effsharp.experiments.specs.spec import RunSpec

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format1"


def test_a_stored_result_opens_under_its_name():
    (path,) = FORMAT_1.glob("*.json")
    result = read_result(path)
    assert (result.status, result.params) == ("finished", 20)
    assert result.records["sharpness"]["step"] == [3, 6]
    assert RunSpec.from_dict(result.spec).name == f"linear_teacher/{path.stem}"


def test_a_stored_checkpoint_resumes_to_the_stored_result(tmp_path, caplog):
    stored = read_result(next(FORMAT_1.glob("*.json")))
    path = tmp_path / "checkpoint.pt"
    path.write_bytes((FORMAT_1 / "checkpoint.pt").read_bytes())
    with caplog.at_level("INFO"):
        resumed = execute(RunSpec.from_dict(stored.spec), Checkpoint(path, "fixture"))
    assert "resumed at step 3" in caplog.text
    for table, column in (("training", "loss"), ("sharpness", "sharpness")):
        assert resumed.records[table][column] == pytest.approx(stored.records[table][column], 1e-6)


def test_a_stored_result_loads_as_a_data_frame():
    frame = effsharp.load_results(FORMAT_1, "sharpness")
    assert frame[["optimizer", "lr", "step"]].to_numpy().tolist() == [
        ["kfac", 0.1, 3],
        ["kfac", 0.1, 6],
    ]


def test_a_stored_monitor_keeps_its_rows_and_remembers_their_losses():
    stored, problem = torch.load(FORMAT_1 / "monitor.pt", weights_only=True), classifier()
    optimizer = torch.optim.SGD(problem[0].parameters(), 0.01)
    (monitor := effsharp.Monitor(*problem, optimizer, every=2)).load_state_dict(stored)
    problem[0][2].bias.data[0] += 1  # so that it is worse than at the stored start
    train(*problem, optimizer)
    frame = monitor.to_frame()
    assert frame[:2][list(stored["rows"][0])].to_dict("records") == stored["rows"]
    assert monitor.state_dict()["layers"][:4] == stored["layers"]
    assert (frame["step"].tolist(), frame["state"][2]) == ([0, 4, 6], "spiking")
