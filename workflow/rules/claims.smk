# From result files and printed values to verdicts, and from those to the claims table.

from effsharp.papers import jobs as paper_jobs
from effsharp.pipeline.planning.listing import paper_file
from effsharp.pipeline.targets import ENTERED, REFILLED

CAUSES = [paper_file(paper, "causes.yaml") for paper in PLAN.listing.papers]
CLAIMS_FILES = TARGETS.claims_files


wildcard_constraints:
    topic=any_of(TOPICS),


rule verdicts:
    input:
        printed=lambda w: TOPICS[w.topic].printed,
        causes=CAUSES,
        script=lambda w: script_file(TOPICS[w.topic].module),
        imports=lambda w: source_files([TOPICS[w.topic].module, "effsharp.papers.claims.checking"]),
        runs=lambda w: BUILD.result_files(TOPICS[w.topic]),
    output:
        "results/claims/{topic}.csv",
    log:
        "logs/claims/{topic}.log",
    localrule: True
    params:
        labels=lambda w: BUILD.labels(TOPICS[w.topic]),
    run:
        paper_jobs.check_claims(BUILD, TOPICS[wildcards.topic], log)


# Rewrites the claims table, so that a target shows its verdicts without needing all the others.
rule enter_verdicts:
    input:
        verdicts="results/claims/{topic}.csv",
        causes=CAUSES,
        code=lambda w: source_files(["effsharp.papers.claims.table"]),
    output:
        touch(ENTERED),
    log:
        "logs/claims/{topic}.entered.log",
    localrule: True
    run:
        paper_jobs.merge_claims(BUILD, log)


use rule enter_verdicts as refill_claims with:
    output:
        temp(touch(REFILLED)),
    log:
        "logs/claims/{topic}.refilled.log",


rule claims:
    """The claims table, with every experiment that the default target has."""
    input:
        verdicts=TARGETS.verdicts("all"),
        printed=[topic.printed for topic in TOPICS.values()],
        causes=CAUSES,
        code=lambda w: source_files(["effsharp.papers.claims.table"]),
    output:
        CLAIMS_FILES,
    log:
        "logs/claims.log",
    localrule: True
    run:
        paper_jobs.merge_claims(BUILD, log)
