"""The claims, on tables in which the answer is planted."""

from itertools import product

import pandas as pd
import pytest

from faceaudit.papers.claims import disparity_claims, judge
from faceaudit.papers.disparity import Tables
from faceaudit.storage import conform, empty

FAMILIES = {"small": "lbfc", "large": "vit_face"}


@pytest.mark.parametrize(
    ("extent", "signs", "verdict"),
    [
        ("all", [1, 1], "supported"),
        ("all", [1, 0], "inconclusive"),
        ("all", [1, 1, 1, -1], "contradicted"),
        ("most", [1, 1, -1], "supported"),
        ("most", [1, 0, -1], "inconclusive"),
        ("most", [-1, -1, 1], "contradicted"),
        ("some", [0, 1], "supported"),
        ("some", [0, 0], "inconclusive"),
        ("all", [], "inconclusive"),
    ],
)
def test_verdicts(extent, signs, verdict):
    assert judge("", extent, pd.Series(signs, dtype=int), "cases")[1] == verdict


def stored(rows, kind):
    return conform(pd.DataFrame(rows, columns=empty(kind).columns), kind).to_pandas()


def planted():
    """The large model is better and fairer, both favour men on FARFace and women on CelebSET, and men shift more."""
    metrics, shifts = [], []
    for name, loss, (dataset, sign) in product(FAMILIES, ("CE", "A"), (("farface", 1), ("celebset", -1))):
        run = {"model": f"{name}/{loss}", "seed": 0, "dataset": dataset}
        accuracy, disparity = (0.8, 0.1 * sign) if name == "small" else (0.9, 0.04 * sign)
        accuracy += 0.01 * sign * (loss == "A")
        for by, metric, value in (("all", "accuracy", accuracy), ("gender", "disparity", disparity)):
            metrics.append(
                run
                | {
                    "by": by,
                    "group": "all",
                    "metric": metric,
                    "value": value,
                    "low": value - 0.01,
                    "high": value + 0.01,
                }
            )
        for group, shift in (("female", 3), ("male", 4)) if loss == "A" else ():
            shifts.append(
                run
                | {"reference": f"{name}/CE", "group": group, "shift": shift, "aligned_shift": 1, "standard_error": 0.1}
            )
    return stored(metrics, "metrics"), stored(shifts, "shifts")


def test_the_disparity_claims_follow_the_planted_results():
    metrics, shifts = planted()
    verdicts = {
        claim: verdict
        for claim, verdict, _ in disparity_claims(metrics, empty("comparison"), shifts, "gender", FAMILIES)
    }
    assert {claim for claim, verdict in verdicts.items() if verdict == "supported"} == {
        "One model favours men on one data set and women on another.",
        "On farface, every model is less accurate for women.",
        "On celebset, every model is less accurate for men.",
        "Larger models are more accurate.",
        "Larger models are less disparate.",
    }
    assert verdicts["Women's embeddings shift more than men's when the loss changes."] == "contradicted"


def test_the_pick_on_validation_data_stands_beside_the_pick_on_test_data():
    recipes = pd.DataFrame(
        {"model": ["small/CE", "small/A", "large/CE", "large/A"], "validation_accuracy": [0.9, 0.8, 0.8, 0.9]}
    )
    best, _ = Tables(*planted(), empty("groups"), recipes, "gender", "adience").named("best_loss")
    assert best.iloc[0].tolist() == ["small", "farface", "CE", pytest.approx(80), "A", pytest.approx(81)]
    assert best.iloc[3].tolist() == ["large", "celebset", "A", pytest.approx(89), "CE", pytest.approx(90)]
