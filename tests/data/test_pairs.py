from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceaudit.data import pairing
from faceaudit.data.dataset import Dataset
from faceaudit.data.pairing import extra_impostor_pairs, make_pairs
from faceaudit.data.pairs import keep_faces, people_in_pairs, read_pairs, with_folds
from faceaudit.errors import UserError
from tests.miniatures import write

FACES = pd.DataFrame(
    {
        "path": [f"lfw/{name}/{name}_000{shot}.png" for name in ("Ann_Lée", "Bob") for shot in (1, 2)],
        "identity": ["Ann_Lée", "Ann_Lée", "Bob", "Bob"],
    }
)
PATHS = FACES["path"].tolist()
TABLE = f"path_a,path_b,genuine\n{PATHS[0]},{PATHS[1]},1\n{PATHS[1]},{PATHS[3]},0\n"
PLAIN = TABLE.partition("\n")[2]
TWO_LINES = "Ann_Lée_0001.png 1\nAnn_Lée_0002.png 1\nAnn_Lée_0002.png 0\nBob_0002.png 0\n"
LIST = "Ann_Lée\t1\t2\nAnn_Lée\t2\tBob\t2\n"


def read(folder, text, faces=FACES):
    return read_pairs(write(folder / "pairs.txt", text), faces)


def table_of(identities):
    return pd.DataFrame({"path": np.arange(len(identities)).astype(str), "identity": identities})


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffPairs\n" + TABLE.replace(",", ";").replace("path_a", "Path A").replace(";1", ";TRUE"),
        TABLE.replace("/", "\\"),
        TABLE.replace("lfw/", ""),
        TABLE.replace("lfw/", "C:/data/lfw/"),
        TABLE.replace("lfw/", "../lfw/").upper(),
        LIST,
        "1\n" + LIST,
        "\ufeff1\t1\r\n" + LIST.replace("\n", "\r\n\r\n"),
        LIST.replace("\t", "  "),
        "name,imagenum1,imagenum2,\nAnn_Lée,1,2,\nAnn_Lée,2,Bob,2\n",
        PLAIN,
        PLAIN.replace(",", " "),
        "\ufeffPairs\r\n# a b same\r\n" + PLAIN.replace(",", "\t").replace("\t0", "\t-1").replace("\n", "\r\n\r\n"),
        TWO_LINES,
        TWO_LINES.replace(" ", ";"),
    ],
    ids=range(16),
)
def test_saved_forms_give_the_same_pairs(tmp_path, text):
    expected = pd.DataFrame({"a": np.int32([0, 1]), "b": np.int32([1, 3]), "genuine": [True, False]})
    pd.testing.assert_frame_equal(read(tmp_path, text), expected)


def test_folds_come_from_the_header_the_runs_or_the_column(tmp_path):
    assert read(tmp_path, "3\t1\n" + LIST * 3)["fold"].tolist() == [0, 0, 1, 1, 2, 2]
    assert read(tmp_path, LIST * 10)["fold"].tolist() == np.repeat(range(10), 2).tolist()
    assert "fold" not in read(tmp_path, LIST * 11)
    named = TABLE.replace("genuine", "genuine,fold").replace(",1\n", ",1,B\n").replace(",0\n", ",0,a\n")
    assert read(tmp_path, named)["fold"].tolist() == [1, 0]


@pytest.mark.parametrize("labels", [np.repeat(range(1, 11), 2), [1] * 20], ids=["CALFW", "CPLFW"])
def test_each_fold_of_a_two_line_list_has_a_run_of_either_kind(tmp_path, labels):
    text = (
        "".join(f"{PATHS[0]} {label}\n{PATHS[1]} {label}\n" for label in labels) + f"{PATHS[0]} 0\n{PATHS[2]} 0\n" * 20
    )
    pairs = read(tmp_path, text)
    assert pairs["genuine"].tolist() == [True] * 20 + [False] * 20
    assert pairs["fold"].tolist() == np.repeat(range(10), 2).tolist() * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10\t300\n" + LIST, "announces 6,000 pairs but 2 follow"),
        (LIST + "Bob\t1\n", "row 3: 'Bob.t1' is neither"),
        (LIST + "Bob\t1\t3\n", "row 3: path_b 'Bob/Bob_0003.jpg' is not among the faces"),
        (TABLE.replace("lfw/Bob", "other/Bob"), "row 3: path_b .* is not among the faces"),
        (TABLE.replace(",0", ",1"), "row 3: genuine 'True' contradicts"),
        (TABLE.replace(PATHS[3], ""), "row 3: path_b .empty."),
        (TABLE.replace("genuine", "same"), "no column 'genuine'"),
        (TWO_LINES + "Bob_0001.png 0\n", "row 5: image 'Bob_0001.png' needs its partner"),
        (TWO_LINES.partition("\n")[2] + "Bob_0001.png 0\n", "row 1: image .* needs its partner"),
        (PLAIN + PLAIN.replace(",0", ",2"), "row 4: genuine '2' is neither"),
        (PLAIN.replace(",1", ",") + PLAIN, "row 1: genuine .empty."),
        ("left,right,label\n" + PLAIN, "no column 'path_a'"),
        ("Bob\t1\t2\n", "no impostor pairs"),
        ("<html><body>Quota exceeded", "web page"),
    ],
    ids=lambda value: value[-20:],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_name_that_fits_two_faces_is_refused(tmp_path):
    faces = pd.concat([FACES, FACES.assign(path="copy/" + FACES["path"])], ignore_index=True)
    assert read(tmp_path, TABLE, faces)["b"].tolist() == [1, 3]
    with pytest.raises(UserError, match="fits several faces"):
        read(tmp_path, LIST, faces)


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.sampled_from(["a", "b", "c", None]), max_size=12), st.randoms(use_true_random=False))
def test_all_pairs_and_subsets_match_plain_loops(identities, random):
    identities = ["a", *(name for row, name in enumerate(identities) if identities[:row].count(name) < 3), "b", "a"]
    known = [row for row, name in enumerate(identities) if name]
    expected = [[a, b, identities[a] == identities[b]] for a, b in combinations(known, 2)]
    faces = table_of(identities)
    pairs = make_pairs(faces, 0)
    assert pairs.to_numpy().tolist() == expected

    keep = np.array([random.random() < 0.7 for _ in identities])
    kept = keep_faces(Dataset(faces, Path(), pairs), keep)
    paths = kept.faces["path"]
    assert [[int(paths[a]), int(paths[b]), same] for a, b, same in kept.pairs.to_numpy().tolist()] == [
        pair for pair in expected if keep[pair[0]] and keep[pair[1]]
    ]


@pytest.mark.parametrize(
    ("identities", "message"),
    [
        ([None, None], "no identities"),
        (["a", "b"], "no genuine pairs"),
        (["a", "a"], "no impostor pairs"),
        (["a", "b"] * 7000, "limit is 40,000,000"),
    ],
)
def test_all_pairs_refuses(identities, message):
    with pytest.raises(UserError, match=message):
        make_pairs(table_of(identities), 0)


@pytest.mark.parametrize("known", [True, False])
def test_folds_keep_each_person_together(known):
    people = np.arange(120) // 3
    faces = table_of(people.astype(str))
    pairs = make_pairs(faces, 0)
    if not known:
        faces["identity"] = None
        assert people_in_pairs(pairs, faces).tolist() == people.tolist()
    folded = with_folds(pairs, faces, seed=0)
    genuine, impostors = folded[folded["genuine"]], folded[~folded["genuine"]]
    of_person = genuine.groupby(people[genuine["a"]])["fold"]
    assert of_person.nunique().max() == 1
    assert genuine["fold"].value_counts().tolist() == [12] * 10
    own = of_person.first().to_numpy()[people]
    assert ((impostors["fold"] == own[impostors["a"]]) | (impostors["fold"] == own[impostors["b"]])).all()
    assert np.ptp(impostors["fold"].value_counts()) < 0.1 * len(impostors) / 10
    assert folded.equals(with_folds(pairs, faces, seed=0))
    assert not folded.equals(with_folds(pairs, faces, seed=1))
    assert with_folds(folded, faces, seed=1) is folded


def test_a_pair_listed_as_both_kinds_is_refused(tmp_path):
    with pytest.raises(UserError, match="row 4: genuine 'False' contradicts an earlier row"):
        read(tmp_path, f"{TABLE}{PATHS[1]},{PATHS[0]},0\n", FACES.assign(identity=None))


def test_people_with_many_photos_count_no_more_than_the_others():
    people = np.repeat(np.arange(43), [5] * 40 + [200, 12, 6])
    pairs = make_pairs(table_of(people.astype(str)), 0)
    assert not pairs.duplicated().any() and (pairs["a"] < pairs["b"]).all()
    genuine, impostors = (people[pairs.loc[pairs["genuine"] == kind, ["a", "b"]]] for kind in (True, False))
    assert np.bincount(genuine[:, 0]).tolist() == [10] * 43
    assert np.bincount(impostors.ravel()) == pytest.approx(42 * 25, rel=0.1)
    assert len(np.unique(pairs[["a", "b"]])) > 0.98 * len(people)


def test_people_with_equally_many_photos_keep_all_their_pairs():
    assert len(make_pairs(table_of(np.repeat(list("abc"), 20)), 0)) == 60 * 59 // 2


def test_many_faces_get_an_even_seeded_draw(monkeypatch):
    monkeypatch.setattr(pairing, "MOST_IMPOSTORS", 100_000)
    faces = table_of((np.arange(30_000) // 2).astype(str))
    pairs = make_pairs(faces, 0)
    impostors = pairs[~pairs["genuine"]]
    assert pairs["genuine"].sum() == 15_000 and len(impostors) == pytest.approx(100_000, rel=0.01)
    assert np.bincount(impostors[["a", "b"]].to_numpy().ravel() // 3000) == pytest.approx(20_000, rel=0.03)
    assert pairs.equals(make_pairs(faces, 0)) and not pairs.equals(make_pairs(faces, 1))


def test_further_impostors_are_new_and_among_the_listed_faces():
    faces = table_of([*"aabbcc", None])
    listed = pd.DataFrame({"a": [0, 2, 3], "b": [1, 0, 6], "genuine": [True, False, False]})
    assert extra_impostor_pairs(listed, faces, 0)[["a", "b"]].to_numpy().tolist() == [[0, 3], [1, 2], [1, 3]]
