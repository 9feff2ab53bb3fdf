import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceaudit.data.splits import balanced_sample, identity_leakage, split_faces
from faceaudit.errors import UserError


def albums(count=80, seed=0):
    """Albums of very unequal size, each with a few people. The first person is in two albums."""
    random = np.random.default_rng(seed)
    photos = np.ceil(random.lognormal(1.5, 1, count * 4)).astype(int)
    person = np.repeat(np.arange(count * 4), photos)
    album = np.append(person // 4, 1)
    person = np.append(person, 0)
    gender = np.where(random.random(count * 4) < 0.4, "female", "male")[person]
    return pd.DataFrame({"identity": person.astype(str), "album": album.astype(str), "gender": gender})


def split(faces, unit, fractions=(0.8, 0.1, 0.1), seed=0):
    return split_faces(faces, unit=unit, fractions=fractions, stratify="gender", seed=seed)


@pytest.mark.parametrize(("unit", "within"), [("image", 0.002), ("identity", 0.01), ("album", 0.02)])
def test_each_group_is_divided_in_the_given_shares(unit, within):
    faces = albums()
    parts = split(faces, unit)
    shares = pd.crosstab(faces["gender"], parts, normalize="index")[["train", "validation", "test"]]
    np.testing.assert_allclose(shares, [[0.8, 0.1, 0.1]] * 2, atol=within)
    assert (parts == split(faces, unit)).all()
    assert (parts != split(faces, unit, seed=1)).any()
    assert identity_leakage(faces, parts) > 0.9 if unit == "image" else identity_leakage(faces, parts) == 0


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.integers(4, 30), st.integers(0, 1000))
def test_no_person_or_album_is_in_two_splits_and_no_split_is_empty(count, seed):
    faces = albums(count, seed)
    faces["split"] = split(faces, "album", seed=seed)
    assert faces["split"].nunique() == 3
    assert faces.groupby("identity")["split"].nunique().max() == faces.groupby("album")["split"].nunique().max() == 1


def test_faces_of_unknown_people_are_split_singly():
    faces = pd.DataFrame({"identity": None, "gender": ["female", "male"] * 50})
    parts = split(faces, "identity", (0.7, 0, 0.3))
    assert pd.Series(parts).value_counts().to_dict() == {"train": 70, "test": 30}
    assert np.isnan(identity_leakage(faces, parts))


def test_leak():
    faces = pd.DataFrame({"identity": ["a", "b", None, "a", "b", "c", "c", None]})
    assert identity_leakage(faces, np.array(["train", "validation", "train", *["test"] * 5])) == 0.25


def test_too_few_units_and_unknown_units():
    with pytest.raises(UserError, match="leave none for the"):
        split(albums(3), "album")
    with pytest.raises(UserError, match="did you mean 'album'"):
        split(albums(), "albums")


@pytest.mark.parametrize(("asked", "given"), [(5, 5), (50, 10)])
def test_balanced_sample(asked, given):
    faces = pd.DataFrame({"gender": ["female"] * 10 + ["male"] * 90 + [None] * 20})
    chosen = balanced_sample(faces, "gender", asked, seed=0)
    assert faces["gender"][chosen].value_counts(dropna=False).to_dict() == {"female": given, "male": given}
    assert (chosen == balanced_sample(faces, "gender", asked, seed=0)).all()
    assert (chosen != balanced_sample(faces, "gender", asked, seed=1)).any()
