"""The cases of the steps that train or run a network. All compute in float32 and without dropout."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import nn

from faceaudit import storage
from faceaudit.models.catalogue import resolve
from faceaudit.models.load import build_classifier, load_model, load_trained, save_model
from faceaudit.models.networks import build_network
from faceaudit.training.batches import Batch
from faceaudit.training.losses import ClassifierLoss, MarginLoss, random_centres
from faceaudit.training.search import Recipe, best_recipe
from faceaudit.training.settings import LossWeights, Margin, Schedule, Search
from tests import checkpoints
from tests.golden.cases import case, given, reals, run, sketch, table, written

ONE_PASS, TRAINED = 2e-4, 1e-3
CLASSES = ("female", "male")
NO_DETECTOR = "absent.onnx"  # Without one, a poor result would fetch the default detector.

RESNET = {"width": 4, "embedding": 16}
VIT = {"depth": 2, "dim": 16, "heads": 2, "dropout": 0.0}
LBFC = {"width": 6, "dropout": 0.0}
VERIFIERS = {f"{family}{depth}": RESNET for family in ("iresnet", "ir") for depth in (18, 34, 50, 100)}
VERIFIERS["vit_face"] = VIT
CLASSIFIERS = {
    "lbfc": LBFC,
    "lbfc extra": LBFC | {"extra": True},
    "lbfc residual": LBFC | {"extra": True, "residual": True},
    "lbfc alpha": LBFC | {"residual": True, "alpha": 0.3},
    "vit_face cls": VIT | {"pool": "cls"},
    "vit_face mean": VIT | {"pool": "mean"},
    "vit_face cls+mean": VIT | {"pool": "cls+mean"},
    "fairface_resnet34": checkpoints.FAIRFACE_OPTIONS,
    "instructblip": {},
}
SMALL_RESNET = RESNET | {"blocks": [1, 2, 1, 1]}

_SCHEDULE = {"epochs": 2, "batch_size": 12, "momentum": 0.9, "drops": [3], "flip": True, "precision": "float32"}
SGD = _SCHEDULE | {"optimizer": "sgd", "learning_rate": 0.02, "weight_decay": 0.1, "clip_norm": 1.0}
ADAMW = _SCHEDULE | {"optimizer": "adamw", "learning_rate": 0.002, "weight_decay": 2.0, "clip_norm": 1.0}
ALL_LOSSES = {"triplet": 0.7, "arcface": 0.1, "cosface": 0.2}
RINGS = {"width": 4, "distance": "l2", "dc": False, "corners": False, "precision": "float32"}
DIAMONDS = {"width": 8, "distance": "l1", "dc": True, "corners": True, "precision": "float32"}


def spec_of(name, options, weights=None, color="rgb"):
    """Return a small model. Its preprocessing is spelled out, since a changed default reruns jobs by itself."""
    scaling = {"color": color, "mean": (120, 125, 130), "std": (60, 64, 68), "crop": "arcface", "resize": "bilinear"}
    return resolve(
        name, options=options, weights=weights and str(weights), size=64 if name == "lbfc" else 32, **scaling
    )


def photos(size):
    """Return four crops each of twelve people, who each have a coarse pattern of their own."""
    random = np.random.default_rng(0)
    patterns = random.uniform(60, 195, (12, 4, 4, 3)).repeat(4, 0).repeat(size // 4, 1).repeat(size // 4, 2)
    return (patterns + random.normal(0, 15, patterns.shape)).clip(0, 255).astype(np.uint8)


def probe(spec):
    return torch.from_numpy(photos(spec.preprocessing.size)[::6]).permute(0, 3, 1, 2).float()


def data_set(size):
    """Write the inputs of a job on `photos`. One face has no crop, one no label, and some pairs are drawn."""
    crops, row = photos(size), np.arange(48)
    faces = pd.DataFrame({"path": [f"{n}.png" for n in row], "identity": [f"p{n // 4}" for n in row]})
    faces["gender"] = np.where(row == 10, None, np.array(CLASSES)[row // 4 % 2])
    faces["region"] = np.array(["north", "south", "west"])[row // 4 % 3]
    for path, crop in zip(faces["path"], crops, strict=True):
        Image.fromarray(crop).save(path, compress_level=0)
    crops[5] = 0
    np.save("store.npy", crops)
    outcomes = {"status": np.where(row == 5, "no_face", "ok"), "reason": "", "photo": row, "repair": "", "faces": None}
    a = np.tile(row[2:20], 2)
    b = a + np.repeat([1, 7], 18)
    pairs = {"a": a, "b": b, "genuine": a // 4 == b // 4, "fold": a % 3, "drawn": np.arange(36) >= 30}
    parts = np.repeat(["train", "validation", "test"], [28, 8, 12])
    return {
        "faces": given("set", faces, "faces", root="./", aligned=True),
        "crops": given("crops", outcomes),
        "store": [Path("store.npy")],
        "pairs": given("pairs", pairs),
        "split": given("split/set", {"split": np.where(row == 10, "unlabelled", parts)}, "split"),
    }


def run_network(step, spec, settings, *tables, trained=(), **outputs):
    fields = {"model": "net", "spec": spec, "folder": ".", "seed": 3} | settings
    return run(step, fields, data_set(spec.preprocessing.size) | {"trained": list(trained)}, *tables, **outputs)


def loss_and_gradients(criterion, classes):
    random = np.random.default_rng(1)
    draw = partial(torch.tensor, dtype=torch.float32)
    embeddings, labels = draw(random.normal(size=(12, 8))), torch.arange(12) % classes
    for centres in (value.detach() for name, value in criterion.named_parameters() if name.endswith("centres")):
        embeddings[0] = 0.2 * embeddings[1] - centres[0] / centres[0].norm() * 4  # past pi once the margin is added
    batch = Batch(None, None, labels, draw(random.normal(size=12)), draw(random.random((12, 2))))
    loss = criterion(embeddings.requires_grad_(), batch)
    loss.backward()
    own = torch.cat([parameter.grad.ravel() for parameter in criterion.parameters()])
    return {"value": reals(loss.item()), "gradient": sketch(embeddings.grad), "of its parameters": sketch(own)}


def margin_loss(**margin):
    return loss_and_gradients(MarginLoss(random_centres(4, 8, 3), Margin(**margin)), 4)


def classifier_loss(**weights):
    return loss_and_gradients(ClassifierLoss(nn.Linear(8, 3), LossWeights(**weights), 3), 3)


case("train_verifier", "arc", tolerance=ONE_PASS)(partial(margin_loss, kind="arc", scale=64, margin=0.5, std=0.05))
case("train_verifier", "cos", tolerance=ONE_PASS)(partial(margin_loss, kind="cos", scale=30, margin=0.35, std=0.1))
case("train_classifiers", "cross_entropy", tolerance=ONE_PASS)(classifier_loss)
for loss, weight in ALL_LOSSES.items():
    case("train_classifiers", loss, tolerance=ONE_PASS)(partial(classifier_loss, **{loss: weight}))


def at_full_size(name):
    """Return what the default options build. They are not among a job's settings, so only a version guards them."""
    with torch.device("meta"):
        network = build_network(resolve(name), pretrained=False)
    rates = sorted({layer.p for layer in network.modules() if isinstance(layer, nn.Dropout)})
    return {"parameters": sum(parameter.numel() for parameter in network.parameters()), "dropout": rates}


@torch.no_grad()
def verifier_output(name):
    spec = spec_of(name, VERIFIERS[name])
    return {"output": sketch(load_model(spec).train()(probe(spec)))} | at_full_size(name)


@torch.no_grad()
def classifier_output(variant):
    name = variant.split()[0]
    write = {
        "instructblip": checkpoints.write_tiny_instructblip,
        "fairface_resnet34": checkpoints.write_fairface_resnet,
    }
    spec = spec_of(name, CLASSIFIERS[variant], write[name](Path("weights")) if name in write else None)
    torch.manual_seed(0)
    output = {"output": sketch(build_classifier(spec, CLASSES[::-1], frozen=False)(probe(spec)))}
    return output | (at_full_size(name) if variant in ("lbfc", "vit_face cls", "fairface_resnet34") else {})


for name in VERIFIERS:
    case("train_verifier", name, tolerance=TRAINED)(partial(verifier_output, name))
for name in CLASSIFIERS:
    case("train_classifiers", name, tolerance=ONE_PASS)(partial(classifier_output, name))


@torch.no_grad()
def learnt(file, spec):
    model = load_trained(file)
    size = torch.cat([parameter.ravel() for parameter in model.parameters()]).double().norm()
    return {"output": sketch(model(probe(spec))), "norm": reals(size)}


def train_verifier(name, options, schedule, **settings):
    loss = {"kind": "arc", "scale": 16, "margin": 0.3, "std": 0.05}
    settings = {"dataset": "set", "by": "region", "control": False, "schedule": schedule, "loss": loss} | settings
    job = run_network("train_verifier", spec := spec_of(name, options), settings, "curves", weights="net.safetensors")
    return written(job, "faces", "people") | learnt(job.output("weights"), spec)


for name, training in {
    "sgd": partial(train_verifier, "iresnet18", SMALL_RESNET, SGD | {"learning_rate": 0.005}),
    "adamw_without_a_group": partial(train_verifier, "vit_face", VIT, ADAMW, leave_out="South"),
    "control": partial(train_verifier, "vit_face", VIT, SGD | {"flip": False, "clip_norm": None}, control=True),
}.items():
    case("train_verifier", name, tolerance=TRAINED)(training)


def train_classifiers(variant, schedule, frozen=False):
    spec, losses = spec_of(variant.split()[0], CLASSIFIERS[variant]), {"CE": {}, "all": ALL_LOSSES}
    settings = {"dataset": "set", "target": "gender", "classes": CLASSES, "frozen": frozen, "schedule": schedule}
    settings |= {"losses": list(losses.items()), "search": {"trials": 0}}
    job = run_network("train_classifiers", spec, settings, "curves", "recipes", weights="net")
    return written(job, "faces") | {
        loss: learnt(job.output("weights") / f"{loss}.safetensors", spec) for loss in losses
    }


case("train_classifiers", "sgd", tolerance=TRAINED)(partial(train_classifiers, "lbfc alpha", SGD))
case("train_classifiers", "adamw", tolerance=TRAINED)(partial(train_classifiers, "vit_face cls+mean", ADAMW))
case("train_classifiers", "frozen", tolerance=TRAINED)(partial(train_classifiers, "vit_face mean", SGD, frozen=True))


@case("train_classifiers")
def search():
    recipe = Recipe(spec_of("lbfc", CLASSIFIERS["lbfc alpha"]), Schedule(**SGD), LossWeights(triplet=0.7))
    settings = Search(trials=4, epochs=1, over=("weights", "alpha", "learning_rate"))
    best = best_recipe(recipe, settings, lambda trial: trial.values()["alpha"], 3)
    return {name: reals(value) for name, value in best.values().items()}


def onnx_model():
    import onnx
    from onnx import helper, numpy_helper

    kernel = np.random.default_rng(2).normal(0, 0.1, (2, 3, 8, 8)).astype(np.float32)
    nodes = [helper.make_node("Conv", ["x", "w"], ["h"], strides=[8, 8]), helper.make_node("Flatten", ["h"], ["y"])]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 3, 32, 32])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 32])
    graph = helper.make_graph(nodes, "net", [x], [y], [numpy_helper.from_array(kernel, "w")])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), "net.onnx")
    return spec_of("net.onnx", {})


def verifier(kind):
    """Return a verifier's spec, and the weights that stand for its training, if any."""
    if kind == "trained":
        spec = spec_of("iresnet18", SMALL_RESNET)
        weights = checkpoints.write_elasticface(Path("start"), 32, SMALL_RESNET)
        save_model(load_model(spec_of("iresnet18", SMALL_RESNET, weights)), spec, Path("net.safetensors"), {})
        return spec, [Path("net.safetensors")]
    if kind == "onnx":
        return onnx_model(), []
    name, options, write = {
        "elasticface": ("iresnet50", checkpoints.IRESNET_OPTIONS, checkpoints.write_elasticface),
        "adaface": ("ir50", checkpoints.IRESNET_OPTIONS, checkpoints.write_adaface),
        "vit_face": ("vit_face", checkpoints.VIT_FACE_OPTIONS, checkpoints.write_vit_face),
    }[kind]
    return spec_of(name, options, write(Path("weights"), 32), "bgr" if kind == "adaface" else "rgb"), []


def embed(kind):
    spec, trained = verifier(kind)
    job = run_network("embed", spec, {"detector": NO_DETECTOR}, "embeddings", trained=trained)
    return written(job, "precision") | {"fault": bool(job.facts.get("fault"))}


for kind in ("trained", "elasticface", "adaface", "vit_face", "onnx"):
    case("embed", kind, tolerance=ONE_PASS)(partial(embed, kind))


@case("score", tolerance=1e-5)
def plain_and_mirrored():
    faces = np.delete(np.arange(2, 30), 3)
    plain, mirrored = map(storage.vectors, np.random.default_rng(3).normal(size=(2, len(faces), 8)))
    embeddings = given("embeddings", {"face": faces, "embedding": plain, "mirrored": mirrored}, fault=["a", "b"])
    inputs = {"embeddings": embeddings, "pairs": data_set(32)["pairs"]}
    return written(run("score", {"model": "net"}, inputs, "scores"), "fault")


def explain_verifier(kind, **settings):
    spec, trained = verifier(kind)
    return written(run_network("explain_verifier", spec, settings, "importance", trained=trained), "precision")


case("explain_verifier", "rings", tolerance=TRAINED)(partial(explain_verifier, "trained", bands=RINGS))
case("explain_verifier", "diamonds", tolerance=TRAINED)(partial(explain_verifier, "onnx", bands=DIAMONDS, pairs=9))


def run_classifiers(step, output, variant, seeds, frozen=False, **settings):
    """Run a step on two losses for each seed, or without seeds on a given classifier. All weights are random."""
    spec = spec_of(variant.split()[0], CLASSIFIERS[variant])
    members = [(f"net/{loss}", seed) for seed in seeds for loss in ("CE", "T")]
    for number, (name, seed) in enumerate(members or [("net/given", 0)]):
        torch.manual_seed(0 if frozen else number)
        model, file = build_classifier(spec, CLASSES, frozen=frozen), Path(f"{seed}/{name[4:]}.safetensors")
        generator = torch.Generator().manual_seed(number)
        for weight in (*model.neck.parameters(), model.head.weight):
            nn.init.normal_(weight, std=0.1, generator=generator)
        save_model(model, spec, file, {})
    settings |= {"datasets": ["set"], "target": "gender", "classes": CLASSES, "members": members or [("net", None)]}
    spec = spec if seeds else resolve(str(file))
    return run_network(step, spec, settings, output, trained=[Path(str(seed)) for seed in seeds])


def predict(variant, seeds, **settings):
    job = run_classifiers("predict", "predictions", variant, seeds, detector=NO_DETECTOR, **settings)
    return written(job, "precision") | {"fault": bool(job.facts.get("fault"))}


case("predict", "two_seeds", tolerance=TRAINED)(partial(predict, "lbfc residual", [0, 1]))
case("predict", "frozen", tolerance=TRAINED)(partial(predict, "vit_face cls", [0], frozen=True))
case("predict", "given", tolerance=ONE_PASS)(partial(predict, "vit_face mean", []))


def explain_classifiers(variant, seeds, bands):
    return written(run_classifiers("explain_classifiers", "importance", variant, seeds, bands=bands), "precision")


case("explain_classifiers", "rings", tolerance=TRAINED)(partial(explain_classifiers, "lbfc", [0], RINGS))
case("explain_classifiers", "diamonds", tolerance=TRAINED)(partial(explain_classifiers, "vit_face cls", [], DIAMONDS))


@case("attribute", tolerance=5e-3)
def integrated_gradients():
    """The `error` is a small difference of large sums, too unsteady to pin. The `steps` follow from it."""
    job = run_classifiers("attribute", "attributions", "vit_face mean", [0], show_faces=True)
    return {"attributions": table(storage.read(job.output("attributions")).drop(columns="error"))}
