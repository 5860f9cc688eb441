"""The order in which Snakemake starts jobs: a higher number first."""

from collections import defaultdict

from effsharp.pipeline.planning.plan import Plan


class Priorities:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._of_run: dict[str, int] = {}
        self._of_code: dict[str, int] = defaultdict(int)
        for name, experiment in plan.config.experiments.items():
            for run in plan.experiments[name] if experiment.priority else ():
                key, code = run.spec.name, plan.code_name(run.spec.name)
                self._of_run[key] = max(self.of_run(key), experiment.priority_of(run.method))
                if experiment.keep_weights:
                    training = run.spec.training.name
                    self._of_run[training] = max(self.of_run(training), self._of_run[key])
                self._of_code[code] = max(self._of_code[code], self._of_run[key])
        # A CUDA job has one more than its run.
        self._above_runs = max(self._of_run.values(), default=0) + 2
        self.first = 2 * self._above_runs

    def of_run(self, name: str) -> int:
        """The highest that an experiment gives this run."""
        return self._of_run.get(name, 0)

    def of_code(self, code_name: str) -> int:
        """Above that of every run, and in the order of the runs that wait for this code."""
        return self._above_runs + self._of_code[code_name]

    def of_selection(self, experiment: str) -> int:
        """Likewise, for the choice among this experiment's candidates."""
        names = (run.spec.name for run in self._plan.runs([experiment]) if run.candidate)
        return self._above_runs + max(map(self.of_run, names), default=0)
