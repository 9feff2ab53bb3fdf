"""Each reader on a miniature in the distributed layout: labels must belong to the very image that they come with."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceaudit.data.dataset import LANDMARKS, encoded_images
from faceaudit.data.faces import check_groups
from faceaudit.data.readers import READERS, read_dataset
from faceaudit.data.readers.layout import files_outside
from faceaudit.data.splits import identity_leakage, split_faces
from faceaudit.errors import UserError
from tests import miniatures
from tests.miniatures import ETHNICITIES, FAIRFACE_RACES, write

# For each miniature: its number of faces, its groups, whether it has genders and identities, and some inner folders.
SETS = {
    "lfw": (24, None, True, True, ["lfw"]),
    "rfw": (48, ETHNICITIES, False, True, ["test", "test/data", "test/txts/Asian"]),
    "rfw_bin": (48, ETHNICITIES, False, False, ["RFW_test"]),
    "bupt_rec": (48, ETHNICITIES, False, True, ["Equalizedface", "Equalizedface/train.rec"]),
    "bupt_tree": (48, ETHNICITIES, False, True, ["race_per_7000"]),
    "bfw": (48, ("Asian", "Black", "Indian", "White"), True, True, ["uncropped-face-samples"]),
    "adience": (40, None, True, True, ["aligned"]),
    "cfd": (40, ("Asian", "Black", "Latino", "White", "Multiracial", "Indian"), True, True, ["CFD Version 3.0/Images"]),
    "fairface": (28, FAIRFACE_RACES, True, False, []),
    "utkface": (20, ("White", "Black", "Asian", "Indian", "Others"), True, False, ["UTKFace"]),
    "celeba": (40, None, True, True, ["Anno", "Img/img_align_celeba"]),
    "fhibe": (48, ("Africa", "Asia", "Europe", "several"), False, True, ["data", "data/raw/fhibe_downsampled"]),
    "celeba_kaggle": (40, None, True, False, ["img_align_celeba/img_align_celeba"]),
}


@pytest.fixture(scope="module", autouse=True)
def captions():
    """Write who is shown in place of each picture, so that an image's bytes are the truth about it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(miniatures.Person, "jpeg", lambda self, shot, **_: b"%d %d %d %d" % (*self, shot))
        yield


def shown(dataset):
    """Person, group and whether female, for each face."""
    with ThreadPoolExecutor(4) as pool:
        images = pool.map(encoded_images(dataset.faces, dataset.root), range(len(dataset.faces)))
        return np.array([image.split()[:3] for image in images]).astype(int).T


def make(name, folder, **sizes):
    return getattr(miniatures, f"write_{name}")(folder, **sizes)


def read(name, path, **options):
    return read_dataset(name.split("_")[0], path, **options)


def counts(dataset):
    return dict(zip(dataset.notes["what"], dataset.notes["count"], strict=True))


def edit(path, old, new, times=1):
    content = path.read_bytes().decode()
    assert old in content
    write(path, content.replace(old, new, times))


def assert_true_to_its_images(name, dataset):
    _, groups, has_gender, has_identity, _ = SETS[name]
    faces = dataset.faces
    person, group, female = shown(dataset)
    assert faces["path"].is_unique
    if groups:
        assert faces.filter(["race", "ethnicity", "ancestry"]).iloc[:, 0].tolist() == [
            groups[number] for number in group
        ]
    if has_gender:
        assert faces["gender"].tolist() == np.where(female, "female", "male").tolist()
    if has_identity:
        assert len(set(zip(person, faces["identity"], strict=True))) == len(set(person)) == faces["identity"].nunique()
    else:
        assert faces["identity"].isna().all()
    if dataset.pairs is not None:
        assert (dataset.pairs["genuine"] == (person[dataset.pairs["a"]] == person[dataset.pairs["b"]])).all()


@pytest.mark.parametrize("name", SETS)
def test_miniature_from_above_at_and_inside_its_folder(tmp_path, name):
    top = make(name, tmp_path / "my dätä [1]" / "archive")
    write(top / "__MACOSX/._1_0_0_20170116174525125.jpg", "")
    for path in (top.parent, top, *(top / inner for inner in SETS[name][4])):
        dataset = read(name, path)
        assert len(dataset.faces) == SETS[name][0]
        assert_true_to_its_images(name, dataset)
    assert dataset.aligned == (name in ("rfw_bin", "bupt_rec", "fairface", "utkface"))
    assert (dataset.pairs is not None) == (name in ("lfw", "rfw", "rfw_bin", "bfw"))
    if name in ("rfw", "celeba", "celeba_kaggle", "fhibe"):
        np.testing.assert_allclose(dataset.faces[LANDMARKS] - miniatures.LANDMARKS, 0, atol=0.5)


@settings(derandomize=True, deadline=None, max_examples=20, database=None)
@given(name=st.sampled_from(list(SETS)), people=st.integers(5, 7), images=st.integers(2, 4), seed=st.integers(0, 9))
def test_miniatures_of_other_sizes(tmp_path_factory, name, people, images, seed):
    path = make(name, tmp_path_factory.mktemp(name), people=people, images=images, seed=seed)
    assert_true_to_its_images(name, read(name, path))


@pytest.mark.parametrize("reader", READERS)
def test_a_folder_without_the_data_set(tmp_path, reader):
    write(tmp_path / "data.tar.gz", "")
    with pytest.raises(
        UserError, match="no folders with images" if reader == "table" else r"found no .*unpack data\.tar\.gz"
    ):
        read_dataset(reader, tmp_path)


@pytest.mark.parametrize("name", ["lfw", "rfw", "bfw", "adience", "fairface", "celeba"])
def test_a_missing_image_stays_but_all_missing_is_an_error(tmp_path, name):
    first, *others = sorted(make(name, tmp_path).rglob("*.jpg"))
    first.unlink()
    assert len(read(name, tmp_path).faces) == SETS[name][0]
    for image in others:
        image.unlink()
    with pytest.raises(UserError, match=r"(found no|none of the).* image"):
        read(name, tmp_path)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("lfw", "male_names.txt"),
        ("lfw", "pairs.txt"),
        ("rfw", "test/txts/Indian/Indian_lmk.txt"),
        ("bupt_rec", "train_balancedface.lst"),
        ("bfw", "bfw-v0.1.5-datatable.csv"),
        ("adience", "fold_3_data.txt"),
        ("fairface", "fairface_label_val.csv"),
        ("celeba", "Anno/list_attr_celeba.txt"),
        ("celeba", "Anno/identity_CelebA.txt"),
    ],
)
def test_a_quota_page_saved_as_labels(tmp_path, name, file):
    write(make(name, tmp_path) / file, "<!DOCTYPE html><html><head><title>Google Drive - Quota exceeded</title>")
    with pytest.raises(UserError, match=f"{file} is a web page"):
        read(name, tmp_path)


@pytest.mark.parametrize("edition", ["lfw_funneled", "lfw-deepfunneled/lfw-deepfunneled", "faces"])
def test_lfw_editions(tmp_path, edition):
    pairs = read("lfw", make("lfw", tmp_path, edition=edition)).pairs
    assert pairs["fold"].tolist() == np.repeat(range(10), 4).tolist()


def test_lfw_gender_lists_that_conflict_or_are_absent(tmp_path):
    edit(make("lfw", tmp_path) / "female_names.txt", "\r\n", "\r\nBob_No100001_0001\r\n???\r\n")
    dataset = read("lfw", tmp_path)
    assert set(dataset.faces["identity"][dataset.faces["gender"].isna()]) == {"Bob_No100001"}
    assert counts(dataset) == {
        "malformed entries in a gender list": 1,
        "people in both gender lists, left unlabelled": 1,
        "faces with no gender label": 3,
    }
    for file in tmp_path.glob("*.txt"):
        file.unlink()
    dataset = read("lfw", tmp_path)
    assert dataset.pairs is None
    assert "gender" not in dataset.faces


def test_the_search_stays_inside_the_data_set(tmp_path):
    make("lfw", tmp_path)
    write(tmp_path / "results.csv", "")
    (tmp_path / "calfw").mkdir()
    (tmp_path / "pairs.txt").rename(tmp_path / "calfw/pairs.txt")
    assert read("lfw", tmp_path / "lfw").pairs is None
    assert files_outside("lfw", tmp_path / "lfw") == [tmp_path / "female_names.txt", tmp_path / "male_names.txt"]
    assert files_outside("lfw", tmp_path) == []


def test_rfw_forms_hold_the_same_pairs(tmp_path):
    make("rfw", tmp_path / "images")
    make("rfw_bin", tmp_path / "bin_for_mxnet")
    listed = []
    for dataset in (read("rfw", tmp_path), read("rfw", tmp_path, form="bin")):
        image = encoded_images(dataset.faces, dataset.root)
        listed.append([(image(a), image(b), *rest) for a, b, *rest in dataset.pairs.itertuples(index=False)])
        assert dataset.aligned == (len(listed) == 2)
    assert listed[0] == listed[1]
    assert [pair[3] for pair in listed[0]] == np.tile(np.repeat(range(10), 2), 4).tolist()


def test_rfw_person_and_file_names_in_two_groups(tmp_path):
    data = make("rfw", tmp_path) / "test/data"
    african, asian = (min((data / group).iterdir()).name for group in ("African", "Asian"))
    for shot in (1, 2, 3):
        old = data / f"Asian/{asian}/{asian}_000{shot}.jpg"
        write(data / f"Asian/{african}/{african}_000{shot}.jpg", old.read_bytes())
        old.unlink()
    for file in (tmp_path / "test/txts/Asian").iterdir():
        write(file, file.read_text().replace(asian, african))
    dataset = read("rfw", tmp_path)
    _, group, _ = shown(dataset)
    assert (group[dataset.pairs["a"]] == group[dataset.pairs["b"]]).all()
    assert counts(dataset) == {"people with two ethnicity labels, kept as published": 1}
    check_groups(dataset.faces, ["ethnicity"], "rfw")


def test_rfw_list_cut_short(tmp_path):
    file = make("rfw", tmp_path) / "test/txts/Asian/Asian_pairs.txt"
    write(file, "".join(file.read_text().splitlines(keepends=True)[:-3]))
    with pytest.raises(UserError, match="get the whole file"):
        read("rfw", tmp_path)


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("train_balancedface.lst", None, "holds no groups"),
        ("train_balancedface.lst", lambda text: b"".join(text.splitlines(True)[1:]), "47 rows for the 48 images"),
        ("train_balancedface.lst", lambda text: b"".join(text.splitlines(True)[::-1]), "not that of its record"),
        ("Equalizedface/train.rec", lambda data: data[: len(data) // 2], "cut short"),
        ("Equalizedface/train.idx", None, "train.idx does not exist"),
    ],
)
def test_bupt_files_that_do_not_belong_together(tmp_path, file, change, message):
    path = make("bupt_rec", tmp_path) / file
    write(path, change(path.read_bytes())) if change else path.unlink()
    with pytest.raises(UserError, match=message):
        read("bupt", tmp_path)


def test_a_damaged_record_is_one_unreadable_image(tmp_path):
    dataset = read("bupt", make("bupt_rec", tmp_path))
    file = tmp_path / "Equalizedface/train.rec"
    write(file, b"oops" + file.read_bytes()[4:])
    image = encoded_images(dataset.faces, dataset.root)
    assert image(1) == b"300000 0 1 1"
    with pytest.raises(OSError, match="damaged"):
        image(0)


@pytest.mark.parametrize(
    "images", ["Users/jrobby/bfw/bfw-cropped-aligned", "bfw-faces-cropped/Users/jrobby/bfw/facescrops"]
)
def test_bfw_as_its_release_unpacks(tmp_path, images):
    release = make("bfw", tmp_path / "BFW-Release")
    inner = release / images
    inner.parent.mkdir(parents=True)
    (release / "uncropped-face-samples").rename(inner)
    for path in (tmp_path, release, inner, inner / "asian_females"):
        dataset = read("bfw", path)
        assert (dataset.root, len(dataset.faces)) == (inner, 48)
    assert release / "bfw-v0.1.5-datatable.csv" in files_outside("bfw", inner)


def test_a_users_own_folder_called_bfw_is_not_left(tmp_path):
    (tmp_path / "faces").mkdir()
    assert files_outside("bfw", make("bfw", tmp_path / "bfw")) == []


def test_bfw_folds_come_from_their_column(tmp_path):
    rows = (make("bfw", tmp_path) / "bfw-v0.1.5-datatable.csv").read_text().splitlines()[1:]
    assert read("bfw", tmp_path).pairs["fold"].tolist() == [int(row[0]) for row in rows]


def test_adience_second_edition_and_odd_labels(tmp_path):
    file = make("adience", tmp_path) / "fold_0_data.txt"
    rows = file.read_text().splitlines()
    rows += [rows[1], rows[2].replace("\tf\t", "\tm\t")]
    rows[3] = rows[3].replace("\tm\t", "\tu\t").replace("(25, 32)", "(25, 23)")
    rows[4] = rows[4].replace("\tm\t", "\t\t").replace("(25, 32)", "None")
    write(file, "\n".join(rows))
    dataset = read("adience", tmp_path)
    assert dataset.faces[["gender", "age"]][:4].fillna("").to_numpy().tolist() == [
        ["female", "25-32"],
        ["", "25-32"],
        ["", "25-32"],
        ["", ""],
    ]
    assert counts(dataset) == {
        "faces with a missing or unknown gender label": 2,
        "faces with a missing or unknown age label": 9,
        "repeated rows, read once": 2,
        "faces listed with conflicting gender labels, left unlabelled": 1,
    }
    parts = split_faces(dataset.faces, unit="album", fractions=(0.8, 0.1, 0.1), stratify="gender", seed=0)
    assert identity_leakage(dataset.faces, parts) == 0


def test_adience_coarsely_aligned_images(tmp_path):
    for image in list(make("adience", tmp_path).rglob("*.jpg")):
        image.rename(image.with_name(image.name.replace("landmark", "coarse_tilt")))
    (tmp_path / "aligned").rename(tmp_path / "faces")
    assert_true_to_its_images("adience", read("adience", tmp_path))


def test_cfd_names(tmp_path):
    for name in ("CFD-AF-200-228-N.jpg", "CFD-IF-644-306-1-N.JPG", "CFD-IF-644-306-2-N.jpg", "logo.png"):
        write(tmp_path / name, "")
    dataset = read("cfd", tmp_path)
    assert dataset.faces["identity"].tolist() == ["AF-200", "IF-644", "IF-644"]
    assert counts(dataset) == {"images whose name is malformed, left out": 1}


def test_fairface_splits(tmp_path):
    make("fairface", tmp_path)
    assert read("fairface", tmp_path, split="val").faces["split"].tolist() == ["validation"] * 14
    assert read("fairface", tmp_path / "train").faces["split"].tolist() == ["train"] * 14
    shutil.rmtree(tmp_path / "train")
    assert counts(read("fairface", tmp_path)) == {"splits whose images are missing, left out": 1}
    with pytest.raises(UserError, match="none of the 14 listed images"):
        read("fairface", tmp_path, split="train")
    (tmp_path / "fairface-img-margin125-trainval").mkdir()
    (tmp_path / "val").rename(tmp_path / "fairface-img-margin125-trainval/val")
    assert not read("fairface", tmp_path).aligned


def test_real_fairface(real_data):
    rows = [line.split(",")[:4] for line in (real_data / "fairface/fairface_label_val.csv").read_text().splitlines()]
    faces = read_dataset("fairface", real_data / "fairface").faces
    expected = [[file, age, gender.lower(), race] for file, age, gender, race in rows[1:]]
    assert faces[["path", "age", "gender", "race"]].to_numpy().tolist() == expected


def test_utkface_oddities_and_copies(tmp_path):
    names = {
        "24_0_1_20170116220224657 .jpg.chip.jpg": ["male", "Black", "20-29"],
        "39_1_20170116174525125.jpg.chip.jpg": ["", "", "30-39"],
        "53__0_20170116184028385.jpg.chip.jpg": ["", "White", "50-59"],
        "75_1_0_20170116232725357jpg.chip.jpg": ["female", "White", "more than 70"],
    }
    for folder, name in product(["part1", "part2"], names):
        write(tmp_path / folder / name, "")
    dataset = read("utkface", tmp_path)
    assert dataset.faces[["gender", "race", "age_band"]].fillna("").to_numpy().tolist() == list(names.values())
    assert counts(dataset)["copies of an image in another folder, left out"] == 4
    assert counts(dataset)["names that lack a field"] == 1


def test_celeba_forms_agree(tmp_path):
    text, kaggle = (read(name, make(name, tmp_path / name)).faces for name in ("celeba", "celeba_kaggle"))
    assert text.drop(columns="identity").equals(kaggle.drop(columns="identity"))
    assert text["smiling"].tolist() == ["no", "yes"] * 20
    assert text["split"].value_counts().to_dict() == {"train": 32, "validation": 4, "test": 4}


def test_celeba_list_cut_short(tmp_path):
    edit(make("celeba", tmp_path) / "Anno/list_attr_celeba.txt", "40", "202599")
    with pytest.raises(UserError, match="get the whole file"):
        read("celeba", tmp_path)


def test_unknown_reader_and_option(tmp_path):
    with pytest.raises(UserError, match="the readers are table, lfw"):
        read_dataset("lwf", tmp_path)
    with pytest.raises(UserError, match="no option 'part'; it takes split"):
        read_dataset("fairface", tmp_path, part="val")


def test_planning_needs_no_pandas():
    code = "import sys, faceaudit.data.readers.layout, faceaudit.data.formats.names; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_fhibes_numbered_labels_and_lists(tmp_path):
    table = next(make("fhibe", tmp_path).rglob("*.csv"))
    edit(table, "['0. She/her/hers']", "['9. New']")
    edit(table, "'0. Nose'", "'6. Left eye outer'")
    dataset = read("fhibe", tmp_path)
    faces, (_, group, female) = dataset.faces, shown(dataset)
    assert faces["pronoun"][1:].tolist() == np.where(female, "she/her", "he/him")[1:].tolist()
    assert faces["apparent_skin_color"].tolist() == np.where(group % 2, "type 1 (very light)", "type 6 (dark)").tolist()
    assert faces["lighting"][:3].tolist() == ["front", "several", "front"]
    assert faces[LANDMARKS].isna().sum(axis=1).tolist() == [10] + [0] * 47
    assert counts(dataset) == {"faces with a missing or unknown pronoun label": 1}
