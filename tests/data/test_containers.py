"""RecordIO and .bin files, and what damage does to their parsers and to the pair lists'."""

import os
import pickle
import random
import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faceaudit.data.formats.binfile import read_bin
from faceaudit.data.formats.recordio import image_records, read_record
from faceaudit.data.pairs import read_pairs
from faceaudit.errors import UserError
from tests.miniatures import MAGIC, record, write, write_records

IMAGES = [b"\xff\xd8one", b"\xff\xd8\x00\n\\two", b"\xff\xd8one", b"\xff\xd8four"]


def test_a_split_record_as_the_format_defines_it(tmp_path):
    first = bytes.fromhex("0a23d7ce 1c000020") + struct.pack("<IfQQ", 0, 5, 1, 0) + b"abcd"
    last = bytes.fromhex("0a23d7ce 02000060") + b"ef\0\0"
    assert read_record(write(tmp_path / "a.rec", first + last), 0, 48) == ((5,), b"abcd\x0a\x23\xd7\xceef")


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.lists(st.lists(st.just(MAGIC) | st.binary(max_size=8), max_size=6).map(b"".join), min_size=1, max_size=5))
def test_records_are_read_back_wherever_the_magic_number_falls(tmp_path_factory, images):
    end = len(images) + 1
    records = {key: record(key, (key, 1), image) for key, image in enumerate(images, start=1)}
    records |= {end: record(end, (1, end)), 0: record(0, (end, end + 1))}
    path = write_records(tmp_path_factory.mktemp("rec") / "train.rec", records)
    found = [read_record(path, offset, length) for offset, length in image_records(path).to_numpy()]
    assert found == [((key, 1), image) for key, image in enumerate(images, start=1)]


def test_without_a_header_record_every_key_is_an_image(tmp_path):
    path = write_records(tmp_path / "train.rec", {key: record(key, (3, 1), IMAGES[key]) for key in range(4)})
    assert image_records(path).index.tolist() == [0, 1, 2, 3]


def test_offsets_beyond_32_bits(tmp_path):
    with (tmp_path / "train.rec").open("wb") as file:
        file.seek(5 << 30)  # a sparse file
        file.write(record(1, (9,), IMAGES[0]))
    write(tmp_path / "train.idx", f"1\t{5 << 30}\n")
    assert read_record(tmp_path / "train.rec", *image_records(tmp_path / "train.rec").loc[1]).image == IMAGES[0]
    (tmp_path / "train.rec").unlink()


def pickles():
    flags = [True, False]
    arrays = [np.frombuffer(image, np.uint8).copy() for image in IMAGES]
    forms = {f"protocol {protocol}": pickle.dumps((IMAGES, flags), protocol) for protocol in range(6)}
    forms |= {f"arrays {protocol}": pickle.dumps((arrays, np.array(flags)), protocol) for protocol in (2, 4, 5)}
    forms["columns"] = pickle.dumps([[array[:, None] for array in arrays], list(np.array([1, 0]))], 4)
    forms["bytearrays"] = pickle.dumps(([bytearray(image) for image in IMAGES], flags), 5)
    strings = b"".join(b"U" + bytes([len(image)]) + image for image in IMAGES)
    forms["Python 2"] = b"\x80\x02]q\x00(" + strings + b"e]q\x01(\x88\x89e\x86q\x02."
    strings = b"".join(b"S" + repr(image)[1:].encode() + b"\na" for image in IMAGES)
    forms["Python 2, protocol 0"] = b"((lp0\n" + strings + b"(lp1\nI01\naI00\natp2\n."
    return forms


@pytest.mark.parametrize("form", pickles())
def test_pair_files_of_every_kind(tmp_path, form):
    assert read_bin(write(tmp_path / "a.bin", pickles()[form])) == (IMAGES, [True, False])


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_code_in_a_pair_file_is_named_and_not_run(tmp_path, protocol):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(UserError, match=r"names the Python code '\w+\.mkdir'"):
        read_bin(write(tmp_path / "a.bin", pickle.dumps(([MakesFolder()], []), protocol)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps((IMAGES, [True]), 4), "4 images for 1 pairs"),
        (pickle.dumps((IMAGES, [True, False]), 4)[:-9], "cut short"),
        (pickle.dumps(([1, 2], [True]), 4), "not a .bin pair file"),
        (b"\x80\x05\x96" + struct.pack("<Q", 1 << 40), "cut short"),
        (b"<!doctype html><html>", "web page"),
    ],
    ids=range(5),
)
def test_faulty_pair_files(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read_bin(write(tmp_path / "a.bin", content))


def damaged(content, chance):
    """`content` after one to three cuts, overwrites, insertions or repeats."""
    pieces = [b"\0", b"\n", b"\r", b"\t", b",", b";", b'"', b" ", b"-", b"0", b"9" * 20, b"\xff" * 4, MAGIC]
    for _ in range(chance.randint(1, 3)):
        start = chance.randint(0, len(content))
        end = chance.choice([start, start + 1, start + 1, start + 4, start + 20, len(content)])
        new = chance.choice(
            [b"", chance.randbytes(1), chance.choice(pieces), content[chance.randint(0, start) : start]]
        )
        content = content[:start] + new + content[end:]
    return content


def fuzz_records(folder, chance):
    records = {1: record(1, (0, 1), b"abcd" + MAGIC + b"ef"), 2: record(2, (0, 1), IMAGES[0]), 0: record(0, (3, 3))}
    path = write_records(folder / "train.rec", records)
    victim = chance.choice([path, path.with_suffix(".idx")])
    write(victim, damaged(victim.read_bytes(), chance))
    for offset, length in image_records(path).to_numpy():
        assert len(read_record(path, offset, length).image) < length


def fuzz_bin(folder, chance):
    images, genuine = read_bin(write(folder / "a.bin", damaged(chance.choice(list(pickles().values())), chance)))
    assert [type(image) for image in images] == [bytes] * 2 * len(genuine)


def fuzz_pair_list(folder, chance):
    faces = pd.DataFrame({"path": ["A/A_0001.jpg", "A/A_0002.jpg", "B/B_0001.jpg"], "identity": ["A", "A", "B"]})
    lfw = b"2\t1\n" + b"A\t1\t2\nA\t1\tB\t1\n" * 2
    table = b"path_a,path_b,genuine,fold\n" + b"A/A_0001.jpg,A/A_0002.jpg,1,1\nA/A_0001.jpg,B/B_0001.jpg,0,2\n" * 2
    pairs = read_pairs(write(folder / "pairs.txt", damaged(chance.choice([lfw, table]), chance)), faces)
    assert pairs[["a", "b"]].isin([0, 1, 2]).all(axis=None)


@pytest.mark.parametrize("fuzz", [fuzz_records, fuzz_bin, fuzz_pair_list])
def test_damage_gives_a_result_or_a_short_message(tmp_path, fuzz):
    messages = []
    for seed in range(300):
        try:
            fuzz(tmp_path, random.Random(seed))
        except UserError as error:
            messages.append(str(error).replace(str(tmp_path), ""))
    assert 100 < len(messages) < 300
    assert all(len(message) < 400 and message.startswith("/") for message in messages)
