import numpy as np
import pandas as pd
import pytest

from faceaudit.data.bands import cut_into_bands
from faceaudit.data.dataset import Notes
from faceaudit.errors import UserError
from faceaudit.metrics.frames import groupings
from faceaudit.steps.data import Groups


def cut(values, edges=None, name="age", notes=None, **options):
    faces = pd.DataFrame({name: pd.Series(values, dtype="str")})
    return cut_into_bands(faces, [name], edges and {name: edges}, "faces", notes or Notes(), **options)[name]


@pytest.mark.parametrize(
    ("values", "edges", "bands"),
    [
        ([17, 18, 29, 30, 50], (18, 30, 50), ["under 18", "18 to 29", "18 to 29", "30 to 49", "50 and over"]),
        (["29,5", 30], (18, 30), ["18 to under 30", "30 and over"]),
        ([0, 1, 2], (1, 2), ["under 1", "1", "2 and over"]),
        ([-40, -30, "\u221211"], (-30, -10), ["under \u221230", "\u221230 to \u221211", "\u221230 to \u221211"]),
    ],
)
def test_a_band_includes_its_lower_edge(values, edges, bands):
    assert cut(values, edges, name="value").tolist() == bands


def test_what_stands_for_an_unknown_age_is_counted_and_in_no_band():
    bands = cut([20, -1, 999, "NA", "declined", "NA", None], (18,), notes=(notes := Notes()))
    assert bands.notna().tolist() == [True] + [False] * 6
    assert notes.table()["count"].tolist() == [5]


@pytest.mark.parametrize("values", [[20, "60+"], [20, "25 years"], [20, "1,234"], ["20-29", "30-39"], ["old", "young"]])
def test_text_that_is_no_number_is_refused(values):
    with pytest.raises(UserError, match="cannot be cut into bands"):
        cut(values, (18,))


@pytest.mark.parametrize(
    ("name", "values", "bands"),
    [
        ("age", range(20, 70), ["18 to 29", "30 to 39", "40 to 49", "50 to 59", "60 and over"]),
        ("age", range(2, 18), ["under 5", "5 to 8", "9 to 12", "13 and over"]),
        ("height", range(150, 198), ["under 161", "161 to 172", "173 to 184", "185 and over"]),
        ("blur", np.arange(1, 101) / 125, ["under 0.2", "0.2 to under 0.4", "0.4 to under 0.6", "0.6 and over"]),
    ],
)
def test_many_numbers_get_bands_and_a_note(name, values, bands):
    found = cut(list(values), name=name, notes=(notes := Notes()))
    assert found.unique().tolist() == bands
    edges = notes.table()["what"].item().split(f"--by {name}:")[1].partition(";")[0]
    assert cut(list(values), tuple(map(float, edges.split(","))), name).equals(found)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("skin type", range(1, 11)),
        ("skin type", range(1, 37)),
        ("age", range(9)),
        ("site_id", range(100, 400, 3)),
        ("school", [f"{number:03d}" for number in range(50, 150)]),
        ("age", [*range(20, 35), *["25-32", "38-43"] * 20]),
    ],
)
def test_codes_and_bands_stay_groups(name, values):
    assert cut(list(values), name=name).tolist() == list(map(str, values))


@pytest.mark.parametrize("edges", [(9, 18, 100), (-30, -10, 0, 0.25, 0.5)])
def test_the_measures_list_bands_in_their_order(edges):
    bands = cut([*edges[::-1], -99], edges, name="value")
    assert groupings(bands.to_frame(), "value")[1].names == bands.cat.categories.tolist()


def test_both_faces_of_a_pair_get_the_same_bands():
    pairs = pd.DataFrame({"age_a": ["17", "40", None], "age_b": ["18", "17", "90"]}, dtype="category")
    found = cut_into_bands(pairs, ["age"], {"age": (18,)}, "scores", Notes())
    assert found["age_a"].cat.codes.tolist() == [0, 1, -1]
    assert found["age_b"].tolist() == ["18 and over", "under 18", "18 and over"]


def test_groups_are_counted_in_bands_and_a_target_keeps_its_classes():
    ages = [str(age) for age in range(10, 40)]
    faces = pd.DataFrame({"path": ages, "identity": ages, "age": ages, "sex": ["f", "m"] * 15}, dtype="str")

    def sizes(by, **settings):
        return Groups(task="classification", dataset="set", by=[by], **settings).count(faces)[["group", "faces"]]

    assert sizes("sex+age", edges={"age": (18,)}).to_numpy().tolist() == [
        ["f+under 18", 4],
        ["f+18 and over", 11],
        ["m+under 18", 4],
        ["m+18 and over", 11],
    ]
    assert sizes("age")["faces"].tolist() == [8, 12, 10]
    assert sizes("age", target="age", classes=ages)["group"].tolist() == ages
    assert sizes("age", target="age", classes=ages, edges={"age": (18,)})["faces"].tolist() == [8, 22]
