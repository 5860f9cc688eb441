"""A workflow folder, driven as a user would drive it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import yaml
from support.mirror import checksums, made_up_digits

from effsharp.experiments.data.mnist import FILES
from effsharp.experiments.specs.config import merged

REPOSITORY = Path(__file__).parents[2]
DIGITS = made_up_digits()


class Folder:
    """A folder with a Snakefile."""

    def __init__(self, root, snakemake=None):
        self.root = root
        self.command = snakemake or [Path(sys.executable).with_name("snakemake")]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("EFFSHARP_")}
        self.environment = inherited | {"no_proxy": "127.0.0.1"}

    def configure(self, changes):
        path = self.root / "config.yaml"
        config = merged(yaml.safe_load(path.read_text()), changes)
        path.write_text(yaml.dump(config, sort_keys=False))

    @contextmanager
    def edited(self, name, addition=""):
        """Put the file back afterwards, its modification time included."""
        path = self.root / name
        content, status = path.read_bytes(), path.stat()
        path.write_bytes(content + addition.encode())
        try:
            yield
        finally:
            path.write_bytes(content)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    def before_each_run(self, code):
        """Not at a module's top level, which the server executes once for all jobs."""
        wrapper = (
            "\ndef execute_to_file(*arguments, execute=execute_to_file):\n"
            f"{textwrap.indent(code, '    ')}\n    execute(*arguments)\n"
        )
        return self.edited("src/effsharp/experiments/loop/execution.py", wrapper)

    def start(self, *arguments, **variables):
        return subprocess.Popen(
            [*self.command, *arguments],
            cwd=self.root,
            env=self.environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell's background jobs ignore Ctrl-C, and so would their children.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    def snakemake(self, *arguments, succeeds=True, **variables):
        process = self.start(*arguments, **variables)
        output, _ = process.communicate(timeout=900)
        assert (process.returncode == 0) == succeeds, output[-6000:]
        return output

    def stale(self, *arguments, **variables):
        """The first output of each job that a run would execute."""
        output = self.snakemake("--dry-run", *arguments, **variables)
        return set(re.findall(r"^ +output: ([^,\n]+)", output, re.MULTILINE))

    def results(self):
        paths = (self.root / "results/runs").rglob("*.json")
        return {str(path.relative_to(self.root)): json.loads(path.read_text()) for path in paths}

    def csv(self, name):
        return pd.read_csv(self.root / name)


class Project(Folder):
    """A copy of the checkout, on the small config."""

    def __init__(self, root):
        super().__init__(root)
        for name in ("src", "scripts", "workflow", "profiles"):
            shutil.copytree(REPOSITORY / name, root / name)
        for name in ("Snakefile", "config.yaml"):
            shutil.copy(REPOSITORY / name, root)
        self.configure(yaml.safe_load((REPOSITORY / "tests/support/small.yaml").read_text()))
        self.configure({"downloads": {"mirrors": {"mnist": [], "cifar10": []}}})
        # The copy takes made-up files for MNIST, since no data set is committed.
        loader = root / "src/effsharp/experiments/data/mnist.py"
        for name, checksum in checksums(DIGITS).items():
            loader.write_text(loader.read_text().replace(FILES.checksums[name], checksum))

    def keep_only(self, *names):
        """Shorten the named targets to these figures, tables and topics of claims."""
        path = self.root / "workflow/catalogue.yaml"
        listing = yaml.safe_load(path.read_text())
        for section in listing["sections"].values():
            for kind in section.keys() & {"figures", "tables", "claims"}:
                section[kind] = {name: v for name, v in section[kind].items() if name in names}
        path.write_text(yaml.dump(listing, sort_keys=False))
