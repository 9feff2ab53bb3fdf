"""The search of a gallery, against a plain one and planted truths."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.further.identification import THRESHOLD, searched_faces
from faceaudit.data.pairing import deal_for_search
from faceaudit.metrics import Statistics
from faceaudit.metrics.findings import metrics_table
from faceaudit.metrics.further import search as blocks
from faceaudit.metrics.further.identification import Search


def table(search):
    return metrics_table({"": search.measure()[0]}).set_index(["by", "group", "metric"]).sort_index()


def plain_search(faces, embeddings):
    """Return the probes, and their scores against each enrolled person."""
    vectors = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    probes, gallery = faces[~faces["enrolled"]], faces[faces["enrolled"]]
    scores = pd.DataFrame(vectors[gallery.index] @ vectors[probes.index].T, gallery["identity"], probes.index)
    return probes, scores.groupby("identity").max().T


@pytest.fixture(params=[1, 3], ids="{} threads".format)
def case(monkeypatch, request):
    """Some people have two photos enrolled, some faces failed, and no block holds them all."""
    monkeypatch.setattr(blocks, "_PROBES", 37)
    monkeypatch.setattr(blocks, "_PHOTOS", 11)
    faces, embeddings = searched_faces(1, 150, 0.4)
    faces["enrolled"] |= (
        faces["enrolled"].shift(fill_value=False) & (faces["identity"].diff() == 0) & (faces["identity"] % 3 == 0)
    )
    embeddings[5::50] = np.nan
    return faces, embeddings, Search(faces, embeddings, ["group"], Statistics(threshold=0.42), threads=request.param)


def test_it_equals_a_plain_search(case):
    faces, embeddings, search = case
    (probes, scores), rows = plain_search(faces, embeddings), table(search)
    for group, own in probes.groupby("group"):
        mated, first, found, false = 0, 0, 0, []
        for row, person in own["identity"].items():
            if person in scores:
                leads = scores.at[row, person] > scores.loc[row].drop(person).max()
                mated, first, found = mated + 1, first + leads, found + (leads and scores.at[row, person] >= 0.42)
            elif scores.loc[row].notna().any():
                false.append(scores.loc[row].max() >= 0.42)
        expected = {"fnir": 1 - found / mated, "rank_1": first / mated, "fpir": np.mean(false)}
        assert 0 < min(expected.values()) < max(expected.values()) < 1
        assert rows.loc[("group", group), "value"][list(expected)].to_dict() == pytest.approx(expected)


def test_smaller_galleries_and_those_who_are_named(case):
    faces, embeddings, search = case
    probes, scores = plain_search(faces, embeddings)
    scores = scores[~probes["identity"].isin(scores.columns)].dropna(how="all").dropna(axis=1)
    growth, random = search.growth(), np.random.default_rng(0)
    assert max(growth) == scores.shape[1] and len(growth) == 5
    for size, found in growth.items():
        drawn = [
            (scores.to_numpy()[:, random.permutation(max(growth))[:size]] >= 0.42).any(axis=1).mean()
            for _ in range(1500)
        ]
        assert found["all", "all", "fpir", "threshold 0.42"].value == pytest.approx(
            np.mean(drawn), abs=4 * np.std(drawn) / len(drawn) ** 0.5 + 1e-9
        )
    named = scores.idxmax(axis=1)[(scores.max(axis=1) >= 0.42) & (probes["group"] == "g0")]
    hits = {(probe, group): count for _, probe, group, count, _ in search.false_hits()}
    assert (hits["g0", "g0"], hits["g0", "g1"]) == ((named % 2 == 0).sum(), (named % 2 == 1).sum())


def test_look_alikes_exceed_and_equal_groups_do_not():
    for likeness in (0.45, 0):
        rows = table(Search(*searched_faces(2, 600, likeness), ["group"], Statistics(threshold=THRESHOLD)))
        assert (rows.loc[("group", "g0", "fpir"), "verdict"] == "exceeds") == bool(likeness)


def test_a_fitted_threshold_meets_its_target():
    rows = table(Search(*searched_faces(3, 600), ["group"], Statistics(), fpir=0.05))
    hits = rows.loc[("all", "all", "fpir")]
    assert hits["errors"] == int(0.05 * hits["total"]) and hits["operating_point"] == "FPIR 0.05"


def test_a_tie_counts_against_the_mate():
    faces = pd.DataFrame({"identity": list("abac"), "group": list("xxyy"), "enrolled": [True, True, False, False]})
    rows = table(Search(faces, np.float32([[1, 0], [1, 0], [1, 0], [0, 1]]), ["group"], Statistics(threshold=0.5)))
    assert rows.loc[("all", "all", "rank_1"), "value"] == 0


def test_a_gallery_of_two_that_is_searched_without_a_miss_is_not_broken():
    faces = pd.DataFrame(
        {"identity": list("ababc"), "group": list("xyxyx"), "enrolled": [True, True, False, False, False]}
    )
    vectors = np.float32([[1, 0], [0, 1], [1, 0.1], [0.1, 1], [-1, -1]])
    assert Search(faces, vectors, ["group"], Statistics(threshold=0.5)).measure()[1] is None


def test_a_broken_set_up_gets_no_verdict():
    faces, embeddings = searched_faces(4, 100)
    for vectors, threshold in ((np.random.default_rng(0).permutation(embeddings), None), (embeddings, 50)):
        found, fault = Search(faces, vectors, ["group"], Statistics(threshold=threshold)).measure()
        assert fault and not any(finding.verdict.name for finding in found.values())


def test_dealing_enrols_one_photo_of_half_the_people_who_have_several():
    people = np.repeat(np.arange(31), [1] * 10 + [3] * 20 + [200])
    faces = pd.DataFrame({"identity": [*map(str, people), None]})
    enrolled, probes = deal_for_search(faces, 0)
    assert enrolled.sum() == faces["identity"][enrolled].nunique() == 11 and not enrolled[:10].any()
    assert not (enrolled & probes).any() and not probes[-1]
    assert (enrolled | probes)[:-1].sum() == 10 + 60 + 5
    assert (deal_for_search(faces, 1)[0] != enrolled).any()
