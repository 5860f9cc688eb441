# From the config to result files.

import time

STARTED = time.time()


# Asked only for absent data, and anew by each command. The outcome lies with Snakemake's records of
# the params, so that it does not outlive them.
checkpoint download:
    output:
        outcome=".snakemake/downloads/{dataset}.txt",
    log:
        "logs/download/{dataset}.log",
    localrule: True
    params:
        command=STARTED,
    run:
        jobs.download(BUILD, wildcards.dataset, output.outcome, log)


# Data enters by checksum, so that moving its files reruns nothing. Other content has another name.
rule data:
    output:
        checksums="results/data/{data}.txt",
    log:
        "logs/data/{data}.log",
    priority: BUILD.priorities.first
    localrule: True
    run:
        Path(output.checksums).write_text(f"{PLAN.data_checksums(wildcards.data)}\n")


# The loop, the parts that a run names, and all that they import. Many runs share one such file.
rule code:
    input:
        sources=lambda w: PLAN.code_files(w.code),
    output:
        checksums="results/code/{code}.sha256",
    log:
        "logs/code/{code}.log",
    priority: lambda w: BUILD.priorities.of_code(w.code)
    localrule: True
    resources:
        bookkeeping=1,
    run:
        write_checksums(input, output.checksums)


# The path holds the hash of the spec, so a changed setting names a new file.
rule run:
    input:
        code=code_of_run,
        data=data_of_run,
        weights=lambda w: PLAN.weights(w.run),
    output:
        result="results/runs/{run}.json",
    log:
        "logs/runs/{run}.log",
    wildcard_constraints:
        run=r"\w+/(?!cuda_)[^/]+",
    priority: lambda w: BUILD.priorities.of_run(w.run)
    group:
        group_of
    threads: lambda w: PLAN.spec(w.run).threads
    resources:
        **profiles.partition("CPU"),
        mem_mb=lambda w: PLAN.resources(w.run).mem_mb,
        runtime=lambda w: PLAN.resources(w.run).runtime,
    run:
        jobs.execute(BUILD, wildcards.run, output.result, log)


rule run_cuda:
    input:
        code=code_of_run,
        data=data_of_run,
        weights=lambda w: PLAN.weights(w.run),
    output:
        result="results/runs/{run}.json",
    log:
        "logs/runs/{run}.log",
    wildcard_constraints:
        run=r"\w+/cuda_[^/]+",
    # One more, so that a free core goes to the job that keeps a GPU busy.
    priority: lambda w: BUILD.priorities.of_run(w.run) + 1
    threads: lambda w: PLAN.spec(w.run).threads
    resources:
        **profiles.partition("GPU"),
        gpu=1,
        mem_mb=lambda w: PLAN.resources(w.run).mem_mb,
        runtime=lambda w: PLAN.resources(w.run).runtime,
    run:
        jobs.execute_on_gpu(BUILD, wildcards.run, output.result, log, IS_MAIN_PROCESS)


# A study that keeps its weights trains here, and its `run` only measures the final state.
use rule run as train with:
    input:
        code=code_of_run,
        data=data_of_run,
    output:
        result="results/weights/{run}.pt",
    log:
        "logs/weights/{run}.log",
    group:
        lambda w: None


use rule run_cuda as train_cuda with:
    input:
        code=code_of_run,
        data=data_of_run,
    output:
        result="results/weights/{run}.pt",
    log:
        "logs/weights/{run}.log",


checkpoint select:
    input:
        runs=lambda w: LOCATOR.evidence_files(w.experiment),
        code=lambda w: source_files(["effsharp.pipeline.planning.selection"]),
        # Made beforehand, so that the winner is ready before a less urgent run takes the GPU.
        next_code=lambda w: [
            ancient(f"results/code/{name}.sha256")
            for name in PLAN.code_of_gpu_candidates(w.experiment)
        ],
    output:
        winners=choices.WINNERS,
        basis=choices.BASIS,
    log:
        "logs/select/{experiment}/{question}.log",
    priority: lambda w: BUILD.priorities.of_selection(w.experiment)
    localrule: True
    resources:
        bookkeeping=1,
    params:
        contests=lambda w: LOCATOR.contests(w.experiment),
    run:
        jobs.select(params.contests, output.winners, log)
        choices.settle(PLAN, input.runs, output.winners)
