"""The `figure` and the `table` of a study in the config. None of it enters a run's hash."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from effsharp.experiments.specs.validation import Schema, as_list

CURVE_PANELS = ("loss", "sharpness", "effective_sharpness", "stability", "accuracy")
SWEEP_PANELS = (*(f"final_{name}" for name in CURVE_PANELS), "phases")
PROBES_WITH_PANELS = ("density", "eigenvalues", "landscape", "factory")
COLUMNS = (
    *("diverged", "ruined", "blew_up", "phase", "final_loss", "quartiles", "test_loss", "accuracy"),
    *("sharpness", "s_eff", "load", "peak_load", "tests"),
)
Inches = Annotated[float, Field(ge=2, le=50)]
_WIDTHS = {"one_column": 3.3, "two_columns": 6.9}


class Axis(Schema):
    label: str | None = None
    scale: Literal["linear", "log"] | None = None
    limits: tuple[float, float] | None = None

    @model_validator(mode="after")
    def _limits_fit(self) -> Self:
        if self.limits and not (self.limits[0] < self.limits[1]):
            raise ValueError("limits are the lower end and then the upper one")
        if self.limits and self.scale == "log" and self.limits[0] <= 0:
            raise ValueError("the limits of a log scale are positive")
        return self


class PanelOptions(Axis):
    title: str | None = None


def _by_name(panels: Any) -> Any:
    named = panels if isinstance(panels, dict) else dict.fromkeys(map(str, as_list(panels)))
    return {name: options or {} for name, options in named.items()}


class Sweep(Axis):
    """Settings are named as in the config: `lr`, `width`, or `model.width` if that is ambiguous."""

    against: str | None = None
    by: str | None = None


class TableOptions(Schema):
    columns: Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)] | None = None
    """Of `COLUMNS`, or PROBE.COLUMN for the last value of any measurement."""


class FigureOptions(Schema):
    width: Inches = _WIDTHS["two_columns"]
    panel_height: float = Field(default=1.7, ge=0.8, le=20)
    """In inches, with its title and labels."""
    panels: (
        Annotated[dict[str, PanelOptions], BeforeValidator(_by_name), Field(min_length=1)] | None
    ) = None
    x: Axis = Field(default_factory=Axis)
    sweep: Sweep = Field(default_factory=Sweep)
    title: str | None = None
    """By default the study's name and data. An empty one leaves that to a caption."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What the legend says in place of a method's label, or of a whole entry."""
    math: bool = False
    """Whether these texts hold formulas between dollar signs."""
    style: str | None = None
    """A Matplotlib style sheet, which is laid over ours."""
    script: str | None = None
    """FILE.py:FUNCTION, which draws the figure instead."""

    @field_validator("width", mode="before")
    @classmethod
    def _in_inches(cls, width: Any) -> Any:
        if isinstance(width, str) and width not in _WIDTHS:
            raise ValueError(f"give {', '.join(_WIDTHS)} or a number of inches")
        return _WIDTHS[width] if isinstance(width, str) else width

    @model_validator(mode="after")
    def _every_setting_counts(self) -> Self:
        unused = self.model_fields_set - {"script", "style"} if self.script else ()
        if unused:
            raise ValueError(f"a script draws the whole figure, so it takes no {min(unused)}")
        return self
