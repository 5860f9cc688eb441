import pytest
import torch

from effsharp.curvature import memory

GB = 10**9
JOB = "slurm/uid_7/job_42"
LAYOUTS = {
    "version 2, a job's step": (
        f"0::/{JOB}/step_0\n",
        {
            f"{JOB}/step_0/memory.max": "max\n",
            f"{JOB}/memory.max": f"{3 * GB}\n",
            f"{JOB}/memory.stat": f"anon {2 * GB}\nfile {GB}\nshmem 0\n",
            "memory.max": f"{900 * GB}\n",
        },
    ),
    "version 1": (
        f"5:cpu,cpuacct:/other\n4:memory:/{JOB}\n1:name=systemd:/a:b\n0::/\n",
        {
            f"memory/{JOB}/memory.limit_in_bytes": f"{3 * GB}\n",
            f"memory/{JOB}/memory.stat": f"rss 5\ntotal_rss {2 * GB}\ntotal_cache {GB}\n",
            "memory/memory.limit_in_bytes": "9223372036854771712\n",
        },
    ),
    "a container that sees its own group as the root": (
        "4:memory:/docker/abc\n",
        {
            "memory/memory.limit_in_bytes": f"{2 * GB}\n",
            "memory/memory.stat": f"total_rss {GB}\n",
        },
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_tightest_limit_counts_less_what_the_whole_job_uses(layout, tmp_path, monkeypatch):
    membership, files = LAYOUTS[layout]
    for name, text in (files | {"own": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    with pytest.raises(MemoryError, match=r"1\.5 GB, and 1\.0 GB is free"):
        memory.require_memory(3 * GB // 2, torch.device("cpu"), "it", "")


def test_a_system_without_control_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "absent")
    assert memory.available_bytes(torch.device("cpu")) > 0
