import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate
from scipy.stats import gmean
from score_analysis import Scores
from sklearn.metrics import roc_auc_score, roc_curve

from benchmarks.populations import scored_pairs
from faceaudit.metrics import Statistics, audit_verification, summarise_accuracies, verification_metrics
from faceaudit.papers.published import FREQUENCY_TABLE_1
from tests.metrics.frames import counted_frame, listed_frame, row, score_frame

HALF = Statistics(threshold=0.5)


def test_error_rates_agree_with_fairlearn():
    pairs = listed_frame()
    metrics = verification_metrics(pairs, ["group"], Statistics(threshold=0.15))
    peer = MetricFrame(
        metrics={"fmr": false_positive_rate, "fnmr": false_negative_rate},
        y_true=pairs["genuine"],
        y_pred=pairs["score"] >= 0.15,
        sensitive_features=pairs["group"],
    )
    for (group, metric), value in peer.by_group.stack().items():
        found = row(metrics, metric, group)
        assert found.value == pytest.approx(value) == found.errors / found.total
    assert row(metrics, "fmr").value == pytest.approx(peer.overall["fmr"])
    assert row(metrics, "worst_fnmr").value == pytest.approx(peer.group_max()["fnmr"])
    assert row(metrics, "fdr").value == pytest.approx(1 - peer.difference().mean())
    assert row(metrics, "inequity_rate").value == pytest.approx(peer.ratio().prod() ** -0.5)


@pytest.mark.parametrize("decimals", [8, 2])
def test_curves_agree_with_scikit_learn_with_and_without_ties(decimals):
    pairs = listed_frame(size=4000).round({"score": decimals})
    tables = audit_verification({"model": pairs}, ["group"])
    for group, rows in pairs.groupby("group"):
        assert row(tables["metrics"], "auc", group).value == pytest.approx(roc_auc_score(rows.genuine, rows.score))
        fmr, tar, thresholds = roc_curve(rows.genuine, rows.score, drop_intermediate=False)
        for target in (0.01, 0.001):
            found = row(tables["metrics"], "tar", group, operating_point=f"FMR {target}")
            assert found.value == pytest.approx(tar[fmr <= target].max())
        det = tables["det"].query("group == @group")
        peer = pd.DataFrame({"fmr": fmr, "fnmr": 1 - tar}, thresholds).loc[det.threshold]
        assert 30 < len(det) <= 300
        np.testing.assert_allclose(det[["fmr", "fnmr"]], peer, atol=1e-12)


def test_eer_and_rates_agree_with_score_analysis():
    pairs = listed_frame(size=4000)
    metrics = verification_metrics(pairs, ["group"], Statistics(fmr=0.01))
    threshold = row(metrics, "threshold").value
    for group, rows in pairs.groupby("group"):
        peer = Scores(pos=rows.score[rows.genuine], neg=rows.score[~rows.genuine])
        assert row(metrics, "eer", group).value == pytest.approx(peer.eer()[1], abs=1 / 2000)
        assert row(metrics, "fmr", group).value == pytest.approx(peer.fpr(threshold))
        assert row(metrics, "fnmr", group).value == pytest.approx(peer.fnr(threshold))
    assert row(metrics, "fmr").errors == 60


@pytest.mark.parametrize(("name", "pyeer"), [("exp1", 0.080862), ("exp2", 0.044190), ("exp3", 0.114169)])
def test_eer_of_real_scores_is_pyeers(real_data, name, pyeer):
    pairs = score_frame(*(np.loadtxt(real_data / "scores" / f"{name}_{kind}.txt") for kind in ("true", "false")))
    assert row(verification_metrics(pairs, []), "eer", by="all").value == pytest.approx(pyeer, abs=1e-6)


def grid_accuracy(scores, genuine, folds, step):
    """The LFW protocol: the first best threshold on a grid of squared distances, judged on the fold left out."""
    right = ((2 - 2 * scores)[:, None] < np.arange(0, 4, step)) == genuine[:, None]
    return np.mean([right[folds == fold, right[folds != fold].sum(axis=0).argmax()].mean() for fold in range(10)])


def test_accuracy_follows_the_lfw_protocol_on_mirrored_scores():
    pairs = listed_frame(size=6000)
    # Scores in the middle of the grid's cells, so that the grid loses nothing.
    pairs["score_mirrored"] = (np.floor((pairs.score + 0.05 * pairs.genuine) / 0.005) + 0.5) * 0.005
    metrics = verification_metrics(pairs, ["group"])
    plain = verification_metrics(pairs.drop(columns="score_mirrored"), ["group"])
    expected = []
    for group, rows in pairs.groupby("group"):
        genuine, folds = rows.genuine.to_numpy(), rows.fold.to_numpy()
        expected.append(grid_accuracy(rows.score_mirrored.to_numpy(), genuine, folds, 0.01))
        assert row(metrics, "accuracy", group).value == pytest.approx(expected[-1], abs=1 / 6000)
        unmirrored = grid_accuracy(rows.score.to_numpy(), genuine, folds, 0.01)
        assert row(plain, "accuracy", group).value == pytest.approx(unmirrored, abs=0.003)
        assert row(plain, "fnmr", group).value == row(metrics, "fnmr", group).value
    found = [row(metrics, metric).value for metric in ("accuracy", "std", "ser")]
    assert found == pytest.approx(summarise_accuracies(expected), rel=0.01)
    assert row(metrics, "gap").value == pytest.approx(np.ptp(expected), abs=1 / 3000)
    assert row(metrics, "worst_error").value == pytest.approx(1 - min(expected), abs=1 / 6000)


def test_accuracy_weighs_both_kinds_of_pair_equally():
    pairs = listed_frame()
    crowded = pd.concat([pairs, *[pairs[~pairs.genuine]] * 9])
    one, other = (row(verification_metrics(frame, ["group"]), "accuracy", "g1") for frame in (pairs, crowded))
    assert one.value == pytest.approx(other.value)


def test_each_fold_is_judged_at_a_threshold_from_the_others():
    pairs = score_frame([1.0, 11.0], [0.0, 10.0], fold=[0, 1, 0, 1])
    assert row(verification_metrics(pairs, []), "accuracy", by="all").value == 0.5


@pytest.mark.parametrize("model", FREQUENCY_TABLE_1)
def test_the_frequency_papers_table_recomputes(model):
    *accuracies, mean, std, ser = FREQUENCY_TABLE_1[model]
    assert summarise_accuracies(accuracies) == pytest.approx((mean, std, ser), abs=0.0051)
    fractions = summarise_accuracies(np.array(accuracies) / 100)
    assert fractions == pytest.approx(np.array(summarise_accuracies(accuracies)) / (100, 100, 1))


def test_measures_across_groups_follow_their_definitions():
    groups = {"a": (10, 1000, 30, 500), "b": (20, 1000, 10, 500), "c": (80, 2000, 25, 250)}
    metrics = verification_metrics(counted_frame(groups), ["group"], HALF)
    fmr, fnmr = np.array([0.01, 0.02, 0.04]), np.array([0.06, 0.02, 0.1])
    ginis = [3 / 2 * np.abs(x[:, None] - x).sum() / (2 * 9 * x.mean()) for x in (fmr, fnmr)]
    assert row(metrics, "garbe").value == pytest.approx(np.mean(ginis))
    assert row(metrics, "fmr_max_geomean").value == pytest.approx(2)
    assert row(metrics, "fnmr_max_geomean").value == pytest.approx(0.1 / gmean(fnmr))
    assert row(metrics, "worst_fmr").note.startswith("The worst group is c.")


def test_a_zero_rate_leaves_ratios_empty_with_a_reason():
    metrics = verification_metrics(counted_frame({"a": (0, 900, 0, 90), "b": (9, 900, 0, 90)}), ["group"], HALF)
    for metric in ("ser", "inequity_rate", "fmr_max_geomean", "fnmr_max_geomean"):
        assert np.isnan(row(metrics, metric).value) and "no errors for a" in row(metrics, metric).note
    assert row(metrics, "garbe").value == pytest.approx(0.5)
    assert "at least 1,000 impostor pairs" in row(metrics, "tar", "a", operating_point="FMR 0.001").note


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]", "float64"])
def test_a_score_equal_to_a_decimal_threshold_matches(dtype):
    pairs = score_frame([0.7, 0.69], [0.7, 0.7, 0.1]).astype({"score": dtype})
    metrics = verification_metrics(pairs, [], Statistics(threshold=0.7))
    assert [row(metrics, metric, by="all").errors for metric in ("fmr", "fnmr")] == [2, 1]
    assert row(metrics, "threshold", by="all").value == 0.7


def test_a_fitted_threshold_stays_below_its_target_among_ties():
    pairs = score_frame([5, 6, 9], [1] * 90 + [5] * 8 + [7] * 2)
    metrics = verification_metrics(pairs, [], Statistics(fmr=0.05))
    assert row(metrics, "threshold", by="all").value == 5.5
    assert row(metrics, "fmr", by="all").value == 0.02


def test_pairs_across_groups_count_only_overall_and_in_the_matrix():
    within = counted_frame({"a": (10, 100, 1, 10), "b": (20, 100, 2, 10)})
    within = within.assign(group_a=within.group, group_b=within.group).drop(columns="group")
    across = score_frame([], [1.0] * 3 + [0.0] * 297, group_a=["a", "b"] * 150, group_b=["b", "a"] * 150)
    unlabelled = score_frame([], [0.0] * 50, group_a="a", group_b=None)
    tables = audit_verification({"model": pd.concat([within, across, unlabelled])}, ["group"], HALF)
    assert row(tables["metrics"], "fmr")[["errors", "total"]].tolist() == [30, 200]
    assert row(tables["metrics"], "fmr", by="all")[["errors", "total"]].tolist() == [33, 550]
    matrix = tables["cross_group"].pivot(index="group_a", columns="group_b", values="value")
    np.testing.assert_allclose(matrix, [[0.1, 0.01], [0.01, 0.2]])


def test_one_threshold_is_fitted_on_all_impostors_and_serves_every_grouping():
    pairs = listed_frame()
    pairs = pairs.assign(group_a=pairs.group, group_b=pairs.group, half=pairs.index % 2)
    easy = score_frame([], np.full(3200, -1.0), group_a="g0", group_b="g1", fold=0, half=0)
    metrics = verification_metrics(pd.concat([pairs, easy]), ["group", "half"], Statistics(fmr=0.01))
    (threshold,) = metrics.loc[metrics.metric == "threshold", "value"].unique()
    assert (pairs.score[~pairs.genuine] >= threshold).sum() == row(metrics, "fmr").errors == 50


@pytest.mark.parametrize(
    ("impostors", "fmr"),
    [
        ((30_000, 30_000), 0.001),
        ((29_999, 29_999), 0.01),
        ((3000, 10, 90_000), 0.01),
        ((2999, 2999), 0.1),
        ((9, 9), 0.1),
    ],
)
def test_the_default_operating_point_follows_from_the_median_groups_count(impostors, fmr):
    pairs = counted_frame({f"g{number}": (1, count, 1, 10) for number, count in enumerate(impostors)})
    found = row(verification_metrics(pairs, ["group"]), "threshold")
    assert found.operating_point == f"FMR {fmr}" and "chosen" in found.note


def test_further_impostors_count_in_the_rates_and_not_in_accuracy():
    listed = listed_frame()
    further = score_frame([], np.full(400, 9.0), group="g0", fold=0, for_accuracy=False)
    both = pd.concat([listed.assign(for_accuracy=True), further])
    alone, mixed = (verification_metrics(pairs, ["group"], Statistics(threshold=0.15)) for pairs in (listed, both))
    assert row(mixed, "accuracy", "g0").value == row(alone, "accuracy", "g0").value
    assert row(mixed, "fmr", "g0").errors == row(alone, "fmr", "g0").errors + 400


def test_rates_are_given_with_and_without_failures():
    pairs = counted_frame({"a": (10, 100, 5, 50), "b": (10, 100, 5, 50)})
    failed = score_frame([np.nan] * 10, [np.nan] * 25, group="a")
    faces = pd.DataFrame({"group": ["a"] * 20 + ["b"] * 20, "failed": np.arange(40) < 3})
    metrics = verification_metrics(pd.concat([pairs, failed]), ["group"], HALF, faces=faces)
    expected = {"fmr": 0.1, "fnmr": 0.1, "fmr_with_failures": 0.08, "fnmr_with_failures": 0.25}
    assert {metric: row(metrics, metric, "a").value for metric in expected} == pytest.approx(expected)
    assert [row(metrics, "failure_to_detect", group).value for group in ("a", "b", "all")] == [0.15, 0, 0.075]


def test_groups_of_one_person_or_one_face_are_reported_as_such():
    pairs = scored_pairs(0, [0.01, 0.01], [0.1, 0.1], people=12)
    pairs = pairs.assign(group_a=pairs.group, group_b=pairs.group).drop(columns="group")
    alone = score_frame([9.0] * 15, [], group_a="one", group_b="one", identity_a=99, identity_b=99)
    face = score_frame([], [-1.0], group_a="face", group_b="g0", identity_a=98, identity_b=0)
    metrics = verification_metrics(pd.concat([pairs, alone, face]), ["group"])
    assert row(metrics, "fnmr", "one")[["value", "total", "verdict"]].tolist() == [0, 15, "too little data"]
    assert row(metrics, "fnmr", "one").high > 0.75
    assert row(metrics, "fmr", "one")[["note", "verdict"]].tolist() == [
        "There are no impostor pairs.",
        "too little data",
    ]
    assert row(metrics, "accuracy", "face").note == "There are no scored genuine pairs or impostor pairs."
    assert row(metrics, "std").value > 0 and "face, one" in row(metrics, "std").note


def test_a_group_called_all_is_not_the_pooled_row():
    metrics = verification_metrics(counted_frame({"all": (1, 10, 1, 10), "b": (3, 10, 1, 10)}), ["group"], HALF)
    assert [row(metrics, "fmr", group).value for group in ("all (group)", "b", "all")] == [0.1, 0.3, 0.2]


def test_intersections_and_the_signed_disparity():
    pairs = listed_frame(separations=(3, 2, 3, 2))
    pairs["gender"] = pairs.group.map({"g0": "Male", "g1": "Female", "g2": "Male", "g3": "Female"})
    pairs["age"] = pairs.group.map({"g0": "10-19", "g1": "10-19", "g2": "3-9", "g3": "3-9"})
    metrics = verification_metrics(pairs, ["group", "gender", "gender+age"])
    both = metrics.query("by == 'gender+age' and metric == 'eer'")
    assert both.group.tolist() == ["Female+3-9", "Female+10-19", "Male+3-9", "Male+10-19", "all"]
    assert both.value.iloc[0] == row(metrics, "eer", "g3").value
    male, female = (row(metrics, "accuracy", group, "gender").value for group in ("Male", "Female"))
    disparity = row(metrics, "disparity", by="gender")
    assert 0 < disparity.low < disparity.value == pytest.approx(male - female)
    assert metrics.query("metric == 'disparity'").by.tolist() == ["gender"]


def test_distances_given_as_scores_are_pointed_out():
    pairs = listed_frame()
    assert "distances" in row(verification_metrics(pairs.assign(score=-pairs.score), []), "auc", by="all").note
