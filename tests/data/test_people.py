"""A folder for each person, and the table that describes the people."""

import pandas as pd
import pytest

from faceaudit.config import parse_study
from faceaudit.data.people import with_people
from faceaudit.data.readers import read_dataset
from faceaudit.errors import UserError
from faceaudit.plan.plan import Plan
from faceaudit.steps.data import Faces, Groups
from tests.miniatures import write

PHOTOS = ["007/1.jpg", "007/2024/IMG_2.HEIC", "Ann_Le\u0301e/1.png", "bob/1.jpg"]
CLEAN = "identity,gender\n007,male\nAnn_Lée,female\nbob,male\n"


def read(folder, text, photos=PHOTOS):
    for name in photos:
        write(folder / "photos" / name, "")
    return with_people(read_dataset("table", folder / "photos"), write(folder / "people.csv", text))


def examples(dataset):
    return dict(zip(dataset.notes["what"], dataset.notes["examples"], strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("007", "7").replace("Ann_Lée", "ann  lée").replace("bob", "BOB"),
        CLEAN.replace("007", "7.0") + "bob,Male\n,\n",
        "Our volunteers\n\n" + CLEAN.replace("identity", "Name").replace(",", ";"),
        "id,name,gender\n1,007,M\n2,Ann Lée,female\n3,bob,male\n",
    ],
    ids=range(5),
)
def test_saved_forms_give_the_same_faces(tmp_path, text):
    faces = read(tmp_path, text).faces
    assert faces["path"].tolist() == PHOTOS
    assert faces["identity"].tolist() == ["007", "007", "Ann_Lée", "bob"]
    assert faces["gender"].tolist() == ["male", "male", "female", "male"]


def test_whatever_is_missing_or_left_out_is_counted(tmp_path):
    others = ["loose.jpg", "bob/1.mov", "bob/._1.jpg", "audit/study.yaml", "audit/figures/det.png"]
    dataset = read(tmp_path, CLEAN.replace("bob", "eve").replace("007,male", "7,") + ",male\n", PHOTOS + others)
    assert dataset.faces["gender"].notna().tolist() == [False, False, True, False]
    assert list(examples(dataset).values()) == ["loose.jpg", "bob/1.mov", "row 5", "bob", "eve", "7 = 007", "007"]


def test_an_exact_name_goes_before_a_near_one(tmp_path):
    faces = read(tmp_path, CLEAN + "7,female\n", [*PHOTOS, "7/1.jpg"]).faces
    assert faces.groupby("identity")["gender"].first()[["007", "7"]].tolist() == ["male", "female"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("007", "7"), "whether '7' is '007' or '07'"),
        (CLEAN + "bob,female\n", "row 5: identity 'bob' is also listed above"),
        ("identity,gender\neve,female\n", "nobody in its column 'identity', such as 'eve', is among"),
        ("id,name,gender\n7,bob,male\n", "both 'name' and 'id'"),
        (CLEAN.replace("identity", "who"), "no column 'identity'"),
    ],
    ids=range(5),
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, [*PHOTOS, "07/1.jpg"])


@pytest.mark.parametrize("column", ["path", "File", "filename", "image"])
def test_a_face_table_and_its_people_fill_each_others_gaps(tmp_path, column):
    write(tmp_path / "a.jpg", "")
    rows = f"{column},identity,gender\na.jpg,bob,\nb.jpg,eve,female\nc.jpg,,male\n"
    dataset = read_dataset("table", write(tmp_path / "faces.csv", rows))
    pd.DataFrame({"identity": ["bob"], "gender": ["M"], "age": [31]}).to_excel(tmp_path / "people.xlsx")
    faces = with_people(dataset, tmp_path / "people.xlsx").faces.fillna("")
    assert faces.to_numpy().tolist() == [
        ["a.jpg", "bob", "male", "31"],
        ["b.jpg", "eve", "female", ""],
        ["c.jpg", "", "male", ""],
    ]
    with pytest.raises(UserError, match="gives 'eve' the gender 'male', but the faces say 'female'"):
        with_people(dataset, write(tmp_path / "people.csv", "identity,gender\neve,male\n"))


def test_a_study_joins_the_people_and_cuts_bands_only_when_it_counts_groups(tmp_path):
    read(tmp_path, "identity,age\n007,17\nAnn_Lée,18\nbob,70\n")

    def plan(by):
        photos = {"path": str(tmp_path / "photos"), "attributes": str(tmp_path / "people.csv")}
        task = {"datasets": {"photos": [by]}, "models": {"sface": {"model": "sface"}}}
        return Plan(parse_study({"output": str(tmp_path), "datasets": {"photos": photos}, "verification": task}, ""))

    step = Faces.of(plan("age:18"), "photos")
    assert step == Faces.of(plan("age:30"), "photos")
    faces = step.read().faces
    assert faces["age"].tolist() == ["17", "17", "18", "70"]
    groups = Groups.of(plan("age:18"), "verification", "photos").count(faces)
    assert groups[["by", "group", "people"]].to_numpy().tolist() == [["age", "under 18", 1], ["age", "18 and over", 2]]
