"""One model against another: better, worse or undecided."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from benchmarks.calibration import Design
from benchmarks.comparisons import called_worse
from benchmarks.populations import THRESHOLD, two_models
from faceaudit.metrics import Statistics, audit_classification, audit_verification


def verdicts(tables):
    rows = tables["comparison"].dropna(subset="verdict")
    return {(row.group, row.metric): row.verdict for row in rows.itertuples()}


def classifier(wrong, people=None):
    label = np.array(["a", "b"])[np.arange(len(wrong)) % 2]
    frame = pd.DataFrame({"label": label, "prediction": np.where(wrong, np.where(label == "a", "b", "a"), label)})
    return frame.assign(group=label, **({} if people is None else {"identity": people}))


@pytest.mark.parametrize(("lost", "gained"), [(40, 10), (30, 20), (12, 0), (3, 0), (10, 40), (0, 0)])
def test_without_identities_it_is_mcnemars_test(lost, gained):
    row = np.arange(2000)
    old, new = (row < 100 + gained), (row < 100) | (row >= 2000 - lost)
    z = (lost - gained) / max(np.sqrt(lost + gained), 1)
    expected = "undecided" if norm.sf(abs(z)) > 0.0125 else "worse" if z > 0 else "better"
    tables = audit_classification({"old": classifier(old), "new": classifier(new)}, ["group"])
    assert verdicts(tables)["all", "accuracy"] == expected


def test_many_errors_of_two_people_decide_nothing_and_as_many_of_thirty_do():
    people, row = np.arange(3000) // 30, np.arange(3000)
    flawless = classifier(row < 0, people)
    for wrong, expected in ((people < 2, "undecided"), ((people < 30) & (row % 30 < 2), "worse")):
        tables = audit_classification({"old": flawless, "new": classifier(wrong, people)}, ["group"])
        assert verdicts(tables)["all", "accuracy"] == expected
        change = tables["comparison"].query("by == 'all' and metric == 'accuracy'").iloc[0]
        assert change["difference"] == pytest.approx(-0.02)
        assert (change["high"] < 0) == (expected == "worse")


def test_a_regression_is_found_in_its_group_alone_and_failures_count():
    old, new = two_models(0, [0.01] * 3, [0.05] * 3, 0.9, 60, 4, Design((), 0).pairing)
    new.loc[new["genuine"] & (new["group"] == "g1") & (np.arange(len(new)) % 4 == 0), "score"] = np.nan
    found = verdicts(audit_verification({"old": old, "new": new}, ["group"], Statistics(fmr=0.01)))
    assert [found[group, "fnmr"] for group in ("g0", "g1", "g2")] == ["undecided", "worse", "undecided"]
    assert ("all", "fmr") not in found, "both were fitted to it"


def test_each_model_is_judged_at_its_own_threshold():
    old, _ = two_models(1, [0.01] * 2, [0.1] * 2, 1, 60, 4, Design((), 0).pairing)
    models = {"old": old, "rescaled": old.assign(score=100 * old["score"] + 50), "lax": old}
    own = {"rescaled": 50.0, "lax": THRESHOLD - 0.5}
    changes = audit_verification(models, ["group"], Statistics(threshold=THRESHOLD), thresholds=own)["comparison"]
    changes = changes[changes["metric"].isin(["fmr", "fnmr"])].set_index(["model", "metric"]).sort_index()
    assert (changes.loc["rescaled", "difference"] == 0).all()
    assert set(changes.loc["rescaled", "verdict"].dropna()) == {"undecided"}
    assert set(changes.loc[("lax", "fmr"), "verdict"].dropna()) == {"worse"}
    assert set(changes.loc[("lax", "fnmr"), "verdict"].dropna()) == {"better"}


def test_a_broken_set_up_is_not_compared():
    old, new = two_models(2, [0.01] * 2, [0.1] * 2, 1, 40, 3, Design((), 0).pairing)
    assert not verdicts(audit_verification({"old": old, "new": new.assign(score=-new["score"])}, ["group"]))


def test_an_equal_model_is_seldom_called_worse():
    assert called_worse(40, Design((30, 30), 3), 0.1, 1, 0.9, "fitted") <= 0.075
