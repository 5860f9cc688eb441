"""Benchmark the library, beside its peers where they offer the same work. Prints Markdown.

Install benchmarks/requirements.txt, and have MNIST in data/ or under EFFSHARP_DATA. Linux only.
"""

import argparse
import multiprocessing
import os
import warnings
from importlib import import_module

SECTIONS = {
    "sharpness": "peers_compared",
    "effective_sharpness": "peers_compared",
    "resnet_product": "peers_compared",
    "monitor": "peers_scaling",
    "crossings": "peers_scaling",
    "streaming": "peers_scaling",
    "small_models": "peers_scaling",
    "resnet_bounds": "peers_scaling",
    "language_model": "peers_scaling",
    "differences": "peers_scaling",
}


def run_section(name: str) -> None:
    # The peers warn about their own use of torch, which would break up the tables.
    warnings.filterwarnings("ignore", module="torch")
    section = getattr(import_module(SECTIONS[name]), name)
    print(f"\n## {name}\n\n{section.__doc__}", flush=True)
    section()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"default: {' '.join(SECTIONS)}")
    names = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(names) - set(SECTIONS):
        parser.error(f"unknown sections {sorted(unknown)}; choose from {list(SECTIONS)}")
    os.environ.update(OMP_NUM_THREADS="1", TQDM_DISABLE="1")
    for name in names:
        # A process each, so that one section's memory does not count in the next.
        process = multiprocessing.get_context("spawn").Process(target=run_section, args=(name,))
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed")


if __name__ == "__main__":
    main()
