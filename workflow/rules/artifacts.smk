# From result files to figures and tables.


rule figure:
    input:
        artifact_results,
        artifact_sources("figures"),
        style=project_file("scripts", "figures", "style.mplstyle"),
    output:
        multiext("figures/{name}", ".pdf", ".png", ".csv"),
    log:
        "logs/figures/{name}.log",
    wildcard_constraints:
        name="|".join(FIGURES),
    params:
        manifest=lambda wildcards: PLAN.manifest(FIGURES[wildcards.name]),
    run:
        build_artifact("figures", f"figures/{wildcards.name}", params, log, input.style)


rule table:
    input:
        artifact_results,
        artifact_sources("tables"),
    output:
        multiext("paper_tables/{name}", ".csv", ".tex", ".md"),
    log:
        "logs/tables/{name}.log",
    wildcard_constraints:
        name="|".join(TABLES),
    params:
        manifest=lambda wildcards: PLAN.manifest(TABLES[wildcards.name]),
    run:
        build_artifact("tables", f"paper_tables/{wildcards.name}", params, log)
