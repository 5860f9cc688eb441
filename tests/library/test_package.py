import re
import runpy
import subprocess
import sys
from pathlib import Path

import matplotlib
import pytest

import effsharp

ROOT = Path(__file__).parents[2]


def test_importing_the_package_does_not_load_torch():
    code = "import sys, effsharp; effsharp.optim; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


@pytest.mark.parametrize("package", [effsharp, effsharp.optim])
def test_every_public_name_resolves_and_is_documented(package):
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    for name in package.__all__:
        assert getattr(package, name).__doc__
        assert name in dir(package)
        assert re.search(rf"\b{name}\b", reference), name
    with pytest.raises(AttributeError, match="no attribute 'missing'"):
        _ = package.missing


@pytest.mark.parametrize(
    ("script", "printed"), [("edge_of_stability", "max_stable_lr"), ("spectrum", "kfac")]
)
def test_examples_run(script, printed, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / f"{script}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
    assert (tmp_path / f"{script}.png").exists()
