# What there is to build: each figure, table and topic of claims, with the experiments it reads.

FIGURES = {
    "fig1": ["bound_trace"],
    "fig2": ["edge"],
    "fig3": ["regression"],
    "fig4": ["bound_trace"],
    "fig5": ["full_fisher", "full_fisher_baseline"],
    "fig6": ["damping", "regression"],
    "fig7": ["phase"],
    "fig8": ["spectrum"],
    "fig9": ["mnist"],
    "fig10": ["approximations", "regression"],
    "fig11": ["scaling"],
    "fig13": ["alignment"],
    "fig14": ["damping_sweep", "damping_rule"],
}

TABLES = {
    "table3": ["regression", "mnist"],
    "table4": ["regression"],
    "table5": ["scaling"],
    "table7": ["alignment"],
    "section5_4": ["bound_trace"],
    "section5_7": ["damping"],
    "section5_9": ["spectrum"],
    "section5_10": ["mnist"],
    "section5_10_timed": ["mnist_timed"],
    "section5_11": ["approximations", "regression"],
    "section5_14": ["regression"],
    "section5_16": ["damping_sweep", "damping_rule"],
}

# These show settings alone, so they wait for no run and need no data.
FROM_CONFIG = {"table3"}

TOPICS = {
    "bounds": ["bound_trace", "scaling", "alignment"],
    "training": [
        "edge",
        "regression",
        "full_fisher",
        "damping",
        "phase",
        "spectrum",
        "approximations",
        "damping_sweep",
        "damping_rule",
    ],
    "mnist": ["mnist", "mnist_timed"],
    "cifar": [],
}

# The artifacts and topics of each named target.
TARGETS = {
    "quick": ["fig4", "table5", "table7", "bounds"],
    "paper": [*FIGURES, *TABLES, "bounds", "training", "mnist"],
    "all": [*FIGURES, *TABLES, *TOPICS],
}
