# From result files to figures and tables. workflow/catalogue.yaml names the experiments of each.


rule figure:
    input:
        script=lambda w: script_file(FIGURES[w.name].module),
        imports=lambda w: source_files(
            [FIGURES[w.name].module, "effsharp.pipeline.reporting.scripts"]
        ),
        style=workflow_file("scripts", "common", "style.mplstyle"),
        runs=lambda w: BUILD.result_files(FIGURES[w.name]),
    output:
        multiext("figures/{name}", ".pdf", ".png", ".csv"),
        "results/artifacts/figures/{name}.json",
    log:
        "logs/figures/{name}.log",
    wildcard_constraints:
        name=any_of(FIGURES),
    localrule: True
    params:
        labels=lambda w: BUILD.labels(FIGURES[w.name]),
    run:
        jobs.make(BUILD, FIGURES[wildcards.name], log, input.style)


rule table:
    input:
        script=lambda w: script_file(TABLES[w.name].module),
        imports=lambda w: source_files(
            [TABLES[w.name].module, "effsharp.pipeline.reporting.scripts"]
        ),
        runs=lambda w: BUILD.result_files(TABLES[w.name]),
    output:
        multiext("paper_tables/{name}", ".csv", ".tex", ".md"),
        "results/artifacts/tables/{name}.json",
    log:
        "logs/tables/{name}.log",
    wildcard_constraints:
        name=any_of(TABLES),
    localrule: True
    params:
        labels=lambda w: BUILD.labels(TABLES[w.name]),
    run:
        jobs.make(BUILD, TABLES[wildcards.name], log)
