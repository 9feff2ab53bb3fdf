"""Time InstructBLIP's six losses, 100 epochs each, against a loop that runs the frozen encoder in every epoch."""

import copy
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional as F

from benchmarks.harness import Comparison, timed
from benchmarks.plain_training import SEED, Jpegs, plain_steps, write_images
from faceaudit.models.catalogue import resolve
from faceaudit.telemetry import switch_off_telemetry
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

# Vision layers, Q-Former layers, training images, validation images, and the baseline's batch and timed steps.
# A shallower encoder is kinder to the baseline.
SIZES = {"cpu": (2, 2, 64, 8, 8, 1), "cuda": (39, 12, 4096, 256, 64, 4)}


def instructblip(folder: Path, device: torch.device) -> Comparison:
    """Return the comparison. Our time includes loading and validation; the baseline's is that of its steps alone."""
    vision_layers, qformer_layers, training, validation, batch, steps = SIZES[device.type]
    images = write_images(folder, training + validation, 224, 2)
    spec = resolve("instructblip", weights=str(write_checkpoint(folder, vision_layers, qformer_layers, device)))
    rows = np.arange(training + validation)
    data = images.crops, rows, images.labels, rows >= training
    options = {"frozen": True, "seed": SEED, "device": device, "state": folder / "state"}
    results, seconds = timed(
        lambda: list(train_classifiers(spec, ["even", "odd"], *data, SCHEDULE, LOSSES, Search(), **options))
    )

    model = results[0].model.to(device)
    with torch.no_grad():
        pixels = torch.stack([Jpegs(images.paths)[row, False] for row in rows[training:]])
        logits = torch.cat([model(part.to(device)) for part in pixels.split(batch)]).cpu()
    plain_loss = F.cross_entropy(logits, torch.from_numpy(images.labels[training:])).item()
    apart = abs(plain_loss - results[0].curves.validation_loss[results[0].chosen["epoch"] - 1])

    network = nn.Sequential(model.encoder, copy.deepcopy(model.neck))
    criterion = ClassifierLoss(copy.deepcopy(model.head), LossWeights(), SEED)
    epoch = plain_steps(network, criterion, images, SCHEDULE.model_copy(update={"batch_size": batch}), device)
    model.encoder.eval()
    next(epoch)
    _, plain_seconds = timed(lambda: [next(epoch) for _ in range(steps)])

    return Comparison(
        work=f"InstructBLIP, six losses x 100 epochs ({training:,} images, {vision_layers} of 39 vision layers)",
        baseline=f"the encoder run in every epoch, timed on {batch * steps} images",
        unit="images",
        ours=len(LOSSES) * SCHEDULE.epochs * training / seconds,
        theirs=batch * steps / plain_seconds,
        agreement=f"validation loss from cached features and from the JPEG files differs by {apart:.1e}",
        agrees=bool(apart < 0.02),
    )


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
