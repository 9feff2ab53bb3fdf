"""Time InstructBLIP's six losses, 100 epochs each, against plain code that also caches the encoder's features."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader

from benchmarks.harness import Comparison, timed
from benchmarks.plain_training import SEED, Images, Jpegs, generated_images
from faceaudit.models.base import autocast
from faceaudit.models.catalogue import resolve
from faceaudit.models.classifier import Classifier
from faceaudit.models.inference.runtime import half_precision
from faceaudit.models.load import build_classifier
from faceaudit.models.spec import ModelSpec
from faceaudit.telemetry import switch_off_telemetry
from faceaudit.training.batches import Batch
from faceaudit.training.classifier import train_classifiers
from faceaudit.training.losses import ClassifierLoss
from faceaudit.training.settings import LossWeights, Schedule, Search

LOSSES = {
    "CE": LossWeights(),
    "T": LossWeights(triplet=1),
    "A": LossWeights(arcface=1),
    "Cos": LossWeights(cosface=1),
    "A+T": LossWeights(triplet=0.9, arcface=0.4),
    "A+T+Cos": LossWeights(triplet=0.8, arcface=1, cosface=0.5),
}
SCHEDULE = Schedule(optimizer="adamw", learning_rate=2e-3, epochs=100, flip=False)

CLASSES = ["even", "odd"]
# Vision layers, Q-Former layers, training images, validation images, and the epochs that the baseline is timed on.
SIZES = {"cpu": (2, 2, 128, 16, 100), "cuda": (39, 12, 4096, 256, 5)}


def instructblip(device: torch.device) -> Iterator[Comparison]:
    """Yield the comparison. Both sides load the model, encode each image once, and validate after each epoch."""
    vision_layers, qformer_layers, training, validation, epochs = SIZES[device.type]
    with generated_images(training + validation, 224, 2) as images:
        folder, rows = images.paths[0].parent, np.arange(training + validation)
        spec = resolve("instructblip", weights=str(write_checkpoint(folder, vision_layers, qformer_layers, device)))
        data = images.crops, rows, images.labels, rows >= training
        options = {"frozen": True, "seed": SEED, "device": device, "state": folder / "state"}
        results, seconds = timed(
            lambda: list(train_classifiers(spec, CLASSES, *data, SCHEDULE, LOSSES, Search(), **options))
        )
        (model, features), encoding = timed(lambda: plain_features(spec, images, device))

    labels, ours = torch.from_numpy(images.labels).to(device), results[0]
    with torch.no_grad():
        logits = nn.Sequential(ours.model.neck, ours.model.head).to(device)(features[training:])
    kept_loss = ours.curves.validation_loss[ours.chosen["epoch"] - 1]
    apart = abs(F.cross_entropy(logits, labels[training:]).item() - kept_loss)
    _, fitting = timed(
        lambda: [plain_fit(model, weights, features, labels, training, epochs) for weights in LOSSES.values()]
    )
    seen = len(LOSSES) * SCHEDULE.epochs * training
    yield Comparison(
        work=f"InstructBLIP, six losses x 100 epochs ({training:,} images, {vision_layers} of 39 vision layers)",
        baseline=f"eager code on cached features, timed on {epochs} epochs",
        unit="images",
        ours=seen / seconds,
        theirs=seen / (encoding + fitting * SCHEDULE.epochs / epochs),
        agreement=f"our validation loss differs by {apart:.1e} on the baseline's features",
        agrees=bool(apart < 0.02),
    )


@torch.no_grad()
def plain_features(spec: ModelSpec, images: Images, device: torch.device) -> tuple[Classifier, Tensor]:
    """Return the loaded model and each image's features, computed under autocast where the device has 16 bits."""
    model = build_classifier(spec, CLASSES, frozen=True).to(device)
    keys, on_gpu = [(row, False) for row in range(len(images.paths))], device.type == "cuda"
    loader = DataLoader(Jpegs(images.paths), 64 if on_gpu else 8, sampler=keys, num_workers=8 * on_gpu)
    with autocast(device, half_precision(device) or "float32"):
        return model, torch.cat([model.encoder(pixels.to(device)).float() for pixels in loader])


def plain_fit(
    model: Classifier, weights: LossWeights, features: Tensor, labels: Tensor, training: int, epochs: int
) -> list[float]:
    """Train the layers after the encoder on the first `training` features, and return each epoch's validation loss."""
    criterion, device, losses = ClassifierLoss(model.head, weights, SEED).to(features.device), features.device, []
    trained = [*model.neck.parameters(), *criterion.parameters()]
    optimizer = torch.optim.AdamW(trained, SCHEDULE.learning_rate, weight_decay=SCHEDULE.weight_decay)
    for _ in range(epochs):
        for rows in torch.randperm(training, device=device).split(SCHEDULE.batch_size):
            draws = torch.rand(len(rows), 3, device=device)
            batch = Batch(features[rows], draws[:, 0], labels[rows], draws[:, 0], draws[:, 1:])
            optimizer.zero_grad()
            criterion(model.neck(batch.inputs), batch).backward()
            nn.utils.clip_grad_norm_(trained, SCHEDULE.clip_norm)
            optimizer.step()
        with torch.no_grad():
            losses.append(F.cross_entropy(model.head(model.neck(features[training:])), labels[training:]).item())
    return losses


def write_checkpoint(folder: Path, vision_layers: int, qformer_layers: int, device: torch.device) -> Path:
    """Write random weights at InstructBLIP's published widths, without the language model, and return `folder`."""
    switch_off_telemetry()
    from transformers import BertTokenizer, InstructBlipConfig, InstructBlipQFormerModel, InstructBlipVisionModel

    words = "[PAD] [UNK] [CLS] [SEP] [MASK] what is the gender of this person ?"
    vocabulary = {word: number for number, word in enumerate(words.split())}
    BertTokenizer(vocab=vocabulary).save_pretrained(folder / "qformer_tokenizer")
    config = InstructBlipConfig(
        vision_config={"num_hidden_layers": vision_layers, "initializer_range": 0.02},
        qformer_config={"num_hidden_layers": qformer_layers, "vocab_size": len(vocabulary)},
    )
    config.save_pretrained(folder)
    torch.manual_seed(SEED)
    with device:
        vision, qformer = InstructBlipVisionModel(config.vision_config), InstructBlipQFormerModel(config.qformer_config)
    weights = nn.ModuleDict({"vision_model": vision, "qformer": qformer}).state_dict()
    weights["query_tokens"] = torch.randn(1, config.num_query_tokens, config.qformer_config.hidden_size)
    save_file(weights, folder / "model.safetensors")
    return folder
