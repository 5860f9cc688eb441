# From result files and printed values to verdicts, and from those to the claims table.

from effsharp.planning.catalogue import PAPERS, causes_file

CAUSES = [causes_file(paper) for paper in PAPERS]


wildcard_constraints:
    topic=any_of(TOPICS),


rule verdicts:
    input:
        printed=workflow_file("workflow", "claims", "{topic}.yaml"),
        causes=CAUSES,
        script=lambda w: script_file(TOPICS[w.topic].module),
        imports=lambda w: source_files(
            [TOPICS[w.topic].module, "effsharp.reporting.claims.checking"]
        ),
        runs=lambda w: BUILD.result_files(TOPICS[w.topic]),
    output:
        "results/claims/{topic}.csv",
    log:
        "logs/claims/{topic}.log",
    localrule: True
    params:
        labels=lambda w: BUILD.labels(TOPICS[w.topic]),
    run:
        jobs.check_claims(BUILD, TOPICS[wildcards.topic], log)


# Rewrites the claims table, so that a target shows its verdicts without needing all the others.
rule enter_verdicts:
    input:
        verdicts="results/claims/{topic}.csv",
        causes=CAUSES,
        code=lambda w: source_files(["effsharp.reporting.claims.table"]),
    output:
        touch(ENTERED),
    log:
        "logs/claims/{topic}.entered.log",
    localrule: True
    run:
        jobs.merge_claims(BUILD, log)


rule claims:
    """The claims table, with every experiment that the default target has."""
    input:
        verdicts=TARGETS.verdicts("all"),
        printed=[topic.printed for topic in TOPICS.values()],
        causes=CAUSES,
        code=lambda w: source_files(["effsharp.reporting.claims.table"]),
    output:
        multiext("paper_tables/claims", ".csv", ".tex", ".md"),
    log:
        "logs/claims.log",
    localrule: True
    run:
        jobs.merge_claims(BUILD, log)
