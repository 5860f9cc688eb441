"""A run that is stopped and taken up again ends with the numbers of an unbroken one."""

import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support.mirror import write_made_up_images
from support.specs import KFAC, image_spec

from effsharp.errors import InputError
from effsharp.experiments.loop import execution
from effsharp.experiments.loop.checkpoint import Checkpoint
from effsharp.experiments.loop.execution import execute
from effsharp.experiments.loop.training import prepare, train
from effsharp.experiments.result_file import read_result
from effsharp.experiments.specs.spec import RunSpec

EACH_EPOCH = {"every": 1, "unit": "epoch"}
PROBES = {
    "accuracy": EACH_EPOCH,
    "sharpness": {**EACH_EPOCH, "mode": "eval", "tol": 0.1},
    "effective_sharpness": {**EACH_EPOCH, "samples": 4, "tol": 0.1, "raw": True},
}
SGD = {"name": "gd", "lr": 0.1, "momentum": 0.9, "schedule": "cosine", "warmup": 0.2, "clip": 1}
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.setenv("EFFSHARP_DATA", str(tmp_path))
    write_made_up_images(tmp_path / "cifar10.npz")


def numbers(result):
    return {
        (table, name): cells
        for table, columns in result.records.items()
        for name, cells in columns.items()
        if not name.endswith("_seconds")
    }


def stop_after_one_epoch(spec, checkpoint):
    def save_and_stop(run):
        checkpoint.save(run)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(prepare(spec), save_and_stop)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("optimizer", [KFAC, SGD], ids=["kfac", "sgd"])
def test_a_resumed_run_has_the_same_numbers(tmp_path, caplog, optimizer, device):
    spec = RunSpec.from_dict(image_spec(optimizer=optimizer, probes=PROBES, device=device))
    checkpoint = Checkpoint(tmp_path / "run.pt", "code")
    stop_after_one_epoch(spec, checkpoint)
    assert torch.load(checkpoint.path, weights_only=True)["step"] == 3
    with caplog.at_level("INFO"):
        resumed, unbroken = numbers(execute(spec, checkpoint)), numbers(execute(spec))
    assert "resumed at step 3 of 6" in caplog.text
    assert resumed["effective_sharpness", "step"] == [2, 5]
    if device == "cpu":
        assert resumed == unbroken
    else:  # cuDNN is not deterministic
        assert resumed["training", "loss"] == pytest.approx(unbroken["training", "loss"], rel=0.05)


def test_probes_do_not_change_training_with_batch_norm():
    probed, plain = (execute(RunSpec.from_dict(image_spec(probes=p))) for p in (PROBES, {}))
    assert probed.records["training"]["loss"] == plain.records["training"]["loss"]
    only_accuracy = execute(RunSpec.from_dict(image_spec(probes={"accuracy": EACH_EPOCH})))
    assert probed.records["accuracy"] == only_accuracy.records["accuracy"]


@pytest.mark.parametrize("victim", ["Learner.step", "os.fsync"], ids=["in a step", "in a save"])
@pytest.mark.slow
def test_a_killed_process_carries_on(tmp_path, victim):
    settings = image_spec(steps=9, probes={"accuracy": EACH_EPOCH})
    (tmp_path / "spec.json").write_text(json.dumps(settings))
    program = f"""
import itertools, os, signal, sys
from effsharp.cli import main
from effsharp.experiments.learner import Learner
calls, original = itertools.count(1), {victim}
def deadly(*arguments):
    if next(calls) == {5 if victim == "Learner.step" else 2}:
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*arguments)
{victim} = deadly
main(sys.argv[1:])
"""
    arguments = ["run", "spec.json", "out.json"]
    killed = subprocess.run([sys.executable, "-c", program, *arguments], cwd=tmp_path)
    assert killed.returncode == -signal.SIGKILL
    command = [Path(sys.executable).with_name("effsharp"), *arguments]
    again = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "resumed at step 3 of 9" in again.stderr
    assert "epoch 3 of 3" in again.stderr
    assert numbers(read_result(tmp_path / "out.json")) == numbers(
        execute(RunSpec.from_dict(settings))
    )
    assert not list(tmp_path.glob("*checkpoint*"))


def test_a_checkpoint_of_other_code_is_not_used(tmp_path):
    spec = RunSpec.from_dict(image_spec())
    stop_after_one_epoch(spec, Checkpoint(tmp_path / "run.pt", "old code"))
    Checkpoint(tmp_path / "run.pt", "new code").restore(run := prepare(spec))
    assert run.step == 0


def test_an_unusable_checkpoint_is_named(tmp_path):
    checkpoint, run = (
        Checkpoint(tmp_path / "run.pt", "code"),
        prepare(RunSpec.from_dict(image_spec())),
    )
    checkpoint.save(run)
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"run\.pt is corrupt"):
        checkpoint.restore(run)
    torch.save({"format_version": 99}, checkpoint.path)
    with pytest.raises(InputError, match=r"run\.pt has format 99"):
        checkpoint.restore(run)


def test_checkpoints_follow_the_clock_and_not_the_epochs(tmp_path, monkeypatch):
    saved, now = [], [0]
    monkeypatch.setattr(Checkpoint, "save", lambda self, run: saved.append(run.step // 3))
    monkeypatch.setattr(execution, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(execution, "_report_epoch", lambda run: now.append(now.pop() + 25))
    execute(RunSpec.from_dict(image_spec(steps=24)), Checkpoint(tmp_path / "run.pt", "code"))
    assert saved == [1, 4, 7]
