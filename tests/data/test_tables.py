"""Face tables as people save them give the clean table's result, or a message that names the cause."""

import csv
import io
import unicodedata
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceaudit.data.dataset import LANDMARKS, encoded_images
from faceaudit.data.faces import check_groups
from faceaudit.data.formats.names import column_name
from faceaudit.data.formats.tables import read_table
from faceaudit.data.readers import read_dataset
from faceaudit.errors import UserError
from tests.miniatures import lines, write

ROWS = [
    ["path", "identity", "gender", "region", "glasses"],
    ["my fotós/a.jpg", "007", "female", "NA", "yes"],
    ["my fotós/b.jpg", "007", "female", "NA", "no"],
    ["my fotós/c.jpg", "7", "male", "South Asia", "yes"],
    ["my fotós/d.jpg", "7", "male", "South Asia", "no"],
    ["my fotós/e.jpg", "010", "female", "South Asia", "yes"],
    ["my fotós/f.jpg", "010", "female", "South Asia", "no"],
]
CLEAN = lines(ROWS, ",")
SAVED = {
    "clean": CLEAN,
    "semicolons": lines(ROWS, ";"),
    "tabs": lines(ROWS, "\t"),
    "bars": lines(ROWS, "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": lines(ROWS, ",", "\r\n"),
    "old Mac line ends": lines(ROWS, ",", "\r"),
    "no final line end": CLEAN.rstrip(),
    "title": 'Faces; spring, 2024\n\n"Made by","A. ""B"" C"\n' + CLEAN,
    "padded title": "Faces;;;;\n;;;;\n" + lines(ROWS, ";"),
    "sep line": "sep=;\n" + lines(ROWS, ";"),
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,,\n  \n"),
    "comment": CLEAN.replace("no\n", "no\n# checked\n"),
    "header case": CLEAN.replace("path,identity,gender", " Path,IDENTITY , Gender"),
    "label case": CLEAN.replace("female", "FEMALE", 1).replace("female", "Female").replace("Asia", "asia", 1),
    "initials": CLEAN.replace("female", "F", 1),
    "stray spaces": lines(ROWS, " , ").replace("South Asia", "South\N{NO-BREAK SPACE} Asia", 1),
    "quotes after spaces": lines([[f'"{cell}"' for cell in row] for row in ROWS], ", "),
    "truth values": CLEAN.replace("yes", "TRUE", 1).replace("no\n", "0\n", 1),
    "backslashes": CLEAN.replace("/", "\\"),
    "leading dot": CLEAN.replace("my ", "./my "),
    "path case": CLEAN.replace("my fotós/a.jpg", "My Fotós/A.JPG"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "delimiter after rows": lines(ROWS[:1], ",") + lines(ROWS[1:], ",", ",\n"),
    "delimiter after header": lines(ROWS[:1], ",", ",\n") + lines(ROWS[1:], ","),
    "pandas index": pd.DataFrame(ROWS[1:], columns=ROWS[0]).to_csv(),
    "repeated row": CLEAN + lines(ROWS[1:2], ","),
}


@pytest.fixture
def folder(tmp_path):
    for row in ROWS[1:]:
        write(tmp_path / row[0], row[0])
    return tmp_path


def read(folder, content, name="faces.csv"):
    return read_dataset("table", write(folder / name, content))


def as_rows(faces):
    return [list(faces.columns), *faces.to_numpy().tolist()]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_clean_table(folder, form):
    dataset = read(folder, SAVED[form])
    assert as_rows(dataset.faces) == ROWS
    assert encoded_images(dataset.faces, dataset.root)(5) == "my fotós/f.jpg".encode()


def test_workbook_with_a_cover_a_title_and_formatted_zeros(folder):
    rows = [["Our faces"], [], ROWS[0], *([row[0], int(row[1]), *row[2:]] for row in ROWS[1:])]
    book = workbook(folder / "faces.XLSX", cover=[["About", "this file"]], faces=rows)
    for row in (4, 5, 8, 9):
        book["faces"].cell(row, 2).number_format = "000"
    book.save(folder / "faces.XLSX")
    assert as_rows(read_dataset("table", folder / "faces.XLSX").faces) == ROWS


def test_a_table_spread_over_sheets_is_not_read_in_part(folder):
    workbook(folder / "faces.xlsx", women=ROWS[:3], men=[ROWS[0], *ROWS[3:5]])
    with pytest.raises(UserError, match="sheets 'women' and 'men'"):
        read_dataset("table", folder / "faces.xlsx")


def test_parquet_with_typed_columns(folder):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0], index=[9, 3, 5, 1, 2, 7]).astype({"gender": "category"})
    frame.assign(Age=[30.0, np.nan, 41, 41, 5, 5], embedding=[[0.5]] * 6).to_parquet(folder / "faces.parquet")
    faces = read_dataset("table", folder / "faces.parquet").faces
    assert faces.pop("age").fillna("none").tolist() == ["30", "none", "41", "41", "5", "5"]
    assert as_rows(faces) == ROWS


def test_changes_to_a_table_are_counted(folder):
    text = CLEAN.replace("female", "Female", 1).replace("South Asia", "#N/A", 2).replace(",010,", ",unknown,")
    notes = read(folder, text + "my fotós/b.jpg,007,female,NA,no\n").notes
    assert dict(zip(notes["what"], notes["count"], strict=True)) == {
        "faces without an identity": 2,
        "gender labels read as another spelling": 1,
        "faces with no region label": 2,
        "repeated rows, read once": 1,
    }


def test_a_missing_image_stays_in_the_table(folder):
    (folder / ROWS[1][0]).unlink()
    dataset = read(folder, CLEAN)
    assert as_rows(dataset.faces) == ROWS
    with pytest.raises(FileNotFoundError):
        encoded_images(dataset.faces, dataset.root)(0)


def test_absolute_paths_and_paths_above_the_table(folder):
    faces = read(folder, f"path\n{folder}/my fotós/a.jpg\n..\\my fotós\\b.jpg\n", "lists/faces.csv").faces
    assert faces["path"].tolist() == [f"{folder}/my fotós/a.jpg", "../my fotós/b.jpg"]
    assert faces["identity"].isna().all()


def test_landmarks_with_decimal_commas_and_no_internal_columns(folder):
    header = ["path", "_file", *(name[1:].upper() for name in LANDMARKS)]
    rows = [header, [ROWS[1][0], "x", *(f"{value},5" for value in range(10))], [ROWS[2][0], "y", *[""] * 10]]
    faces = read(folder, lines(rows, ";")).faces
    np.testing.assert_array_equal(faces[LANDMARKS], [np.arange(10) + 0.5, [np.nan] * 10])
    assert list(faces.columns) == ["path", "identity", "file", *LANDMARKS]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.csv", "", "is empty"),
        ("f.csv", "path,identity\n\n", "no rows"),
        ("f.csv", CLEAN.replace("path", "paths"), "no column 'path'; did you mean 'paths'"),
        ("f.csv", CLEAN.replace("region", "Gender"), "2 columns are called 'gender'"),
        ("f.csv", CLEAN.encode("cp1252"), "not UTF-8"),
        ("f.csv", CLEAN.encode("utf-16"), "not UTF-8"),
        ("f.csv", b"path\n" + b"a.jpg\n" * 5000 + b"\xe9.jpg\n", "not UTF-8"),
        ("f.csv", "\n<!DOCTYPE html><html><title>Quota exceeded</title>", "web page"),
        ("f.csv", CLEAN.replace("male,South Asia", "male,Asia, South", 1), "row 4: 6 cells.*quotes"),
        ("f.csv", lines(ROWS[:1], ",") + lines(ROWS[1:2], ",", ",\n") + "a,b,c,d,e,f\n", "row 3: 6 cells"),
        ("f.csv", CLEAN[:-12], "row 7: 4 cells"),
        ("f.csv", CLEAN.replace("yes", '"yes', 1), "row 2: a quotation mark is not closed"),
        ("f.csv", "Title\n" + CLEAN + "\n \nTotal,6,,,\n", "row 11: path 'Total' is not an image"),
        ("f.csv", CLEAN + ",8,male,NA,no\n", "row 8: path .* names no image"),
        ("f.csv", CLEAN + "my fotós\\a.jpg,007,male,NA,no\n", "row 8.*listed above with other labels"),
        ("f.csv", CLEAN.replace("my ", "C:\\my "), "none of its 6 images exists"),
        ("f.csv", CLEAN.replace(",007,", ",1.23457E+11,"), "rounded identity"),
        ("f.csv", CLEAN.replace(",007,", ",Ann,").replace(",7,", ",ANN,"), "differ only in letter case"),
        ("f.csv", "path," + ",".join(f"c{n}" for n in range(2000)) + "\n", "limit is 2,000"),
        ("f.xlsx", CLEAN, "not an Excel workbook"),
        ("f.parquet", CLEAN, "not a Parquet file"),
        ("f.ods", CLEAN, "save it as .xlsx"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_faults_are_named(folder, name, content, message):
    with pytest.raises(UserError, match=message) as error:
        read(folder, content, name)
    assert name in str(error.value)


@pytest.mark.parametrize("name", ["faces.csv", "faces.parquet", "faces.xlsx"])
def test_row_limit(tmp_path, name):
    frame = pd.DataFrame(ROWS[1:], columns=ROWS[0])
    getattr(frame, {"csv": "to_csv", "parquet": "to_parquet", "xlsx": "to_excel"}[name[6:]])(tmp_path / name)
    assert len(read_table(tmp_path / name, ["path"], limit=6)) == 6
    with pytest.raises(UserError, match="more than 5 rows"):
        read_table(tmp_path / name, ["path"], limit=5)


@pytest.mark.parametrize("form", ["clean", "semicolons", "tabs", "padded title", "pandas index"])
def test_header_is_found_without_knowing_its_names(tmp_path, form):
    assert as_rows(read_table(write(tmp_path / "t.csv", SAVED[form]))) == ROWS


def test_column_names():
    names = [column_name(name) for name in (" Skin  Tone ", "Path A", "GROUP-B", "# score", "_offset")]
    assert names == ["skin tone", "path_a", "group_b", "score", "offset"]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    rows=st.lists(st.lists(st.text('ab01 ,;|\t"é\\#', max_size=6), min_size=3, max_size=3), min_size=1, max_size=6),
    delimiter=st.sampled_from(",;\t|"),
    end=st.sampled_from(["\n", "\r\n"]),
    above=st.sampled_from(["", "\ufeff", "A title, with; marks\n\n"]),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter, end, above):
    rows = [[str(number), *(cell.strip() for cell in row)] for number, row in enumerate(rows)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows([["Path", "x", "y", "z"], *rows])
    path = write(tmp_path_factory.mktemp("table") / "t.csv", above + text.getvalue())
    assert as_rows(read_table(path, ["path"]).fillna("")) == [["path", "x", "y", "z"], *rows]


def people(**columns):
    """Twenty people with two photos each."""
    numbers = np.arange(40) // 2
    return pd.DataFrame(
        {"path": np.arange(40).astype(str), "identity": numbers.astype(str), "gender": np.where(numbers % 2, "f", "m")}
    ).assign(**columns)


ONE_SLIP = ["north"] * 21 + ["south"] * 19


@pytest.mark.parametrize(
    ("faces", "by", "message"),
    [
        (people(), "gendre", "did you mean 'gender'"),
        (people(), "gender+race", "no column 'race'; there is only 'gender'"),
        (people(), "identity", "not an attribute"),
        (people(race="Asian"), "race", "a single group, 'Asian'"),
        (people(race=None), "race", "is empty"),
        (people(site=["all"] * 20 + ["some"] * 20), "site", "names the total"),
        (people(region=ONE_SLIP), "region", "person '10' is in two groups of 'region', 'north' and 'south'"),
        (people(race=["a", "b"] * 20), "gender+race", "so are 19 more"),
        (people(band=["03. Sep"] * 20 + ["20-29"] * 20), "band", "holds dates"),
        (people(age=["44077"] * 20 + ["20"] * 20), "age", "holds dates"),
        (pd.DataFrame({"x": np.arange(501).astype(str)}), "x", "limit is 500"),
    ],
)
def test_unusable_groups(faces, by, message):
    with pytest.raises(UserError, match=message):
        check_groups(faces, [by], "faces.csv")


@pytest.mark.parametrize(
    "columns",
    [
        {"age": ["30"] * 21 + ["31"] * 19},
        {"photo_region": ONE_SLIP},
        {"booth": ["left", "right"] * 20},
        {"taken": ["2020-01-02", "2021-03-04"] * 20},
    ],
)
def test_attributes_of_the_photo_may_vary_within_a_person(columns):
    assert check_groups(people(**columns), [*columns, "gender"], "faces.csv") is None


def test_age_bands_that_a_workbook_made_dates(folder):
    rows = [["path", "age"], [ROWS[1][0], datetime(2020, 9, 3)], [ROWS[2][0], "20-29"]]
    workbook(folder / "faces.xlsx", faces=rows)
    with pytest.raises(UserError, match=r"holds dates.*2020-09-03"):
        check_groups(read_dataset("table", folder / "faces.xlsx").faces, ["age"], "faces.xlsx")


def test_london(real_data):
    faces = read_dataset("table", real_data / "london/faces.csv").faces
    check_groups(faces, ["gender", "ethnicity", "view", "age", "gender+ethnicity"], "london")
    assert (len(faces), faces["identity"].nunique(), faces["identity"][0]) == (612, 102, "001")


def test_real_dates_stop_only_an_audit_by_age(real_data):
    clean = read_dataset("fairface", real_data / "fairface").faces
    damaged = read_dataset("fairface", real_data / "fairface/saved_by_a_spreadsheet.csv").faces
    pd.testing.assert_frame_equal(damaged.drop(columns="age"), clean.drop(columns="age"))
    check_groups(clean, ["age"], "fairface")
    check_groups(damaged, ["gender", "race"], "fairface")
    with pytest.raises(UserError, match="'03-Sep', 'Oct-19'"):
        check_groups(damaged, ["gender+age"], "fairface")
