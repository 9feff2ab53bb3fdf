import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix

from faceaudit.metrics.tallies.confusion import confusion_table
from faceaudit.metrics.tallies.distributions import distributions_table
from faceaudit.metrics.tallies.headcounts import headcounts_table
from tests.metrics.frames import listed_frame, prediction_frame, score_frame


def test_each_bin_holds_the_scores_between_its_edges_and_all_that_count_are_in_one():
    pairs = listed_frame(size=400).assign(for_rates=lambda frame: frame.index % 7 > 0)
    pairs.loc[::11, "score"] = np.nan
    bins, counted = distributions_table({"m": pairs}, ["group"]), pairs[pairs["for_rates"]].dropna(subset="score")
    for row in bins.query("group == 'g1'").itertuples():
        own = counted.query("group == 'g1'").loc[lambda frame: frame["genuine"] == (row.pairs == "genuine")]  # noqa: B023
        assert own["score"].between(row.score_from, row.score_to).sum() == row.count
    assert bins.query("by == 'all'")["count"].sum() == len(counted)


def test_equal_and_missing_scores_have_one_bin_and_none():
    frames = {"equal": score_frame([1.0], [1.0], group="a"), "failed": score_frame([np.nan], [np.nan], group="a")}
    bins = distributions_table(frames, [])
    assert bins[["model", "count"]].to_numpy().tolist() == [["equal", 1]] * 2


def test_the_confusion_matrix_is_scikit_learns():
    faces = prediction_frame(classes=("x", "y", "z"), skill=1)
    faces.loc[::9, "prediction"] = None
    counts = confusion_table({"m": faces}, ["group"]).query("group == 'b'").fillna({"prediction": "zz"})
    own = faces.query("group == 'b'").fillna({"prediction": "zz"})
    ours = counts.pivot(index="label", columns="prediction", values="count")
    assert ours.to_numpy().tolist() == confusion_matrix(own["label"], own["prediction"])[:3].tolist()


def test_a_person_on_both_sides_counts_once():
    pairs = pd.DataFrame({"identity_a": ["p", "q", None], "identity_b": ["q", "r", "p"]})
    assert headcounts_table({"m": pairs, "n": pairs[[]]})["people"].tolist() == [3, pd.NA]
