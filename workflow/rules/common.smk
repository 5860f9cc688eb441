# The plan, and the functions that name the inputs of the rules.

import atexit
from functools import partial

from effsharp.errors import InputError
from effsharp.experiments.config import read_yaml
from effsharp.experiments.sources import portable, source_files
from effsharp.pipeline.gpus import visible_gpus
from effsharp.pipeline.locks import clear_abandoned_locks
from effsharp.pipeline.plan import Plan
from effsharp.pipeline.resolver import Resolver

ARTIFACTS = FIGURES | TABLES
DOWNLOAD_OUTCOME = "results/downloads/{dataset}.txt"

try:
    for path in workflow.configfiles:
        read_yaml(path)
    PLAN = Plan(config)
    PLAN.runs(name for names in (ARTIFACTS | TOPICS).values() for name in names)
except InputError as error:
    sys.exit(f"Error in the config. {error}")

RESOLVER = Resolver(
    PLAN,
    download=lambda name: checkpoints.download.get(dataset=name).output.outcome,
    selection=lambda name: checkpoints.select.get(experiment=name).output.winners,
)
left_out = {}


def project_file(*parts):
    return portable(ROOT.joinpath(*parts))


def caption_file(figure):
    return project_file("workflow", "report", f"{script_name(figure)}.rst")


def claims_file(topic):
    return project_file("workflow", "claims", f"{topic}.yaml")


def verdicts_file(topic):
    return f"results/claims/{topic}.csv"


def script_name(artifact):
    """Both sizes of an artifact come from one script."""
    return artifact.removesuffix(REDUCED)


def script_module(kind, artifact):
    return f"scripts.{kind}.{script_name(artifact)}"


def artifact_sources(kind, wildcards):
    return source_files([script_module(kind, wildcards.name), "effsharp.reporting.scripts"])


def artifact_manifest(wildcards):
    experiments = ARTIFACTS[wildcards.name]
    if wildcards.name in FROM_CONFIG:
        return {name: [run.entry() for run in PLAN.runs([name])] for name in experiments}
    return {script_name(name): runs for name, runs in RESOLVER.manifest(experiments).items()}


def is_possible(artifact):
    """Whether its results can be had here. If not, the run ends by saying why."""
    if artifact not in FROM_CONFIG and (obstacle := RESOLVER.obstacle(ARTIFACTS[artifact])):
        left_out[artifact] = obstacle.message
    return artifact not in left_out


def artifact_results(wildcards):
    if not is_possible(wildcards.name):
        # After a checkpoint, Snakemake would swallow an exception's message.
        sys.exit(1)
    return [] if wildcards.name in FROM_CONFIG else RESOLVER.result_files(ARTIFACTS[wildcards.name])


def artifact_if_possible(name, wildcards):
    if not is_possible(name):
        return []
    figure, table = f"figures/{name}.pdf", f"paper_tables/{name}.tex"
    return [figure] * (name in FIGURES) + [table] * (name in TABLES)


def target_files(target):
    """The inputs of a named target: a function each, so that a checkpoint holds up no other."""
    names = [name for name in TARGETS[target] if name in ARTIFACTS]
    if PLAN.config.cuda:
        names = [name for name in names if not name.endswith(REDUCED)]
    experiments = {e: None for name in names if name not in FROM_CONFIG for e in ARTIFACTS[name]}
    return [
        *(partial(artifact_if_possible, name) for name in names),
        *(partial(lambda e, wildcards: RESOLVER.files_beside_selection(e), e) for e in experiments),
        "paper_tables/claims.csv",
    ]


def report_left_out():
    for reason in dict.fromkeys(left_out.values()):
        names = ", ".join(name for name in ARTIFACTS if left_out.get(name) == reason)
        print(f"\nLeft out: {names}.\n{reason}", file=sys.stderr)
    if not PLAN.config.cuda and "cifar" in requested_topics() and visible_gpus():
        hint = "`snakemake cifar --workflow-profile gpu` runs CIFAR-10 at the paper's size."
        print(f"\nThis machine has a GPU. {hint}", file=sys.stderr)


def topic_obstacle(wildcards):
    obstacle = RESOLVER.obstacle(TOPICS[wildcards.topic])
    return obstacle.summary if obstacle else ""


def topic_results(wildcards):
    return [] if topic_obstacle(wildcards) else RESOLVER.result_files(TOPICS[wildcards.topic])


def topic_manifest(wildcards):
    return {} if topic_obstacle(wildcards) else RESOLVER.manifest(TOPICS[wildcards.topic])


def requested_topics():
    """The topics of the named targets on the command line."""
    asked = set(workflow.dag_settings.targets if workflow.dag_settings else ())
    named = asked & TARGETS.keys()
    if not asked or any(name == "publish" or Path(name).stem == "claims" for name in asked):
        named.add("all")
    return [topic for topic in TOPICS if any(topic in TARGETS[name] for name in named)]


def other_verdicts(wildcards):
    """Verdicts that earlier commands left. As inputs, they would pull in their topics' runs."""
    paths = [Path(verdicts_file(t)) for t in TOPICS if t not in requested_topics()]
    return {str(path): path.stat().st_mtime_ns for path in paths if path.exists()}


if workflow.is_main_process:
    clear_abandoned_locks()
    # Snakemake's own hooks are skipped when nothing is stale.
    atexit.register(report_left_out)
    for dataset in PLAN.data_files:
        # So that a download that failed last time is tried again.
        Path(DOWNLOAD_OUTCOME.format(dataset=dataset)).unlink(missing_ok=True)
