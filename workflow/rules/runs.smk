# From the config to result files.


checkpoint download:
    output:
        outcome=DOWNLOAD_OUTCOME,
    log:
        "logs/download/{dataset}.log",
    localrule: True
    run:
        download_dataset(wildcards.dataset, output, log)


# One file of checksums stands for the sources of many runs, which keeps planning quick.
rule code:
    input:
        lambda wildcards: PLAN.code_files(wildcards.code),
    output:
        checksums="results/code/{code}.sha256",
    log:
        "logs/code/{code}.log",
    localrule: True
    run:
        write_checksums(input, output.checksums)


# The path holds the hash of the spec, so a changed setting names a new file.
rule run:
    input:
        lambda wildcards: f"results/code/{PLAN.code_name(wildcards.run)}.sha256",
    output:
        result="results/runs/{run}.json",
    log:
        "logs/runs/{run}.log",
    run:
        execute_run(wildcards.run, output.result, log)
