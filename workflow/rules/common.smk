# The functions behind the rules.

import atexit
from functools import cache, partial

from effsharp.errors import InputError
from effsharp.experiments.config import read_yaml
from effsharp.pipeline.download import is_offline
from effsharp.pipeline.launcher import launch, preload
from effsharp.pipeline.locks import clear_abandoned_locks
from effsharp.pipeline.plan import Plan
from effsharp.pipeline.sources import portable, source_files, write_checksums

ARTIFACTS = FIGURES | TABLES
DOWNLOAD_OUTCOME = "results/downloads/{dataset}.txt"

try:
    for path in workflow.configfiles:
        read_yaml(path)
    PLAN = Plan(config)
except InputError as error:
    sys.exit(f"Error in the config. {error}")

DATA_FILES = PLAN.data_files(PLAN.experiments)
left_out = {}


def project_file(*parts):
    return portable(ROOT.joinpath(*parts))


def caption_file(figure):
    return project_file("workflow", "report", f"{figure}.rst")


def claims_file(topic):
    return project_file("workflow", "claims", f"{topic}.yaml")


def verdicts_file(topic):
    return f"results/claims/{topic}.csv"


@cache
def fault_at_start(dataset):
    return DATA_FILES[dataset].fault()


def data_obstacle(dataset):
    """Why a data set cannot be used, or None. If it is absent, this awaits a download first."""
    files = DATA_FILES[dataset]
    fault = fault_at_start(dataset)
    if fault is None or files.damaged():
        return fault
    if is_offline():
        return f"{fault}, and EFFSHARP_OFFLINE forbids downloads"
    failure = Path(checkpoints.download.get(dataset=dataset).output.outcome).read_text()
    return f"{fault}, and the download failed ({failure})" if failure else None


def obstacle(experiments):
    """What keeps these experiments from running and how to mend it, or None."""
    for dataset, files in PLAN.data_files(experiments).items():
        if reason := data_obstacle(dataset):
            return f"{reason}. {files.advice()}"
    return None


def experiments_run_for(artifact):
    return [] if artifact in FROM_CONFIG else ARTIFACTS[artifact]


def artifact_results(wildcards):
    experiments = experiments_run_for(wildcards.name)
    if reason := obstacle(experiments):
        # After a download, Snakemake swallows an exception's message, so it is printed on exit.
        left_out[wildcards.name] = reason
        sys.exit(1)
    return PLAN.result_files(experiments)


def artifact_if_possible(name, wildcards):
    if reason := obstacle(experiments_run_for(name)):
        left_out[name] = reason
        return []
    return f"figures/{name}.pdf" if name in FIGURES else f"paper_tables/{name}.tex"


def target_files(target):
    """The inputs of a named target: a function each, so that a download holds up no other."""
    names = [name for name in TARGETS[target] if name in ARTIFACTS]
    return [*(partial(artifact_if_possible, name) for name in names), "paper_tables/claims.csv"]


def report_left_out():
    for reason in dict.fromkeys(left_out.values()):
        names = ", ".join(name for name in left_out if left_out[name] == reason)
        print(f"\nLeft out: {names}.\n{reason}", file=sys.stderr)


def topic_obstacle(wildcards):
    """As `obstacle`, in words that hold on any machine: the claims table gets published."""
    for dataset, files in PLAN.data_files(TOPICS[wildcards.topic]).items():
        if data_obstacle(dataset):
            return f"{files.title} was not available"
    return ""


def topic_results(wildcards):
    return [] if topic_obstacle(wildcards) else PLAN.result_files(TOPICS[wildcards.topic])


def requested_topics():
    """The topics of the named targets on the command line; without one, all."""
    asked = set(workflow.dag_settings.targets)
    named = asked & TARGETS.keys()
    if not named or any(name == "publish" or Path(name).stem == "claims" for name in asked):
        named = {"all"}
    return [topic for topic in TOPICS if any(topic in TARGETS[name] for name in named)]


def other_verdicts(wildcards):
    """Verdicts that earlier commands left. As inputs, they would pull in their topics' runs."""
    paths = [Path(verdicts_file(t)) for t in TOPICS if t not in requested_topics()]
    return {str(path): path.stat().st_mtime_ns for path in paths if path.exists()}


def merge_claims(log):
    verdicts = {claims_file(topic): verdicts_file(topic) for topic in TOPICS}
    unbuilt = {
        claims_file(
            topic
        ): f"`snakemake {next(t for t in TARGETS if topic in TARGETS[t])}` checks it"
        for topic in TOPICS
        if not Path(verdicts_file(topic)).exists()
    }
    launch("effsharp.reporting.claims_table:merge", log, verdicts, unbuilt, "paper_tables/claims")


def execute_run(name, output, log):
    launch("effsharp.experiments.runner:execute_to_file", log, PLAN.spec(name).to_dict(), output)


def artifact_sources(folder):
    return lambda wildcards: source_files(
        [f"scripts.{folder}.{wildcards.name}", "effsharp.reporting.scripts"]
    )


def build_artifact(folder, stem, params, log, style=None):
    script = f"scripts.{folder}.{Path(stem).name}"
    launch("effsharp.reporting.scripts:build", log, script, params.manifest, stem, style)


def check_claims(topic, params, log):
    arguments = claims_file(topic), f"scripts.claims.{topic}", params.manifest, params.obstacle
    launch("effsharp.reporting.claims:check", log, *arguments, verdicts_file(topic))


def download_dataset(dataset, output, log):
    settings = PLAN.config.downloads
    arguments = DATA_FILES[dataset], settings.mirrors.get(dataset, []), settings, output.outcome
    launch("effsharp.pipeline.download:attempt_download", log, *arguments)


def publish_docs(input, log):
    captions = dict(zip(input.figures, input.captions))
    launch(
        "effsharp.reporting.publish:publish",
        log,
        captions,
        list(input.tables),
        input.claims,
        "docs",
    )


if workflow.is_main_process:
    clear_abandoned_locks()
    # Snakemake's own hooks are skipped when nothing is stale.
    atexit.register(report_left_out)
    for dataset in DATA_FILES:
        # So that a download that failed last time is tried again.
        Path(DOWNLOAD_OUTCOME.format(dataset=dataset)).unlink(missing_ok=True)
