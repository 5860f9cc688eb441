# From result files and printed values to verdicts.


rule verdicts:
    input:
        lambda wildcards: BUILD.topic_inputs(wildcards.topic),
    output:
        verdicts_file("{topic}"),
    log:
        "logs/claims/{topic}.log",
    wildcard_constraints:
        topic=any_of(BUILD.catalogue.topics),
    localrule: True
    params:
        manifest=lambda wildcards: BUILD.topic_manifest(wildcards.topic),
        obstacle=lambda wildcards: BUILD.topic_obstacle(wildcards.topic),
    run:
        jobs.check_claims(BUILD, wildcards.topic, params.manifest, params.obstacle, log)


rule claims:
    """The claims table, with every experiment that it needs."""
    input:
        lambda wildcards: BUILD.claims_inputs(),
    output:
        multiext(CLAIMS_TABLE, ".csv", ".tex", ".md"),
    log:
        "logs/claims.log",
    localrule: True
    params:
        others=lambda wildcards: BUILD.other_verdicts(),
    run:
        jobs.merge_claims(BUILD, log)
