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
    "table3": ["regression", "mnist", "cifar_final"],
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
}

# The artifacts and topics of each named target.
TARGETS = {
    "quick": ["fig4", "table5", "table7", "bounds"],
    "paper": [*FIGURES, *TABLES, *TOPICS],
}

# Each extension is a figure and a table of the same name.
EXTENSIONS = {
    "ext_own_edge": ["ext_edge_linear", "ext_edge_digits"],
    "ext_phase": ["ext_phase", "ext_phase_start"],
    "ext_true_fisher": ["ext_true_trace", "ext_true_scaling"],
    "ext_tightness": ["ext_tightness_trace", "ext_tightness_widths"],
    "ext_mnist_bounds": ["ext_mnist", "ext_mnist_true"],
    "ext_minibatch": ["ext_minibatch"],
    "ext_optimizers": [
        f"ext_{stage}_{task}"
        for stage in ("tuning", "race")
        for task in ("linear", "sgn", "digits")
    ],
}
FIGURES.update(EXTENSIONS)
TABLES.update(EXTENSIONS)
TARGETS["extensions"] = list(EXTENSIONS)

# CIFAR-10 comes in two sizes. The names of the smaller one end in this.
REDUCED = "_reduced"
TARGETS["cifar"] = ["cifar"]
TOPICS["cifar"] = ["cifar_screen", "cifar_final", "cifar_period"]
for size in ("", REDUCED):
    FIGURES[f"fig12{size}"] = [f"cifar_final{size}"]
    TABLES[f"table6{size}"] = [f"cifar_final{size}"]
    TABLES[f"table8{size}"] = [f"cifar_screen{size}", f"cifar_period{size}"]
    TARGETS["cifar"] += [f"fig12{size}", f"table6{size}", f"table8{size}"]

TABLES["ext_resnet18"] = TOPICS["resnet18"] = ["resnet18"]
TARGETS["resnet18"] = ["ext_resnet18", "resnet18"]

_STABILITY = [f"sgn_stability_{axis}" for axis in ("samples", "steps", "damping", "width")]
_CONDITIONING = ["sgn_conditioning", "sgn_conditioning_baselines"]
_SGN_FIGURES = {
    "sgn_convergence": ["sgn_convergence"],
    "sgn_batch": ["sgn_batch"],
    "sgn_width": ["sgn_width"],
    "sgn_damping": ["sgn_damping", "sgn_gap"],
    "sgn_stability": _STABILITY,
    "sgn_logdet": ["sgn_logdet"],
    "sgn_conditioning": _CONDITIONING,
    "sgn_real": ["sgn_real", "sgn_real_ridge"],
    "sgn_sharpness": ["sgn_sharpness"],
}
FIGURES.update(_SGN_FIGURES)
TABLES["sgn_bounds"] = [
    "sgn_lipschitz",
    "sgn_convergence",
    "sgn_infimum",
    "sgn_logdet",
    "sgn_theorem2",
    "sgn_lemmas",
    "sgn_counterexamples",
]
TOPICS["sgn"] = [*TABLES["sgn_bounds"], "sgn_width", "sgn_damping", *_STABILITY, *_CONDITIONING]
TARGETS["sgn"] = [*_SGN_FIGURES, "sgn_bounds", "sgn"]

TARGETS["all"] = TARGETS["paper"] + TARGETS["cifar"] + TARGETS["sgn"] + TARGETS["extensions"]
