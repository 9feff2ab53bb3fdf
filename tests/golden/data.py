"""The cases of the readers, and of the steps from a data set to its crops."""

from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from PIL import Image

from faceaudit.data.dataset import LANDMARKS, POINTS, Dataset, encoded_images
from faceaudit.data.images.align import TEMPLATES, similarity_transform
from faceaudit.data.readers import read_dataset
from tests import miniatures
from tests.golden.cases import case, digest, given, reals, run, sketch, table, written

LAYOUTS = {
    "table": ["table"],
    "lfw": ["lfw"],
    "rfw": ["rfw_tree", "rfw_bin"],
    "bupt": ["bupt_rec", "bupt_tree"],
    "bfw": ["bfw"],
    "adience": ["adience"],
    "cfd": ["cfd"],
    "fairface": ["fairface"],
    "utkface": ["utkface"],
    "celeba": ["celeba", "celeba_kaggle"],
    "fhibe": ["fhibe"],
}
POSE = np.array([(52.0, 61), (95, 56), (77, 83), (60, 108), (97, 104)])


def stand_in(person, shot, **_):
    """Return bytes that name a photo and start as a JPEG does. A real one's length would depend on the encoder."""
    return b"\xff\xd8\xff\xe0" + f"{person.number} {shot}".encode() + b"\xff\xd9"


def summary(dataset):
    image = encoded_images(dataset.faces, dataset.root)
    return {
        "faces": table(dataset.faces),
        "images": digest([image(row).hex() for row in range(len(dataset.faces))]),
        "pairs": None if dataset.pairs is None else table(dataset.pairs),
        "aligned": dataset.aligned,
        "notes": dataset.notes["count"].tolist(),
    }


def read(reader, layout, **options):
    with mock.patch.object(miniatures.Person, "jpeg", stand_in):
        path = getattr(miniatures, f"write_{layout}")(Path("set").absolute())
    return summary(read_dataset(reader, path, **options))


for reader, layouts in LAYOUTS.items():
    for layout in layouts:
        case(f"reader_{reader}", layout)(partial(read, reader, layout))
case("reader_fairface", "validation_split")(partial(read, "fairface", "fairface", split="val"))


@case("reader_table")
def untidy():
    rows = [("a.jpg", "007", "Female"), ("b.jpg", "007", "female "), ("./c.jpg", "", "male"), ("d.jpg", "8", "")]
    for name, *_ in rows:
        Path(name).write_text(name)
    rows = [(*row, *(POSE + number).ravel()) for number, row in enumerate(rows)]
    text = miniatures.lines([("Path", "identity", "Gender", *POINTS), *rows, rows[0]], ";")
    return summary(read_dataset("table", miniatures.write(Path("faces.csv").absolute(), text)))


@case("draw", tolerance=1e-3)
def portraits():
    folder = run("draw", {"options": {"people": 3, "images": 2, "first": 7}}, {}, folder="drawn").output("folder")
    faces = pd.read_csv(folder / "faces.csv", dtype={"identity": str})
    pixels = np.stack([np.asarray(Image.open(folder / path), float) for path in faces["path"]])
    return {"faces": table(faces), "pixels": sketch(pixels), "colours": reals(pixels.mean(axis=(0, 1, 2)))}


def people():
    """Return a face table of 24 people, one with many photos. Some faces lack an identity or a label."""
    person = np.repeat(np.arange(24), [12, *[3, 2, 4, 1] * 5, 3, 3, 3])
    faces = pd.DataFrame(
        {
            "path": [f"{row}.png" for row in range(len(person))],
            "identity": [f"p{number}" for number in person],
            "gender": np.array(["female", "male"])[person % 2],
            "region": np.array(["north", "south", "west"])[person % 3],
            "album": [f"a{number // 2}" for number in person],
        },
        dtype="string",
    )
    faces.loc[person == 4, "identity"] = None
    faces.loc[person == 7, "gender"] = None
    return faces


def listed(faces):
    """Return a list of pairs that leaves the last faces out."""
    a = np.tile(np.arange(20, 50), 2)
    b = a + np.repeat([1, 9], 30)
    identities = faces["identity"].fillna("").to_numpy()
    return pd.DataFrame({"a": a, "b": b, "genuine": identities[a] == identities[b]})


def faces_of(dataset, **settings):
    fields = {"dataset": "set", "reader": "table", "path": "set", "options": {}, "paired": True, "paired_only": False}
    with mock.patch("faceaudit.steps.data.read_dataset", return_value=dataset):
        job = run("faces", fields | {"seed": 3} | settings, {}, "faces", "pairs", "notes")
    return written(job) | {"facts": job.facts}


@case("faces")
def made_pairs():
    return faces_of(Dataset(people(), Path.cwd() / "set"))


@case("faces")
def published_pairs():
    pairs = listed(people()).assign(fold=np.arange(60) % 5)
    return faces_of(Dataset(people(), Path.cwd() / "set", pairs, aligned=True), paired_only=True)


@case("faces")
def given_pairs():
    faces = people()
    pairs, paths = listed(faces), faces["path"].to_numpy()
    columns = {"path_a": paths[pairs["a"]], "path_b": paths[pairs["b"]], "genuine": pairs["genuine"].astype(int)}
    pd.DataFrame(columns).to_csv("pairs.csv", index=False)
    return faces_of(Dataset(faces, Path.cwd() / "set"), pairs="pairs.csv", aligned=True)


@case("faces")
def sample():
    faces = people().assign(**dict(zip(LANDMARKS, POSE.ravel(), strict=True)))
    return faces_of(Dataset(faces, Path.cwd() / "set"), sample={"by": "gender", "per_group": 9}, paired=False)


def groups(**settings):
    settings |= {"dataset": "set", "by": ["region", "region+gender"]}
    return written(run("groups", settings, {"faces": given("faces", people())}, "groups"))


GENDER = {"target": "gender", "classes": ["female", "male"]}
case("groups", "verification")(partial(groups, task="verification"))
case("groups", "classification")(partial(groups, task="classification", **GENDER))


def split(unit, fractions):
    settings = GENDER | {"dataset": "set", "split": {"unit": unit, "fractions": fractions}, "seed": 3}
    return written(run("split", settings, {"faces": given("faces", people())}, "split", "notes"))


case("split", "by_identity")(partial(split, "identity", (0.6, 0.2, 0.2)))
case("split", "by_album")(partial(split, "album", (0.7, 0.3, 0)))
case("split", "by_image")(partial(split, "image", (0.5, 0.2, 0.3)))


def cut(faces, *, aligned, crop="arcface", size=48, resize="bilinear", detector=None):
    """Run the step, and return its summary and its crops."""
    inputs = {"faces": given("faces", faces, root="./", aligned=aligned)}
    settings = {"crop": crop, "size": size, "resize": resize, "detector": detector}
    job = run("crops", settings, inputs, "crops", store="crops.npy")
    return written(job), np.load(job.output("store")).astype(float)


def cells(crops, side):
    """Return the means of a grid of cells. Unlike single pixels, they hardly depend on a library's rounding."""
    return crops.reshape(len(crops), side, -1, side, crops.shape[1] // side, 3).mean(axis=(2, 4))


def gratings():
    """Write a photo whose red and green tell each pixel's place and whose blue is fine detail, a copy, and a stub."""
    y, x = np.mgrid[:160, :150]
    waves = np.stack([np.sin(x / 13), np.sin(y / 15), np.sin(x / 1.3) * np.sin(y / 1.7)], axis=-1)
    for name in ("photo.png", "copy.png"):
        Image.fromarray((127.5 + 120 * waves).round().astype(np.uint8)).save(name)
    Path("stub.png").write_bytes(b"no image")
    return pd.DataFrame({"path": ["photo.png", "copy.png", "stub.png"], "identity": None})


def pixels(crops):
    return {"cells": reals(cells(crops[:1], 3)[..., :2].round(2)), "detail": reals([crops[0, ..., 2].std(), 255])}


def by_landmarks(crop):
    faces = gratings().assign(**dict(zip(LANDMARKS, POSE.ravel(), strict=True)))
    tables, crops = cut(faces, aligned=False, crop=crop)
    return tables | pixels(crops) | {"failed": int(crops[2].max())}


def resized(resize):
    return pixels(cut(gratings(), aligned=True, resize=resize)[1])


for crop in ("arcface", "loose", "fairface"):
    case("crops", f"landmarks_{crop}", tolerance=3e-3)(partial(by_landmarks, crop))
for resize in ("bilinear", "bicubic", "lanczos", "nearest", "area", "bilinear-aliased"):
    case("crops", f"aligned_{resize}", tolerance=3e-3)(partial(resized, resize))


@case("crops")
def transforms():
    return {crop: reals(similarity_transform(POSE, TEMPLATES[crop])) for crop in ("arcface", "loose", "fairface")}


@case("crops", tolerance=5e-3, real=True)
def detected(real_data):
    """Four photos, one of them again on its side, and a blank. Only the mean of all their crops' cells is kept."""
    views = "neutral_front", "smiling_front", "neutral_left_3quarter", "smiling_right_3quarter"
    photos = [sorted((real_data / "london" / view).glob("*.jpg"))[number] for number, view in enumerate(views)]
    Image.open(photos[0]).transpose(Image.Transpose.ROTATE_90).save("turned.png")
    Image.new("RGB", (200, 200), "grey").save("blank.png")
    faces = pd.DataFrame({"path": [*map(str, photos), "turned.png", "blank.png"], "identity": None})
    tables, crops = cut(faces, aligned=False, detector=str(real_data / "models/yunet_n_dynamic.onnx"))
    return tables | {"cells": reals(cells(crops[:-1], 4).mean(axis=(0, 3)).round(2))}
