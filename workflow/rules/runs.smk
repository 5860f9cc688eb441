# From the config to result files.


checkpoint download:
    output:
        outcome=DOWNLOAD_OUTCOME,
    log:
        "logs/download/{dataset}.log",
    localrule: True
    run:
        jobs.download(BUILD, wildcards.dataset, output.outcome, log)


# One file of checksums stands for the sources of many runs, which keeps planning quick.
rule code:
    input:
        lambda wildcards: PLAN.code_files(wildcards.code),
    output:
        checksums="results/code/{code}.sha256",
    log:
        "logs/code/{code}.log",
    priority: lambda wildcards: BUILD.priorities.of_code(wildcards.code)
    localrule: True
    resources:
        bookkeeping=1,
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
    wildcard_constraints:
        run=r"\w+/(?!cuda_)[^/]+",
    priority: lambda wildcards: BUILD.priorities.of_run(wildcards.run)
    group:
        lambda wildcards: group_of(workflow, PLAN, wildcards.run)
    threads: lambda wildcards: PLAN.spec(wildcards.run).threads
    resources:
        mem_mb=lambda wildcards: PLAN.resources(wildcards.run).mem_mb,
        runtime=lambda wildcards: PLAN.resources(wildcards.run).runtime,
    run:
        jobs.execute(BUILD, wildcards.run, output.result, log)


rule run_cuda:
    input:
        lambda wildcards: f"results/code/{PLAN.code_name(wildcards.run)}.sha256",
    output:
        result="results/runs/{run}.json",
    log:
        "logs/runs/{run}.log",
    wildcard_constraints:
        run=r"\w+/cuda_[^/]+",
    # One more, so that a free core goes to the job that keeps a GPU busy.
    priority: lambda wildcards: BUILD.priorities.of_run(wildcards.run) + 1
    threads: lambda wildcards: PLAN.spec(wildcards.run).threads
    resources:
        **profiles.partition("GPU"),
        gpu=1,
        mem_mb=lambda wildcards: PLAN.resources(wildcards.run).mem_mb,
        runtime=lambda wildcards: PLAN.resources(wildcards.run).runtime,
    run:
        jobs.execute_on_gpu(BUILD, wildcards.run, output.result, log, workflow.is_main_process)


checkpoint select:
    input:
        lambda wildcards: RESOLVER.evidence_files(wildcards.experiment),
        lambda wildcards: source_files(["effsharp.experiments.selection"]),
        # Made beforehand, so that the winner is ready before a less urgent run takes the GPU.
        lambda wildcards: [
            ancient(f"results/code/{name}.sha256")
            for name in PLAN.code_of_gpu_candidates(wildcards.experiment)
        ],
    output:
        winners="results/selections/{experiment}.json",
    log:
        "logs/select/{experiment}.log",
    priority: lambda wildcards: BUILD.priorities.of_selection(wildcards.experiment)
    localrule: True
    resources:
        bookkeeping=1,
    params:
        contests=lambda wildcards: RESOLVER.contests(wildcards.experiment),
    run:
        jobs.select(params.contests, output.winners, log)
