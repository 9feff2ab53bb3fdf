"""Compare the accuracy of our training and of plain eager code, with the Levi-Hassner CNN on FairFace's genders.

The faces are the test data's 5,000, at 67 px; the last 1,000 are held out. For each seed, both sides start from the
same weights and take the same batches. Rounding soon parts them, so their accuracies agree only on average.
"""

import copy
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor, nn

from benchmarks.harness import timed
from benchmarks.plain_training import Images, plain_copy, plain_steps
from benchmarks.training import our_steps
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.arrays import as_batch
from faceaudit.models.inference.runtime import choose_device
from faceaudit.models.load import build_classifier
from faceaudit.training.losses import ClassifierLoss
from faceaudit.training.settings import LossWeights, Schedule

SIZE, HELD_OUT, EPOCHS, SEEDS = 67, 1000, 14, 3
SCHEDULE = Schedule(optimizer="adamw", learning_rate=2e-4, epochs=1)


def read_faces(data: Path, folder: Path) -> Images:
    table = pd.read_csv(data / "fairface_label_val.csv")
    paths = [folder / f"{row}.jpg" for row in table.index]
    for file, path in zip(table["file"], paths, strict=True):
        Image.open(data / file).resize((SIZE, SIZE), Image.Resampling.BILINEAR).save(path, quality=95)
    return Images(paths, np.stack([Image.open(path) for path in paths]), (table["gender"] == "Male").to_numpy(int))


def outcome(steps: Iterable[Tensor], network: nn.Module, head: nn.Module, faces: Images) -> tuple[float, float]:
    """Take the steps, and return the accuracy on the held-out faces and the seconds."""
    _, seconds = timed(lambda: [loss.item() for loss in steps])
    classifier = nn.Sequential(network, head).cpu().eval()
    with torch.no_grad():
        logits = torch.cat(list(map(classifier, as_batch(torch.from_numpy(faces.crops[-HELD_OUT:])).split(100))))
    return (logits.argmax(1).numpy() == faces.labels[-HELD_OUT:]).mean(), seconds


def main() -> None:
    device = choose_device("auto")
    with tempfile.TemporaryDirectory() as folder:
        faces = read_faces(Path(os.environ["FACEAUDIT_TEST_DATA"], "fairface"), Path(folder))
        rows = np.tile(np.arange(len(faces.paths) - HELD_OUT), EPOCHS)
        images = Images([faces.paths[row] for row in rows], faces.crops[rows], faces.labels[rows])
        print("| seed | our accuracy | time | plain accuracy | time |\n|---|---|---|---|---|")
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            model = build_classifier(resolve("lbfc", size=SIZE), ["female", "male"], frozen=False)
            network, loss = nn.Sequential(model.encoder, model.neck), ClassifierLoss(model.head, LossWeights(), seed)
            plain, plain_loss = plain_copy(network), copy.deepcopy(loss)
            results = (
                outcome(our_steps(network, loss, images, SCHEDULE, device), network, loss.head, faces),
                outcome(plain_steps(plain, plain_loss, images, SCHEDULE, device), plain, plain_loss.head, faces),
            )
            print(f"| {seed} |", *(f"{accuracy:.3f} | {seconds:.0f} s |" for accuracy, seconds in results), flush=True)


if __name__ == "__main__":
    main()
