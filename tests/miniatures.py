"""Small copies of every data set, with drawn faces, in the layouts in which their makers distribute them.

Each `write_<reader>(folder, people, images, seed)` returns the path to give to that reader. `people` counts the people
of each group (an ethnicity or race where the set has them, else a gender), who are female and male in turn, and
`images` the images of each person. No person is in two sets. Images are 112 px crops at the ArcFace template, so they
can be taken as aligned, except where a set comes with landmarks (RFW's tree, CelebA, FHIBE): those are off-centre.
"""

import io
import pickle
import struct
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from PIL import Image

from faceaudit.data.synthetic import draw_portrait

ETHNICITIES = ("African", "Asian", "Caucasian", "Indian")
FAIRFACE_RACES = ("Black", "East Asian", "Indian", "Latino_Hispanic", "Middle Eastern", "Southeast Asian", "White")
MAGIC = struct.pack("<I", 0xCED7230A)
MARGIN = (6, 10)
LANDMARKS = np.add(
    [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]], MARGIN
).ravel()
SETS = ("table", "lfw", "rfw", "bupt", "bfw", "adience", "cfd", "fairface", "utkface", "celeba", "fhibe")


class Person(NamedTuple):
    number: int
    group: int
    female: bool

    def jpeg(self, shot, *, off_centre=False):
        pixels = draw_portrait(self.number, shot, group=self.group, female=self.female)
        if off_centre:
            pixels = np.pad(pixels, ((MARGIN[1], 4), (MARGIN[0], 8), (0, 0)), mode="edge")
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "JPEG", quality=95)
        return file.getvalue()


def cast(name, groups, people, seed=0):
    """The people of a miniature, group by group. With `groups=None` there are `people` of each gender."""
    first = (seed * 10 + SETS.index(name) % 10) * 100_000 + SETS.index(name) // 10 * 50_000
    places = product(range(groups), range(people)) if groups else product([0], range(2 * people))
    return [Person(first + count, group, place % 2 == 0) for count, (group, place) in enumerate(places)]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def lines(rows, separator="\t", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def protocol(people, images, seed, folds=10, per_fold=None):
    """Runs of genuine then impostor pairs, as (fold, person, shot, person, shot) with shots from 1."""
    random = np.random.default_rng(seed)
    shots = range(1, images + 1)
    genuine = [(person, one, person, other) for person in people for one, other in combinations(shots, 2)]
    per_fold = per_fold or max(1, min(300, len(genuine) // folds))
    order = np.resize(random.permutation(len(genuine)), (folds, per_fold))
    rows = []
    for fold in range(folds):
        rows += [(fold, *genuine[pair]) for pair in order[fold]]
        for _ in range(per_fold):
            one, other = random.choice(len(people), 2, replace=False)
            rows.append((fold, people[one], int(random.choice(shots)), people[other], int(random.choice(shots))))
    return rows


def lfw_lines(rows, name):
    return lines((name(a), m, n) if a == b else (name(a), m, name(b), n) for _, a, m, b, n in rows)


def write_table(folder, people=4, images=3, seed=0) -> Path:
    rows = [("path", "identity", "gender", "region")]
    for person, shot in product(cast("table", 2, people, seed), range(images)):
        path = f"images/{person.number}_{shot}.jpg"
        write(folder / path, person.jpeg(shot))
        rows.append(
            (path, f"{person.number:03d}", "female" if person.female else "male", ("north", "south")[person.group])
        )
    return write(folder / "faces.csv", lines(rows, ","))


def write_lfw(folder, people=4, images=3, seed=0, edition="lfw") -> Path:
    def name(person):
        return f"{'Ann' if person.female else 'Bob'}_No{person.number}"

    everyone = cast("lfw", None, people, seed)
    listed = {True: [], False: []}
    for person, shot in product(everyone, range(1, images + 1)):
        file = f"{name(person)}_{shot:04d}.jpg"
        write(folder / edition / name(person) / file, person.jpeg(shot))
        listed[person.female].append([file])
    write(folder / "female_names.txt", lines(listed[True], end="\r\n"))
    write(folder / "male_names.txt", lines([*listed[False], []], end="\r\n"))
    rows = protocol(everyone, images, seed)
    write(folder / "pairs.txt", f"10\t{len(rows) // 20}\n" + lfw_lines(rows, name))
    return folder


def freebase_id(person):
    return f"m.0_{person.number:x}"


def rfw_groups(people, images, seed):
    everyone = cast("rfw", 4, people, seed)
    for number, group in enumerate(ETHNICITIES):
        members = [person for person in everyone if person.group == number]
        yield group, members, protocol(members, images, seed + number)


def write_rfw(folder, people=4, images=3, seed=0) -> Path:
    for group, members, rows in rfw_groups(people, images, seed):
        landmarks, files = [], []
        for (label, person), shot in product(enumerate(members), range(1, images + 1)):
            file = f"{freebase_id(person)}_{shot:04d}.jpg"
            path = f"test/data/{group}/{freebase_id(person)}/{file}"
            write(folder / path, person.jpeg(shot, off_centre=True))
            landmarks.append((f"/{path}", label, *LANDMARKS.round(4)))
            files.append((file, label))
        lists = folder / "test/txts" / group
        write(lists / f"{group}_pairs.txt", lfw_lines(rows, freebase_id))
        write(lists / f"{group}_lmk.txt", lines(landmarks))
        write(lists / f"{group}_images.txt", lines(files))
        write(lists / f"{group}_people.txt", lines((freebase_id(person), images) for person in members))
    return folder


def write_rfw_bin(folder, people=4, images=3, seed=0) -> Path:
    for group, members, rows in rfw_groups(people, images, seed):
        jpegs = {(person, shot): person.jpeg(shot) for person, shot in product(members, range(1, images + 1))}
        encoded = [jpegs[face] for _, a, m, b, n in rows for face in ((a, m), (b, n))]
        write(folder / f"RFW_test/{group}_test.bin", pickle.dumps((encoded, [row[1] == row[3] for row in rows]), 2))
    return folder


def record(key, labels, image=b""):
    """One RecordIO record, split as MXNet's writer splits it: at each magic number that is aligned to four bytes."""
    data = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0, key, 0, *labels) + image
    cuts = [start for start in range(0, len(data) - 3, 4) if data[start : start + 4] == MAGIC]
    parts = [data[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(data)], strict=True)]
    flags = [1, *[2] * (len(parts) - 2), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4)
        for flag, part in zip(flags, parts, strict=True)
    )


def write_records(path, records):
    """Write a .rec file and its .idx from records by key, in their order."""
    offsets = np.cumsum([0, *map(len, records.values())])
    write(path.with_suffix(".idx"), lines(zip(records, offsets, strict=False)))
    return write(path, b"".join(records.values()))


def write_bupt_rec(folder, people=4, images=3, seed=0) -> Path:
    everyone = cast("bupt", 4, people, seed)
    records, listed = {}, []
    for key, ((label, person), shot) in enumerate(product(enumerate(everyone), range(images)), start=1):
        group = ETHNICITIES[person.group]
        records[key] = record(key, (label, 1), person.jpeg(shot))
        code = ("Caucasian", "Indian", "Asian", "African").index(group)
        listed.append((f"{group}/{freebase_id(person)}/{shot}-FaceId-0_align.jpg", label, code))
    end = len(records) + 1
    for label in range(len(everyone)):
        records[end + label] = record(end + label, (1 + label * images, 1 + (label + 1) * images))
    records[0] = record(0, (end, end + len(everyone)))
    write_records(folder / "Equalizedface/train.rec", records)
    write(folder / "Equalizedface/property", f"{len(everyone)},112,112")
    write(folder / "train_balancedface.lst", lines(listed))
    return folder


def write_bupt_tree(folder, people=4, images=3, seed=0) -> Path:
    for person, shot in product(cast("bupt", 4, people, seed), range(images)):
        path = f"race_per_7000/{ETHNICITIES[person.group]}/{freebase_id(person)}/{shot}-FaceId-0_align.jpg"
        write(folder / path, person.jpeg(shot))
    return folder


def write_bfw(folder, people=4, images=3, seed=0) -> Path:
    ethnicities = ("asian", "black", "indian", "white")

    def side(person, shot, number):
        ethnicity, gender = ethnicities[person.group], "females" if person.female else "males"
        e, g = ethnicity[0].upper(), gender[0].upper()
        path = f"{ethnicity}_{gender}/n{person.number:06d}/{shot:04d}_01.jpg"
        fields = {"p": path, "id": person.number, "att": f"{ethnicity}_{gender}", "a": e + g, "g": g, "e": e}
        return {f"{name}{number}": value for name, value in fields.items()}

    everyone = cast("bfw", 4, people, seed)
    for person, shot in product(everyone, range(1, images + 1)):
        write(folder / "uncropped-face-samples" / side(person, shot, 1)["p1"], person.jpeg(shot))
    subgroups = [[person for person in everyone if person[1:] == key] for key in product(range(4), (True, False))]
    # The last set of people gives impostor pairs that cross subgroups.
    sets = [members for members in subgroups if len(members) > 1] + [everyone]
    rows = [row for number, members in enumerate(sets) for row in protocol(members, images, seed + number, folds=5)]
    table = pd.DataFrame(
        {"fold": fold + 1, "label": int(a == b), **side(a, m, 1), **side(b, n, 2), "vgg16": 0.5}
        for fold, a, m, b, n in rows
    )
    columns = "fold p1 p2 label id1 id2 att1 att2 vgg16 a1 a2 g1 g2 e1 e2"
    table[columns.split()].to_csv(folder / "bfw-v0.1.5-datatable.csv", index=False)
    return folder


def write_adience(folder, people=10, images=2, seed=0) -> Path:
    """A woman and a man share each album."""
    header = "user_id original_image face_id age gender x y dx dy tilt_ang fiducial_yaw_angle fiducial_score"
    folds = [[header.split()] for _ in range(5)]
    for (place, person), shot in product(enumerate(cast("adience", None, people, seed)), range(images)):
        album, photo = f"{1000 + place // 2}@N03", f"{place // 2}{shot:03d}_67c7d20df9_o.jpg"
        write(folder / f"aligned/{album}/landmark_aligned_face.{place + 1}.{photo}", person.jpeg(shot))
        age = ("(25, 32)", "(8, 12)", "35", "(60, 100)")[place // 2 % 4]
        folds[place // 2 % 5].append((album, photo, place + 1, age, "mf"[person.female], 0, 0, 112, 112, 0, 0, 90))
    for number, rows in enumerate(folds):
        write(folder / f"fold_{number}_data.txt", lines(rows))
    return folder


def write_cfd(folder, people=4, images=3, seed=0) -> Path:
    """As in the real set, only Black and White people have more than the neutral image: up to five."""
    top = folder / "CFD Version 3.0/Images"
    for place, person in enumerate(cast("cfd", 6, people, seed)):
        race = "ABLWMI"[person.group]
        model = f"{race}{'MF'[person.female]}-{200 + place}"
        where = {"M": "CFD-MR", "I": "CFD-INDIA"}.get(race, f"CFD/{model}")
        for shot, expression in enumerate(["N", "HC", "HO", "A", "F"][: images if race in "BW" else 1]):
            replicate = "-1" if race == "I" and place % 2 else ""
            write(top / where / f"CFD-{model}-{shot + 1:03d}{replicate}-{expression}.jpg", person.jpeg(shot))
    return folder


def write_fairface(folder, people=2, images=1, seed=0) -> Path:
    """Each of the two splits has `people` people of each race."""
    everyone = cast("fairface", 7, 2 * people, seed)
    for half, split in enumerate(("train", "val")):
        rows = [("file", "age", "gender", "race", "service_test")]
        members = [person for place, person in enumerate(everyone) if place // people % 2 == half]
        for number, (person, shot) in enumerate(product(members, range(images)), start=1):
            write(folder / f"{split}/{number}.jpg", person.jpeg(shot))
            age, gender = ("3-9", "10-19", "more than 70")[number % 3], "Female" if person.female else "Male"
            rows.append((f"{split}/{number}.jpg", age, gender, FAIRFACE_RACES[person.group], number % 2 == 0))
        write(folder / f"fairface_label_{split}.csv", lines(rows, ","))
    return folder


def write_utkface(folder, people=4, images=1, seed=0) -> Path:
    for number, (person, shot) in enumerate(product(cast("utkface", 5, people, seed), range(images))):
        name = f"{1 + number * 7 % 90}_{int(person.female)}_{person.group}_{20170116174525125 + number}.jpg.chip.jpg"
        write(folder / "UTKFace" / name, person.jpeg(shot))
    return folder


def celeba_tables(images_folder, people, images, seed):
    """Write the images, and return the rows of the attribute, identity, partition and landmark lists."""
    names = ["5_o_Clock_Shadow", *(f"Trait_{number}" for number in range(2, 21)), "Male", "Smiling"]
    names += [f"Trait_{number}" for number in range(23, 41)]
    points = [
        f"{point}_{axis}" for point in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"
    ]
    attributes, identities, partition, landmarks = [names], [], [], [points]
    everyone = cast("celeba", None, people, seed)
    for number, ((place, person), shot) in enumerate(product(enumerate(everyone), range(images)), start=1):
        file = f"{number:06d}.jpg"
        write(images_folder / file, person.jpeg(shot, off_centre=True))
        attributes.append([file, *[-1] * 20, -1 if person.female else 1, 1 if shot else -1, *[1] * 18])
        identities.append([file, place + 1])
        partition.append([file, max(0, place // 2 - people + 3)])
        landmarks.append([file, *LANDMARKS.round().astype(int)])
    return attributes, identities, partition, landmarks


def write_celeba(folder, people=10, images=2, seed=0) -> Path:
    attributes, identities, partition, landmarks = celeba_tables(folder / "Img/img_align_celeba", people, images, seed)
    for name, (header, *rows) in (("list_attr_celeba", attributes), ("list_landmarks_align_celeba", landmarks)):
        padded = [[len(rows)], [*header, ""], *([f"{cell:>2}" for cell in row] for row in rows)]
        write(folder / f"Anno/{name}.txt", lines(padded, " ", "\r\n"))
    write(folder / "Anno/identity_CelebA.txt", lines(identities, " "))
    write(folder / "Eval/list_eval_partition.txt", lines(partition, " "))
    return folder


def write_celeba_kaggle(folder, people=10, images=2, seed=0) -> Path:
    attributes, _, partition, landmarks = celeba_tables(
        folder / "img_align_celeba/img_align_celeba", people, images, seed
    )
    tables = {
        "list_attr_celeba": attributes,
        "list_landmarks_align_celeba": landmarks,
        "list_eval_partition": [["partition"], *partition],
    }
    for name, (header, *rows) in tables.items():
        write(folder / f"{name}.csv", lines([["image_id", *header], *rows], ","))
    return folder


def write_fhibe(folder, people=4, images=3, seed=0) -> Path:
    top, rows = folder / "fhibe.20250716.u.miniature_downsampled_public", []
    ancestries = (["0. Africa", "5. Western Africa"], ["11. Asia"], ["17. Europe"], ["6. Americas", "22. Oceania"])
    points = ("2. Right eye", "5. Left eye", "0. Nose", "9. Mouth right", "10. Mouth left")
    keypoints = {name: [*point, 1] for name, point in zip(points, LANDMARKS.reshape(5, 2).tolist(), strict=True)}
    for person, shot in product(cast("fhibe", 4, people, seed), range(images)):
        subject, image = f"s-{person.number}", f"i-{person.number}-{shot}"
        path = f"data/raw/fhibe_downsampled/{subject}/{image}/faces_crop_and_align_{image}_{subject}.png"
        write(top / path, person.jpeg(shot, off_centre=True))
        rows.append(
            {
                "image_id": f"{image}_{subject}",
                "filepath": path,
                "subject_id": subject,
                "lighting": ["2. Lighting from in front of the head/face", "1. Lighting from below"][: 1 + shot % 2],
                "age": 18 + person.number * 7 % 60,
                "ancestry": ancestries[person.group],
                "pronoun": ["0. She/her/hers" if person.female else "1. He/him/his"],
                "apparent_skin_color": ("0. [102, 78, 65]", "5. [198, 180, 157]")[person.group % 2],
                "keypoints": dict(sorted({"3. Right eye outer": [1.5, 2.5, 1], **keypoints}.items())),
                "segments": [{"x": 1.5, "y": 2.5}] * (1 if rows else 8000),
                "head_pose": "0. Typical",
            }
        )
    write(
        top / "data/processed/fhibe_face_crop_align/fhibe_face_crop_align.csv", pd.DataFrame(rows).to_csv(index=False)
    )
    return top


write_rfw_tree = write_rfw
write_bupt = write_bupt_rec
