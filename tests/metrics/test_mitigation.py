"""Mitigation: what it cures, whom it costs, and that it is measured on other people than it is fitted on."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from benchmarks.populations import scored_pairs
from faceaudit.metrics import Statistics
from faceaudit.metrics.further.mitigation import Method, Mitigation

OWN = Method("group_thresholds", "group")


def rates(mitigation, method, metric):
    return {key.group: found for key, found in mitigation.measure(method).items() if key[::2] == ("group", metric)}


@pytest.fixture(scope="module")
def uneven():
    return Mitigation(scored_pairs(0, [0.05, 0.005], [0.1, 0.1], 300, 2), ["group"], Statistics(fmr=0.01))


def test_group_thresholds_are_the_true_ones_and_move_the_harm(uneven):
    thresholds = {name: threshold for name, threshold, _ in uneven.deployed(OWN)}
    true = {"g0": ndtri(0.05) - ndtri(0.01), "g1": ndtri(0.005) - ndtri(0.01)}
    assert thresholds == pytest.approx(true | {"all": true["g0"]}, abs=0.06)
    assert rates(uneven, Method("none"), "fmr")["g0"].verdict.name == "exceeds"
    assert [found.value for found in rates(uneven, OWN, "fmr").values()] == pytest.approx([0.01] * 3, rel=0.1)
    assert rates(uneven, Method("none"), "fnmr")["g0"].verdict.name != "exceeds"
    assert rates(uneven, OWN, "fnmr")["g0"].verdict.name == "exceeds"


def test_one_threshold_holds_the_worst_group_to_the_target_and_normalisation_evens_out(uneven):
    common = rates(uneven, Method("common_threshold", "group"), "fmr")
    assert common["g0"].value == pytest.approx(0.01, rel=0.1) and common["g1"].value < 0.001
    normalised = rates(uneven, Method("normalisation", "group"), "fmr")
    assert normalised["g0"].value == pytest.approx(normalised["g1"].value, rel=0.25)


def test_fitted_on_the_same_people_it_would_look_better():
    ours, leaky = [], []
    for seed in range(8):
        pairs = scored_pairs(seed, [0.01] * 4, [0.1] * 4, 15, 4)
        mitigation = Mitigation(pairs, ["group"], Statistics(fmr=0.01))
        thresholds = {name: threshold for name, threshold, _ in mitigation.deployed(OWN)}
        impostors = pairs[~pairs["genuine"]]
        leaky += (
            (impostors["score"] >= impostors["group"].astype(str).map(thresholds))
            .groupby(impostors["group"])
            .mean()
            .tolist()
        )
        ours += [found.value for group, found in rates(mitigation, OWN, "fmr").items() if group != "all"]
    assert max(leaky) <= 0.01 < np.mean(ours) / 1.1 and max(ours) > 0.015


@pytest.mark.parametrize("fmr", [0.002, 0.05, 0.9])
def test_normalised_thresholds_are_those_of_a_plain_sort(fmr):
    pairs = scored_pairs(2, [0.05, 0.005], [0.1, 0.1], 80, 2)
    pairs["score"] *= np.where(pairs["group"] == "g0", 3, 1)
    impostors = pairs[~pairs["genuine"]].groupby("group", observed=True)["score"]
    standard = np.sort(impostors.transform(lambda scores: (scores - scores.mean()) / scores.std(ddof=0)))[::-1]
    allowed = int(fmr * len(standard) + 1e-6)
    plain = impostors.mean() + standard[allowed - 1 : allowed + 1].mean() * impostors.std(ddof=0)
    deployed = Mitigation(pairs, ["group"], Statistics(fmr=fmr)).deployed(Method("normalisation", "group"))
    assert [threshold for _, threshold, _ in deployed][:2] == pytest.approx(plain.tolist())


def clustered(people=400):
    """Return all pairs of two faces for each person. Those of group `alike` resemble each other."""
    random, person = np.random.default_rng(0), np.arange(2 * people) // 2
    vectors = random.standard_normal((people, 32))[person] + 0.6 * random.standard_normal((2 * people, 32))
    vectors[:, 0] += np.where(person % 2, 4, -1.5)
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    (a, b), group = np.triu_indices(2 * people, 1), np.where(person % 2, "alike", "other")
    pairs = {"a": a, "b": b, "score": (vectors @ vectors.T)[a, b], "genuine": person[a] == person[b]}
    return pd.DataFrame(
        pairs | {"identity_a": person[a], "identity_b": person[b], "group_a": group[a], "group_b": group[b]}
    ), vectors


def test_clusters_even_out_groups_whose_labels_they_never_saw():
    pairs, vectors = clustered()
    mitigation, method = Mitigation(pairs, ["group"], Statistics(fmr=0.01), vectors), Method("cluster_normalisation")
    before, after = (rates(mitigation, each, "fmr") for each in (Method("none"), method))
    assert before["alike"].value > 10 * before["other"].value
    assert after["alike"].value / after["other"].value < 0.2 * before["alike"].value / before["other"].value
    _, thresholds, centres = zip(*list(mitigation.deployed(method))[:-1], strict=True)
    own = np.array(thresholds)[(vectors @ np.array(centres).T).argmax(axis=1)]
    matched = pairs["score"] >= (own[pairs["a"]] + own[pairs["b"]]) / 2
    assert matched[~pairs["genuine"]].mean() == pytest.approx(0.01, rel=0.01), (
        "the stored values are enough to deploy it"
    )


def test_no_decision_on_a_persons_pairs_depends_on_that_person():
    pairs, vectors = clustered(120)
    theirs = ((pairs["identity_a"] == 7) | (pairs["identity_b"] == 7)).to_numpy()
    watched = (
        theirs
        & (pairs["identity_b"] % 2 == 1).to_numpy()
        & (pairs["identity_a"] % 2 == 1).to_numpy()
        & (np.arange(len(pairs)) % 2 == 0)
    )
    changed = pairs.assign(score=pairs["score"].mask(theirs & ~watched, 0.99))
    one, other = (Mitigation(frame, ["group"], Statistics(fmr=0.03), vectors) for frame in (pairs, changed))
    assert len(one.methods) == 5
    for method in list(one.methods)[1:]:
        before, after = one.held_out(method), other.held_out(method)
        assert (before[watched] == after[watched]).all()
        assert (before[~theirs] != after[~theirs]).any(), "the change is large enough to move other people's thresholds"


def test_a_given_threshold_stays_and_sets_the_target():
    pairs = scored_pairs(1, [0.04, 0.02], [0.1, 0.1], 60, 3)
    mitigation = Mitigation(pairs, ["group"], Statistics(threshold=0))
    assert (mitigation.held_out(Method("none")) == (pairs["score"] >= 0)).all()
    assert mitigation.fmr == pytest.approx((pairs["score"] >= 0)[~pairs["genuine"]].mean(), rel=0.05)
