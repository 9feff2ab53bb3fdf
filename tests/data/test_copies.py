from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from faceaudit.data.copies import find_copies, note_copies, pairs_to_leave_out
from faceaudit.data.dataset import Notes


def table(identities, groups=None):
    names = [None if name == "-" else name for name in identities]
    paths = [f"{row}.jpg" for row in range(len(names))]
    return pd.DataFrame({"path": paths, "identity": names, "group": list(groups or "x" * len(names))})


@pytest.mark.parametrize(
    ("identities", "groups", "photos", "originals"),
    [
        ("aaab", None, [0, 1, 0, 3], [0, 1, 0, 3]),
        ("baa", None, [0, 0, 2], [-1, 1, 2]),
        ("aabb", None, [0, 1, 0, 3], [-1, 1, -1, 3]),
        ("ab", None, [0, 0], [-1, -1]),
        ("--", None, [0, 0], [0, 0]),
        ("--", "xy", [0, 0], [-1, -1]),
        ("ab", None, [-1, -1], [0, 1]),
    ],
    ids=["one person", "one has others", "both have", "neither has", "nobody named", "other labels", "failed images"],
)
def test_which_copy_counts(identities, groups, photos, originals):
    assert find_copies(table(identities, groups), np.array(photos), ["group"]).original.tolist() == originals


def test_the_sound_pairs_are_those_of_the_table_without_its_copies():
    faces, photos = table("aabbccad"), np.array([0, 1, 2, 3, 4, 5, 0, 2])
    pairs = pd.DataFrame(combinations(range(8), 2), columns=["a", "b"])
    copies, notes = find_copies(faces, photos, []), Notes()
    unsound = np.sum(list(pairs_to_leave_out(pairs, faces, copies).values()), axis=0)
    assert unsound.max() == 1
    assert list(pairs[unsound == 0].itertuples(index=False)) == list(combinations(range(6), 2))
    note_copies(notes, faces, photos, copies)
    assert notes.table()["examples"].tolist() == ["6.jpg = 0.jpg", "7.jpg = 2.jpg"]


def test_a_list_keeps_a_pair_that_only_a_copy_has_and_loses_its_repeats():
    faces, photos = table("aaab"), np.array([0, 1, 0, 3])
    pairs = pd.DataFrame([(2, 3), (0, 1), (1, 0), (1, 1), (0, 2), (3, 0)], columns=["a", "b"])
    _, itself, repeated = pairs_to_leave_out(pairs, faces, find_copies(faces, photos, [])).values()
    assert (np.flatnonzero(itself).tolist(), np.flatnonzero(repeated).tolist()) == ([3, 4], [2, 5])


def test_two_people_who_share_a_photo_are_no_impostors_of_each_other():
    faces, photos = table("aabbc"), np.array([0, 1, 0, 3, 4])
    pairs = pd.DataFrame([(1, 3), (1, 4), (3, 4)], columns=["a", "b"])
    disputed, *_ = pairs_to_leave_out(pairs, faces, find_copies(faces, photos, [])).values()
    assert disputed.tolist() == [True, False, False]
