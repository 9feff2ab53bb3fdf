"""Train in several processes under torchrun. With a single process, nothing is exchanged."""

import atexit
import os
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from faceaudit.errors import UserError


def world_size() -> int:
    """Return the number of processes that train together."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def rank() -> int:
    """Return this process's number, from 0."""
    return int(os.environ["RANK"]) if world_size() > 1 else 0


def is_main() -> bool:
    """Return whether this is the one process that writes files and reports progress."""
    return rank() == 0


def join(device: torch.device | str) -> torch.device:
    """Join the other processes, if any, and return the device that this one trains on."""
    device = torch.device(device)
    if device.type == "cuda":
        if world_size() > 1:
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        elif device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        if device.index >= torch.cuda.device_count():
            raise UserError(f"training needs {device} but sees {torch.cuda.device_count()} GPUs; ask for fewer")
        torch.cuda.set_device(device)
    if world_size() > 1 and not dist.is_initialized():
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(dist.destroy_process_group)
    return device


def share(total: int) -> slice:
    """Return this process's slice of `total` items. The slices differ in length by one at most."""
    return slice(total * rank() // world_size(), total * (rank() + 1) // world_size())


def barrier() -> None:
    """Wait until every process has reached this call."""
    if world_size() > 1:
        dist.barrier()


def all_reduce_sum(values: Tensor) -> Tensor:
    """Sum `values` over the processes in place, and return them."""
    if world_size() > 1:
        dist.all_reduce(values)
    return values


def broadcast_buffers(network: nn.Module) -> None:
    """Give every process the main one's batch-norm statistics."""
    if world_size() > 1:
        for buffer in network.buffers():
            dist.broadcast(buffer, src=0)


def replicate(network: nn.Module) -> nn.Module:
    """Return `network`, wrapped so that its gradients are averaged over the processes."""
    if world_size() > 1 and any(parameter.requires_grad for parameter in network.parameters()):
        return nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
    return network


def gather_batch(embeddings: Tensor, total: int) -> Tensor:
    """Return the embeddings of the total batch, (total, D), gathered from all processes with their gradients.

    Each process then computes the very same loss, so a triplet may span processes, and the loss's own parameters
    need no exchange of gradients.
    """
    return _GatherBatch.apply(embeddings, total) if world_size() > 1 else embeddings


class _GatherBatch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, embeddings: Tensor, total: int) -> Tensor:
        whole = embeddings.new_zeros(total, embeddings.shape[1])
        whole[share(total)] = embeddings
        return all_reduce_sum(whole)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        # The parts' gradients must add up, and DistributedDataParallel averages them.
        return gradient[share(len(gradient))] * world_size(), None
