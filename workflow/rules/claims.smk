# From result files and printed values to verdicts.


rule verdicts:
    input:
        topic_results,
        lambda wildcards: claims_file(wildcards.topic),
        lambda wildcards: source_files(
            [f"scripts.claims.{wildcards.topic}", "effsharp.reporting.claims"]
        ),
    output:
        verdicts_file("{topic}"),
    log:
        "logs/claims/{topic}.log",
    wildcard_constraints:
        topic="|".join(TOPICS),
    localrule: True
    params:
        manifest=topic_manifest,
        obstacle=topic_obstacle,
    run:
        check_claims(wildcards.topic, params, log)


rule claims:
    """The claims table, with every experiment that it needs."""
    input:
        lambda wildcards: [verdicts_file(topic) for topic in requested_topics()],
        [claims_file(topic) for topic in TOPICS],
        lambda wildcards: source_files(["effsharp.reporting.claims_table"]),
    output:
        multiext("paper_tables/claims", ".csv", ".tex", ".md"),
    log:
        "logs/claims.log",
    localrule: True
    params:
        others=other_verdicts,
    run:
        merge_claims(log)
