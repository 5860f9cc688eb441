"""The settings of our profiles, laid under those of a site's profile and of the command line.

Snakemake replaces a profile's key whole: `--config x=1` would drop all of our `config`, and our
`default-resources` all of a site's. So our profiles set environment variables, which are read here.
"""

import os
from collections.abc import Mapping
from typing import Any

from snakemake.logging import logger

from effsharp.experiments.specs.config import Config
from effsharp.experiments.specs.validation import unknown
from effsharp.pipeline.gpus import visible_gpus

_VARIABLES = {"cuda": "EFFSHARP_CUDA", "jobs_per_gpu": "EFFSHARP_JOBS_PER_GPU"}


def full_config(config: Mapping[str, Any], typed: Mapping[str, Any]) -> dict[str, Any]:
    """The config files, then the profile, then `typed`, which is what `--config` gave."""
    # A site's wrapper may pass keys of its own, so these are no error, as they are in a file.
    foreign = typed.keys() - Config.model_fields.keys()
    for key in sorted(foreign):
        logger.warning(f"--config: {unknown('key', key, Config.model_fields)} It is ignored.")
    profile = {k: v for k, name in _VARIABLES.items() if (v := os.environ.get(name))}
    own = {key: value for key, value in config.items() if key not in foreign}
    return own | {key: value for key, value in profile.items() if key not in typed}


def resource_caps(config: Config) -> dict[str, int]:
    """Under the gpu profile, start no more CUDA jobs than there are places on the GPUs."""
    # With no GPU, a CUDA job starts and says why it cannot run. Checksums and selections go one
    # at a time, so that runs become ready in the order of their priority.
    is_sharing = os.environ.get(_VARIABLES["jobs_per_gpu"])
    places = max(len(visible_gpus()), 1) * config.jobs_per_gpu if is_sharing else 0
    return {"gpu": places, "bookkeeping": 1} if places else {}


def partition(kind: str) -> dict[str, str]:
    """The resource that sends a `CPU` or `GPU` job to the partition that a variable names."""
    name = os.environ.get(f"EFFSHARP_{kind}_PARTITION")
    return {"slurm_partition": name} if name else {}
