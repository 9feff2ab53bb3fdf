"""Train with plain eager PyTorch, in float32 or under autocast, on JPEG files in a DataLoader."""

import copy
import os
import tempfile
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset

from faceaudit.models.architectures.lbfc import LocalResponseNorm, Stage
from faceaudit.training.batches import Batch, Examples
from faceaudit.training.loop import step_seed
from faceaudit.training.settings import Schedule

SEED = 0


@dataclass(frozen=True)
class Images:
    """The same pixels twice: as JPEG files that are already at the model's size, and as a crop store."""

    paths: list[Path]
    crops: np.ndarray
    labels: np.ndarray


@contextmanager
def generated_images(count: int, size: int, classes: int) -> Iterator[Images]:
    """Yield smooth, slightly noisy images in a temporary folder. Their colour tells even classes from odd ones."""
    labels = np.random.default_rng(SEED).permutation(max(count, classes))[:count] % classes

    def write(row: int) -> None:
        random = np.random.default_rng([SEED, row])
        coarse = random.integers(30, 210, (8, 8, 3), dtype=np.uint8)
        coarse[..., labels[row] % 2] += 20
        smooth = np.asarray(Image.fromarray(coarse).resize((size, size), Image.Resampling.BILINEAR))
        Image.fromarray(smooth + random.integers(8, size=smooth.shape, dtype=np.uint8)).save(paths[row], quality=95)
        crops[row] = Image.open(paths[row])

    with tempfile.TemporaryDirectory() as folder:
        paths, store = [Path(folder, f"{number}.jpg") for number in range(count)], Path(folder, "crops.npy")
        crops = np.lib.format.open_memmap(store, "w+", np.uint8, (count, size, size, 3))
        write(0)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(write, range(1, count)))
        yield Images(paths, np.load(store, mmap_mode="r"), labels)


class Jpegs(Dataset):
    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __getitem__(self, key: tuple[int, bool]) -> Tensor:
        row, flip = key
        image = Image.open(self.paths[row]).convert("RGB")
        if flip:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous()


class ElasticArcFace(nn.Module):
    """The published formula, applied to the whole matrix of cosines."""

    def __init__(self, centres: Tensor) -> None:
        super().__init__()
        self.centres = nn.Parameter(centres)

    def model_parameters(self) -> list[nn.Parameter]:
        return []

    def forward(self, embeddings: Tensor, batch: Batch) -> Tensor:
        angles = (F.normalize(embeddings.float()) @ F.normalize(self.centres).T).float().clamp(-1, 1).acos()
        margins = torch.zeros_like(angles).scatter(1, batch.labels[:, None], 0.5 + 0.05 * batch.normal[:, None])
        return F.cross_entropy(64 * (angles + margins).cos(), batch.labels)


def plain_copy(network: nn.Module) -> nn.Module:
    """Return a copy with the same weights, and torch's own local response normalisation where there is any."""
    network = copy.deepcopy(network)
    for stage in network.modules():
        if isinstance(stage, Stage) and isinstance(stage.norm, LocalResponseNorm):
            stage.norm = nn.LocalResponseNorm(5)
    return network


def plain_steps(
    network: nn.Module,
    criterion: nn.Module,
    images: Images,
    schedule: Schedule,
    device: torch.device,
    *,
    autocast: bool = False,
) -> Generator[Tensor, None, None]:
    """Return an epoch that takes a step for each loss asked of it. Its batches and seeds are faceaudit's."""
    rows = np.arange(len(images.paths))
    numbers = Examples(rows[:, None].astype(np.float32), rows, images.labels, rows < 0, device)
    batches = list(numbers.epoch(SEED, 0, schedule.batch_size))
    keys = [list(zip(batch.inputs[:, 0].long().tolist(), batch.flips.tolist(), strict=True)) for batch in batches]
    workers = min(os.cpu_count() or 1, 12)
    loader = DataLoader(Jpegs(images.paths), batch_sampler=keys, num_workers=workers, pin_memory=device.type == "cuda")

    torch.backends.cudnn.benchmark = True
    layout = torch.channels_last if autocast else torch.contiguous_format
    modules = nn.ModuleList([network, criterion]).to(device, memory_format=layout).train()
    trained = [weight for weight in modules.parameters() if weight.requires_grad]
    clipped = [*network.parameters(), *criterion.model_parameters()]
    if schedule.optimizer == "sgd":
        optimizer = torch.optim.SGD(trained, schedule.learning_rate, 0.9, weight_decay=schedule.weight_decay)
    else:
        optimizer = torch.optim.AdamW(trained, schedule.learning_rate, weight_decay=schedule.weight_decay)

    def epoch() -> Generator[Tensor, None, None]:
        for step, (pixels, batch) in enumerate(zip(loader, batches, strict=True)):
            torch.manual_seed(step_seed(SEED, step))
            with torch.autocast(device.type, torch.bfloat16, enabled=autocast):
                loss = criterion(
                    network(pixels.to(device, non_blocking=True).to(torch.float32, memory_format=layout)), batch
                )
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(clipped, schedule.clip_norm)
            optimizer.step()
            yield loss.detach()

    return epoch()
