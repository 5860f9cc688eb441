# From result files to figures and tables.


rule figure:
    input:
        lambda wildcards: BUILD.artifact_inputs("figures", wildcards.name),
        style=BUILD.workflow_file("scripts", "figures", "style.mplstyle"),
    output:
        "figures/{name}.pdf",
        "figures/{name}.png",
        "figures/{name}.csv",
        record_file("figures", "{name}"),
    log:
        "logs/figures/{name}.log",
    wildcard_constraints:
        name=any_of(BUILD.catalogue.names("figures")),
    localrule: True
    params:
        manifest=lambda wildcards: BUILD.artifact_manifest("figures", wildcards.name),
    run:
        jobs.make(BUILD, "figures", wildcards.name, params.manifest, log, input.style)


rule table:
    input:
        lambda wildcards: BUILD.artifact_inputs("tables", wildcards.name),
    output:
        "paper_tables/{name}.csv",
        "paper_tables/{name}.tex",
        "paper_tables/{name}.md",
        record_file("tables", "{name}"),
    log:
        "logs/tables/{name}.log",
    wildcard_constraints:
        name=any_of(BUILD.catalogue.names("tables")),
    localrule: True
    params:
        manifest=lambda wildcards: BUILD.artifact_manifest("tables", wildcards.name),
    run:
        jobs.make(BUILD, "tables", wildcards.name, params.manifest, log)
