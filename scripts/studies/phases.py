"""How each run of a study ended: its last measurements, and its phase."""

import numpy as np
import pandas as pd

STABLE, EDGE, RUINED, UNMEASURED = "stable", "at the edge", "ruined", "not measured"
ORDER = (STABLE, UNMEASURED, EDGE, RUINED)
NEAR = 0.9
"""Of its limit, which a run at the edge reaches in the second half of its training."""


def ends(curves: pd.DataFrame, keys: list[str], whole_set: bool) -> pd.DataFrame:
    """A row for each run, which `keys` identify, with each column's last measured value.

    `final` is the final loss. `first_load` is η over 2/λ₀, for a method with P = I, and such a run
    is a `catapult` if that is above 1, and its loss rises, and yet it is not ruined.
    """
    linear = curves["s_eff"].fillna(curves["sharpness"].where(curves["is_plain"]))
    linear = linear / curves["threshold"]
    is_late = 2 * curves["step"] >= curves.groupby("run")["step"].transform("max") - 1
    is_first = curves["step"] == 0
    runs = curves.assign(
        late=pd.concat([linear, curves["load"].replace(np.inf, np.nan)], axis=1).max(axis=1)[
            is_late
        ],
        first_load=linear.where(is_first & curves["is_plain"]),
        first_loss=curves["loss"].where(is_first),
    ).groupby(keys, sort=False)
    found = runs.last().assign(peak_load=runs["load"].max(), late=runs["late"].max())
    has_risen = runs["loss"].max() > found["first_loss"]
    final = found["train_loss" if whole_set else "loss"]
    cases = [found["ruined"], found["late"] >= NEAR, found["late"].notna()]
    return found.assign(
        final=final.mask(found["status"] == "diverged", np.inf).fillna(np.inf),
        phase=np.select(cases, [RUINED, EDGE, STABLE], UNMEASURED),
        catapult=(found["first_load"] > 1) & has_risen & ~found["ruined"],
    ).reset_index()


def typical(phases: pd.Series) -> str:
    """The median seed's. Of two in the middle, the worse."""
    return sorted(phases, key=ORDER.index)[len(phases) // 2]
