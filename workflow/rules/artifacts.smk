# From result files to figures and tables.


rule figure:
    input:
        artifact_results,
        partial(artifact_sources, "figures"),
        style=project_file("scripts", "figures", "style.mplstyle"),
    output:
        multiext("figures/{name}", ".pdf", ".png", ".csv"),
    log:
        "logs/figures/{name}.log",
    wildcard_constraints:
        name="|".join(FIGURES),
    localrule: True
    params:
        manifest=artifact_manifest,
    run:
        build_artifact("figures", wildcards.name, params, log, input.style)


rule table:
    input:
        artifact_results,
        partial(artifact_sources, "tables"),
    output:
        multiext("paper_tables/{name}", ".csv", ".tex", ".md"),
    log:
        "logs/tables/{name}.log",
    wildcard_constraints:
        name="|".join(TABLES),
    localrule: True
    params:
        manifest=artifact_manifest,
    run:
        build_artifact("tables", wildcards.name, params, log)
