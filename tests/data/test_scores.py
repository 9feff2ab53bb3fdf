import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceaudit.data.dataset import Notes
from faceaudit.data.scores import read_scores
from faceaudit.errors import UserError
from tests.miniatures import lines, write

ROWS = [
    ["score", "genuine", "group_a", "group_b", "identity_a", "identity_b", "fold"],
    [0.9, 1, "NA", "NA", "01", "01", 1],
    [0.75, 1, "EU", "EU", "1", "1", 2],
    [0.8, 1, "EU", "EU", "2", "2", 1],
    [-0.125, 0, "NA", "EU", "01", "1", 2],
    [0.25, 0, "EU", "EU", "2", "1", 1],
]
CLEAN = lines(ROWS, ",")


def read(folder, text, **options):
    return read_scores(write(folder / "scores.csv", text), **{"distance": False, "by": ["group"], **options})


def with_flags(true, false):
    return lines([ROWS[0], *([row[0], true if row[1] else false, *row[2:]] for row in ROWS[1:])], ",")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        lines(ROWS, ";").replace(".", ","),
        lines([[f'"{cell}"'.replace(".", ",") for cell in row] for row in ROWS], ","),
        "\ufeffVendor scores\n\n" + CLEAN.replace("score,genuine,group_a", "Score, Genuine, Group A") + ",,,,,,\n",
        CLEAN.replace("EU,EU", "eu , EU", 1),
        CLEAN.replace("-", "\N{MINUS SIGN}").replace("0.9", "+9E-1"),
        with_flags("TRUE", "False"),
        with_flags("yes", "NO"),
        with_flags("1.0", "0.0"),
        with_flags("genuine", "Impostor"),
    ],
    ids=range(10),
)
def test_saved_forms_give_the_same_pairs(tmp_path, text):
    pairs = read(tmp_path, text)
    assert pairs[ROWS[0]].to_numpy().tolist() == ROWS[1:]
    assert pairs["genuine"].dtype == bool
    assert pairs["group_a"].dtype == pairs["group_b"].dtype == "category"


@pytest.mark.parametrize("name", ["scores.parquet", "scores.xlsx"])
def test_typed_files(tmp_path, name):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0]).astype({"genuine": bool})
    (frame.to_parquet if name.endswith("parquet") else frame.to_excel)(tmp_path / name)
    assert read_scores(tmp_path / name, distance=False)[ROWS[0]].to_numpy().tolist() == ROWS[1:]


def test_what_numpy_saves(tmp_path):
    text = io.StringIO()
    np.savetxt(text, [[0.9, 1, 12], [0.1, 0, 3]], delimiter=",", header="score,genuine,group")
    assert read(tmp_path, text.getvalue()).to_numpy().tolist() == [[0.9, True, "12"], [0.1, False, "3"]]


def test_only_the_attributes_in_use_are_kept(tmp_path):
    text = "score,genuine,group,remark,model\n0.9,1,a,x,A\n0.1,0,b,y,A\n"
    assert list(read(tmp_path, text).columns) == ["score", "genuine", "group", "model"]
    assert "remark" in read(tmp_path, text, by=None)


def test_real_scores_in_both_directions(tmp_path, real_data):
    true, false = (np.loadtxt(real_data / f"scores/exp1_{kind}.txt") for kind in ("true", "false"))
    frame = pd.DataFrame({"score": np.r_[true, false], "genuine": np.arange(len(true) + len(false)) < len(true)})
    np.testing.assert_array_equal(read(tmp_path, frame.to_csv(), by=None)["score"], frame["score"])
    with pytest.raises(UserError, match="look like similarities"):
        read(tmp_path, frame.to_csv(), by=None, distance=True)
    distances = frame.assign(score=-frame["score"]).to_csv(sep=";", decimal=",")
    np.testing.assert_array_equal(read(tmp_path, distances, by=None, distance=True)["score"], frame["score"])
    with pytest.raises(UserError, match="look like distances"):
        read(tmp_path, distances, by=None)


def test_a_model_at_chance_is_not_refused(tmp_path):
    frame = pd.DataFrame({"score": np.random.default_rng(0).random(400), "genuine": [0, 1] * 200})
    assert [len(read(tmp_path, frame.to_csv(), by=None, distance=way)) for way in (False, True)] == [400, 400]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.75", "inf"), "row 3: score 'inf' is not a finite number"),
        (CLEAN.replace("0.75", "").replace("0.25", "inf"), "row 6: score 'inf' is not a finite"),
        (CLEAN.replace("0.75", "75%"), "row 3: score '75%' is not a number"),
        (CLEAN.replace("0.75", "0,75"), "row 3: 8 cells"),
        ('score,genuine,group\n"1,234",1,a\n987,0,b\n', "row 2: score '1,234' is ambiguous"),
        ("score;genuine;group\n1.234;1;a\n987;0;b\n", "row 2: score '1.234' is ambiguous"),
        (with_flags(1, "maybe"), "row 5 and 1 more: genuine 'maybe'"),
        (with_flags(0, 1), "contradicts the pair's identities"),
        (lines(ROWS[:4], ","), "no impostor pairs"),
        (lines([ROWS[0], *ROWS[4:]], ","), "no genuine pairs"),
        (CLEAN.replace("NA", "EU"), "a single group, 'EU'"),
        (CLEAN.replace("NA,EU", "EU,EU"), "person '01' is in two groups"),
        (CLEAN.replace("group", "groups"), "did you mean 'groups'"),
        (CLEAN.replace("identity_b", "other"), "only one of identity_a and identity_b"),
        ("score,group\n.9,a\n.1,b\n", "no column 'genuine'"),
        ("score,group,identity_a,identity_b\n.9,a,1,1\n.1,b,1,\n", "row 3: identity_b .empty. names nobody"),
        ("1 1 0.9 1\n1 2 0.1 0\n", "not in bob's order"),
        ("a.jpg b.jpg 1 0.9\na.jpg c.jpg 0 0.1\n", "not in bob's order"),
        ("1 1 x 0.9\n1 2 x 0.1\n1 2 0.1\n", "row 3: expected 4 fields"),
        ("1 2 0.1\n1 1 x 0.9\n1 2 x 0.1\n", "row 1: expected 4 fields"),
        ("one,other,same,similarity\n1,1,1,0.9\n1,2,0,0.1\n", "no column 'score'"),
        ("1 1 x 0.9\n1 2 x 0.1\n", "no column 'group'.*--people"),
        (CLEAN.replace("fold", "group"), "keep one form"),
        (CLEAN.replace(",2\n", ",\n", 1), "row 3: fold .empty."),
        ("score,genuine,group,model\n.9,1,a,A\n.1,0,b,A\n.1,1,a,B\n.9,0,b,B\n", "model 'B'.*--distance"),
        ("score,genuine,group,model\n.9,1,a,A\n.1,0,b,\n", "row 3: model .empty."),
    ],
    ids=lambda value: value[-24:],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_a_long_file_is_consistent_across_blocks(tmp_path):
    """Spellings and row numbers must not depend on where the parser's 8 MB blocks end."""
    padding = "x" * 400
    text = "score,genuine,group,remark\n \n" + f"0.9,1,Asian,{padding}\n" * 25_000 + "0.1,0,ASIAN,\n0.2,0,Black,\n"
    assert read(tmp_path, text)["group"].value_counts().to_dict() == {"Asian": 25_001, "Black": 1}
    with pytest.raises(UserError, match="row 25005: score 'x'"):
        read(tmp_path, text + "x,0,Black,\n")


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=8), st.sampled_from([(",", "."), (";", ",")]))
def test_scores_are_read_to_the_last_bit(tmp_path_factory, values, marks):
    frame = pd.DataFrame({"score": [0.5, *values] * 2, "genuine": np.repeat([True, False], len(values) + 1)})
    pairs = read(tmp_path_factory.mktemp("scores"), frame.to_csv(sep=marks[0], decimal=marks[1]), by=None, failed=1e31)
    pd.testing.assert_frame_equal(pairs, frame, check_exact=True)


@pytest.mark.parametrize("cell", ["", "NaN", "None"])
def test_a_missing_score_is_a_failed_comparison(tmp_path, cell):
    assert read(tmp_path, CLEAN.replace("0.75", cell))["score"].isna().tolist() == [False, True, False, False, False]


def score_matrix(decimals):
    """Every image of 12 people against every image, itself included, as many tools write it."""
    a, b = np.mgrid[:36, :36].reshape(2, -1)
    noise = np.random.default_rng(0).normal(0, 0.05, (36, 36))
    scores = np.where(a == b, 1, 0.6 * (a // 3 == b // 3) + (noise + noise.T).ravel()).round(decimals)
    names = {"identity_a": a // 3, "identity_b": b // 3, "path_a": a % 3, "path_b": b % 3}
    return pd.DataFrame({"score": scores, "genuine": a // 3 == b // 3, "group": a // 18, **names})


@pytest.mark.parametrize(
    ("columns", "decimals", "rows", "counts"),
    [
        ([], 1, 630, {"pairs of a photo": 36, "repeated pairs,": 630}),
        (["path_a", "path_b"], 7, 666, {"genuine pairs with a perfect": 36, "repeated pairs,": 630}),
        (["path_a", "path_b"], 1, 1296, {"genuine pairs with a perfect": 36}),
    ],
    ids=["named images", "fine scores", "coarse scores"],
)
def test_self_pairs_and_repeats_are_left_out_where_that_is_certain(tmp_path, columns, decimals, rows, counts):
    notes = Notes()
    assert len(read(tmp_path, score_matrix(decimals).drop(columns=columns).to_csv(index=False), notes=notes)) == rows
    found = notes.table()
    assert len(found) == len(counts)
    assert {start: found.loc[found["what"].str.startswith(start), "count"].item() for start in counts} == counts


PEOPLE = "identity,group\n01,NA\n1,EU\n2,EU\n"
COMPARED = [(a, b, score) for score, _, _, _, a, b, _ in ROWS[1:]]
FOUR = lines([(a, b, f"s{b}/1", score) for a, b, score in COMPARED], " ")


@pytest.mark.parametrize(
    "text",
    [
        FOUR,
        "\ufeff# claimed_id real_id test_label score\r\n" + FOUR.replace(" ", "  ").replace("\n", "\r\n\r\n"),
        "Scores\n" + FOUR.replace(" ", ";").replace(".", ","),
        lines([(a, 1, b, 1, score) for a, b, score in COMPARED], "\t"),
        lines([("identity_a", "identity_b", "score"), *COMPARED], ","),
        lines([("bio_ref_subject_id", "probe_subject_id", "score"), *COMPARED], ","),
    ],
    ids=["four columns", "comments", "semicolons", "five columns", "no genuine", "bob's CSV"],
)
def test_identities_and_a_table_of_people_give_the_same_pairs(tmp_path, text):
    pairs = read(tmp_path, text, people=write(tmp_path / "people.csv", PEOPLE))
    assert pairs[ROWS[0][:-1]].to_numpy().tolist() == [row[:-1] for row in ROWS[1:]]


def test_a_failure_in_the_first_row_of_a_list_is_no_title(tmp_path):
    pairs = read(tmp_path, "1,1,x,\n1,1,y,0.9\n1,2,z,0.1\n", by=None)
    np.testing.assert_array_equal(pairs["score"], [np.nan, 0.9, 0.1])


def test_bobs_csv_has_attributes_failures_and_attacks(tmp_path):
    header = "probe_template_id,probe_subject_id,probe_group,probe_attack_type,bio_ref_template_id,bio_ref_subject_id"
    rows = "1,a,x,,1,a,x,0.9\n1,a,x,,2,b,y,0.1\n2,b,y,None,2,b,y,nan\n3,b,y,print,2,b,y,0.2\n"
    pairs = read(tmp_path, f"{header},bio_ref_group,score\n{rows}", notes=(notes := Notes()))
    assert pairs[["genuine", "group_a", "group_b"]].to_numpy().tolist() == [
        [True, "x", "x"],
        [False, "y", "x"],
        [True, "y", "y"],
    ]
    np.testing.assert_array_equal(pairs["score"], [0.9, 0.1, np.nan])
    assert notes.table()["examples"].tolist() == ["row 5", "row 4"]


def test_people_who_are_missing_or_described_twice(tmp_path):
    people, notes = write(tmp_path / "people.csv", "identity,group\n01,NA\n1,EU\n9,EU\n"), Notes()
    pairs = read(tmp_path, FOUR, people=people, notes=notes)
    assert pairs["group_a"].isna().tolist() == [False, False, True, False, True]
    assert notes.table()["examples"].tolist() == ["2", "9"]
    with pytest.raises(UserError, match="both have 'group'"):
        read(tmp_path, CLEAN, people=people)
    with pytest.raises(UserError, match="have no identities"):
        read(tmp_path, "score,genuine\n.9,1\n.1,0\n", people=people)


@pytest.mark.parametrize(
    ("scale", "shift", "marker", "distance"), [(1, 0, -1, False), (3000, 2000, -1, False), (-1, 1.5, -999, True)]
)
def test_a_marker_of_failure_must_be_declared(tmp_path, scale, shift, marker, distance):
    genuine, failed = np.arange(200) % 2, np.arange(200) < 30
    scores = np.random.default_rng(0).normal(0.6 * genuine, 0.1) * scale + shift
    text = pd.DataFrame({"score": np.where(failed, marker, scores), "genuine": genuine}).to_csv()
    with pytest.raises(UserError, match=f"30 of the scores are exactly {marker},.* --failed {marker};"):
        read(tmp_path, text, by=None, distance=distance)
    pairs = read(tmp_path, text, by=None, distance=distance, failed=marker)
    np.testing.assert_array_equal(pairs["score"].abs(), np.where(failed, np.nan, np.abs(scores)))


@pytest.mark.parametrize("scores", [[-1, -1, 1, 1], np.linspace(-1.2, 1, 50).clip(-1)], ids=["decisions", "clipped"])
def test_a_real_score_of_minus_one_is_kept(tmp_path, scores):
    text = pd.DataFrame({"score": scores, "genuine": np.greater(scores, 0)}).to_csv()
    np.testing.assert_array_equal(read(tmp_path, text, by=None)["score"], scores)
