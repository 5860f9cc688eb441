import json
import math

import pytest
from support.specs import linear_spec, run

from effsharp.cli import main
from effsharp.errors import InputError
from effsharp.experiments.result_file import as_columns, read_result, write_result
from effsharp.files import atomic_writer


def test_a_result_reads_back_whole(tmp_path):
    result = run(probes={"sharpness": {"every": 2}})
    write_result(result, tmp_path / "run.json")
    assert read_result(tmp_path / "run.json") == result
    assert result.params == 20
    assert result.provenance.keys() >= {"versions", "device", "data_checksum", "commit", "time"}


def test_cells_that_json_lacks_become_null():
    rows = [{"a": math.inf, "b": 1}, {"a": math.nan, "c": True}]
    assert as_columns(rows) == {"a": [None, None], "b": [1, None], "c": [None, True]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format_version": 1, "sp', "is corrupt"),
        ('{"format_version": 1}', "is corrupt .in spec, status"),
        ("[]", "is not a result file"),
        ('{"format_version": 99}', "has format 99.*Upgrade"),
    ],
)
def test_an_unusable_file_is_named(tmp_path, content, message):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(InputError, match=f"run.json {message}"):
        read_result(tmp_path / "run.json")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "run.json"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), atomic_writer(path) as stream:
        stream.write(b"half of the ne")
        raise OSError("disk full")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("run.json", "old")]


def test_the_command_line_runs_a_job_without_snakemake(tmp_path, capsys):
    spec = linear_spec()
    problem = {key: spec[key] for key in ("data", "model", "loss", "precision")}
    study = {"problems": "toy", "methods": {"gd": {"lr": 0.1}}, "steps": 6, "seeds": [0, 1]}
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"problems": {"toy": problem}, "experiments": {"study": study}}))
    main(["specs", "study", str(tmp_path / "specs"), "--config", str(config)])
    first, _ = (line.split("\t")[0] for line in capsys.readouterr().out.splitlines())
    main(["run", first, str(tmp_path / "out.json")])
    losses = read_result(tmp_path / "out.json").records["training"]["loss"]
    assert losses == run().records["training"]["loss"]
    with pytest.raises(SystemExit, match="unknown experiment 'stud'"):
        main(["specs", "stud", str(tmp_path), "--config", str(config)])
