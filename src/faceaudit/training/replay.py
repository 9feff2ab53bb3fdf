"""Record a training step as a CUDA graph, so that the GPU need not wait for Python to launch each kernel."""

from collections.abc import Callable

import torch

from faceaudit.training.batches import Batch

# Steps in which libraries choose their kernels and the optimiser makes its moments, neither of which may be recorded.
_WARM_UP = 3


class Replayed:
    """A stand-in for a `step` that runs the same kernels on every batch, and never waits for the GPU.

    A replay reads the generator's seed anew, so its dropout is that of a plain step. The learning rate is part of the
    recording, so a new rate makes a new one.
    """

    def __init__(self, step: Callable[[Batch, float], None]) -> None:
        self.step, self.stream, self.plain_steps = step, torch.cuda.Stream(), 0
        self.rate: float | None = None

    def __call__(self, batch: Batch, rate: float) -> None:
        if self.plain_steps < _WARM_UP:
            self.plain_steps += 1
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(batch, rate)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if rate != self.rate:
            self.rate, self.batch, self.graph = rate, Batch(*(field.clone() for field in batch)), torch.cuda.CUDAGraph()
            # The threads that read ahead go on pinning memory meanwhile.
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.step(self.batch, rate)
        for recorded, field in zip(self.batch, batch, strict=True):
            recorded.copy_(field)
        self.graph.replay()
