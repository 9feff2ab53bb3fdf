import numpy as np
import pandas as pd

from faceaudit.metrics import Statistics, classification_metrics, verification_metrics
from faceaudit.report.findings import findings
from faceaudit.storage import conform
from tests.metrics.frames import counted_frame, listed_frame, score_frame


def described(tables, statistics=None):
    metrics = pd.concat([table.assign(model=f"m{number}") for number, table in enumerate(tables)])
    stored = conform(metrics.assign(seed=None, dataset="faces", independent=True, task="scores"), "metrics")
    return list(findings(stored.to_pandas(), statistics or Statistics()))


def sentences(*models):
    """The findings for classifiers with so many errors among 1,000 faces of each of A and B, and 20 of C."""
    tables = []
    for errors in models:
        wrong = np.concatenate([np.arange(size) < count for size, count in zip((1000, 1000, 20), errors, strict=True)])
        labels = np.arange(len(wrong)) % 2
        faces = pd.DataFrame(
            {"label": labels, "prediction": labels ^ wrong, "group": [*"A" * 1000, *"B" * 1000, *"C" * 20]}
        )
        tables.append(classification_metrics(faces, ["group"]))
    return described(tables)


def test_one_model_gets_each_verdict_with_its_ratio():
    overall, exceeds, undecided, within, differ = sentences((50, 250, 3))
    assert overall.text.startswith("m0 has an accuracy of 85.0%")
    assert exceeds.tone == "exceeds"
    assert "error rate for B is 25.0%" in exceeds.text
    assert "5.0 times that for A (3.7 to 6.8)" in exceeds.text
    assert "The one to watch: the error rate for C is 15.0%" in undecided.text
    assert within.text == "By group, the tolerance of 25% above the best group holds for the error rate for A."
    assert "differ by more than chance" in differ.text


def test_many_models_are_tallied_without_the_broken_one():
    broken, overall, tally = sentences((50, 250, 3), (100, 100, 2), (250, 50, 1), (500, 500, 10))
    assert broken.text.startswith("The set-up of m3 is broken")
    assert "to 90.0% (m1) over 3 models" in overall.text
    assert tally.text.endswith("for B (under m0) and A (under m2).")


def test_a_verdict_that_rests_on_failures_says_so():
    pairs = counted_frame({"a": (10, 1000, 10, 1000), "b": (10, 1000, 10, 1000)})
    pairs, half = pd.concat([pairs, score_frame([np.nan] * 1000, [], group="a")]), Statistics(threshold=0.5)
    texts = [found.text for found in described([verification_metrics(pairs, ["group"], half)], half)]
    assert any("non-match rate for a is 50.5%" in text and "its failures, and 1.0% without" in text for text in texts)
    assert texts[-1].startswith("1,000 of 5,000 comparisons by m0 failed")


def test_the_chosen_operating_point_is_named():
    first = described([verification_metrics(listed_frame(size=6000), ["group"])])[0]
    assert "fitted to an FMR of 0.01, which was chosen" in first.text
