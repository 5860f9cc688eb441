"""How long a target's runs would take on this machine, from a few steps of each kind."""

from collections.abc import Iterator, Sequence

from effsharp.errors import InputError
from effsharp.experiments.specs.grid import PlannedRun
from effsharp.experiments.specs.spec import RunSpec
from effsharp.pipeline.planning.catalogue import REDUCED, Catalogue
from effsharp.pipeline.planning.plan import Plan

_FREE_SETTINGS = {"lr", "damping"}
"""They do not change what a step costs."""
_ROW = "{:<38} {:>4} {:>9} {:>9} {:>9} {:>9}"


def forecast(plan: Plan, names: Sequence[str]) -> Iterator[str]:
    """Lines of text. `names` are targets or experiments."""
    import torch

    from effsharp.experiments.loop.provenance import device_name
    from effsharp.experiments.loop.timing import Stopwatch

    experiments = _for_device(plan, names, torch.cuda.is_available())
    kinds = _kinds(plan, experiments)
    devices = dict.fromkeys(device_name(runs[0].spec.device) for runs in kinds.values())
    yield f"On {' and '.join(devices)}:\n"
    yield _ROW.format("", "runs", "step", "rebuild", "training", "probes")
    stopwatch, total = Stopwatch(), 0.0
    for (experiment, method, _), runs in kinds.items():
        timing, count = stopwatch.time(runs[0].spec), len(runs)
        times = timing.step, timing.rebuild, count * timing.training, count * timing.measuring
        yield _ROW.format(f"{experiment}: {method}", count, *map(_duration, times))
        total += count * (timing.start + timing.training + timing.measuring)
    yield ""
    for name, seconds in stopwatch.products.items():
        yield f"A product with H, {name}: {_duration(seconds)}"
    yield f"Forecast: {_duration(total)}, one run at a time. Solves are timed at the start of"
    yield "training, and may take more products later."


def _for_device(plan: Plan, names: Sequence[str], has_cuda: bool) -> list[str]:
    """Of a target with two sizes, the one that this machine would run."""
    catalogue = Catalogue(plan)
    chosen = []
    for name in names:
        listed = catalogue.experiments_of(name)
        able = [e for e in listed if has_cuda or plan.config.experiments[e].device == "cpu"]
        if not able:
            raise InputError(f"The runs of {name} need CUDA, and PyTorch finds no CUDA device.")
        chosen += [e for e in able if not (e.endswith(REDUCED) and e.removesuffix(REDUCED) in able)]
    return list(dict.fromkeys(chosen))


def _kinds(plan: Plan, experiments: Sequence[str]) -> dict[tuple[str, str, str], list[PlannedRun]]:
    """The runs that cost alike. In a selection, the first candidate stands for the winner."""
    kinds: dict[tuple[str, str, str], list[PlannedRun]] = {}
    seen = set()
    for experiment in experiments:
        for run in plan.with_first_candidates(experiment):
            if run.spec.name not in seen:
                seen.add(run.spec.name)
                kinds.setdefault((experiment, run.method, _cost_key(run.spec)), []).append(run)
    return kinds


def _cost_key(spec: RunSpec) -> str:
    settings = spec.to_dict()
    optimizer = {k: v for k, v in settings["optimizer"].items() if k not in _FREE_SETTINGS}
    return repr(settings | {"optimizer": optimizer, "seed": None})


def _duration(seconds: float) -> str:
    if not seconds:
        return "–"
    if seconds < 1:
        return f"{1000 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 120 else f"{seconds / 60:.1f} min"
