import math

import pytest

from effsharp.papers.claims.verdicts import fill, judge, terms


@pytest.mark.parametrize(
    ("printed", "measured", "verdict"),
    [
        ("0.025", [0.0254], "reproduced"),
        ("0.025", [0.0256], "differs"),
        ("0.0250", [0.0254], "differs"),
        ("2154", [2156.5], "reproduced"),
        ("2154", [2157], "differs"),
        ("-1.14", [1.14], "differs"),
        ("1.3–7.1×", [1.3, 7.1], "reproduced"),
        ("310 ± 150", [310, 160], "differs"),
        ("< 1e-4", [1e-4], "differs"),
        ("≤ 1e-4", [1e-4], "reproduced"),
        ("> 1e10", [math.inf], "reproduced"),
        ("= 50890", [50891], "differs"),
        ("< 1", [math.nan], "differs"),
    ],
)
def test_a_value_is_held_to_the_printed_digits(printed, measured, verdict):
    assert judge(terms(printed), measured) == verdict


@pytest.mark.parametrize(
    ("printed", "measured", "reruns", "verdict"),
    [
        ("0.208", [0.208], [[0.07], [1.5]], "chaotic"),
        ("0.208", [0.9], [[0.9001], [0.8999]], "differs"),
        ("0.9", [0.2], [[0.1], [0.4]], "chaotic"),
        ("1.7", [0.2], [[0.1], [0.4]], "differs"),
        ("0.030", [0.2], [[0.1], [0.4]], "chaotic"),
        ("0.020", [0.2], [[0.1], [0.4]], "differs"),
        ("-0.030", [-0.2], [[-0.1], [-0.4]], "chaotic"),
        ("-1.7", [-0.2], [[-0.1], [-0.4]], "differs"),
        ("2.9", [0.0], [[-1.0], [1.0]], "chaotic"),
        ("3.1", [0.0], [[-1.0], [1.0]], "differs"),
        ("< 1", [5.0], [[6.0], [math.inf]], "differs"),
        ("= 0", [2], [[1], [4]], "chaotic"),
        ("5.0", [0.2], [[0.1], [math.inf]], "chaotic"),
        ("< 1", [0.2], [[0.07], [0.9]], "reproduced"),
        ("< 1", [0.2], [[0.07], [1.5]], "chaotic"),
        ("0.208, < 1", [0.3, 5], [[0.1, 6]], "differs"),
        ("= 0", [7], [[6], [8]], "differs"),
        ("= 0", [0], [[1], [0]], "chaotic"),
    ],
)
def test_only_reruns_that_disagree_make_a_claim_chaotic(printed, measured, reruns, verdict):
    assert judge(terms(printed), measured, reruns) == verdict


@pytest.mark.parametrize(("printed", "measured"), [("holds", []), ("1 ± 2", [1.0])])
def test_a_claim_that_checks_nothing_is_an_error(printed, measured):
    with pytest.raises(ValueError):
        judge(terms(printed), measured)


def test_measured_values_take_the_printed_layout():
    assert fill("< 1e-4 [0.013, 1.203]", [6.6e-6, 0.25, 1234.5]) == "6.6e-6 [0.25, 1234]"
