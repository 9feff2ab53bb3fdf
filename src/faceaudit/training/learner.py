"""Take the training steps and validation passes of a network, with its loss and its optimiser."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faceaudit.models.base import autocast
from faceaudit.models.catalogue import ARCHITECTURES
from faceaudit.models.inference.arrays import Precision
from faceaudit.models.inference.runtime import half_precision
from faceaudit.models.inference.winograd import usually_faster, with_winograd
from faceaudit.models.spec import ModelSpec
from faceaudit.training import distributed
from faceaudit.training.batches import Batch, Examples, network_input
from faceaudit.training.losses import Criterion
from faceaudit.training.settings import Schedule

# torch.compile costs about a minute, and saves roughly a third of a step.
MIN_IMAGES_TO_COMPILE = 1_000_000


def is_static(spec: ModelSpec) -> bool:
    """Return whether the network is faceaudit's own code, which is known to run the same kernels in every step.

    InstructBLIP runs the code of transformers, and a `trained` file may hold any architecture.
    """
    return spec.architecture in ARCHITECTURES and spec.architecture != "instructblip"


def training_precision(schedule: Schedule, device: torch.device) -> Precision:
    """Return the type of the network's arithmetic. `auto` prefers bfloat16, whose gradients need no scaling."""
    if schedule.precision != "auto":
        return schedule.precision
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return "bfloat16"
    return half_precision(device) or "float32"


class Learner:
    """A trainer of `network` and `criterion`, in place, on the device of `examples`. A step never syncs with it.

    Args:
        network: From pixels, or a frozen encoder's features, to embeddings.
        static: Whether `network` is known to run the same kernels in every step, so that it may be compiled, or its
            convolutions exchanged for Winograd's.
    """

    def __init__(
        self, network: nn.Module, criterion: Criterion, examples: Examples, schedule: Schedule, *, static: bool
    ) -> None:
        self.network, self.criterion, self.examples, self.schedule = network, criterion, examples, schedule
        self.device = examples.device
        self.modules = nn.ModuleDict({"network": network, "criterion": criterion})
        self.layout = _layout(network, self.device)
        self.modules.to(self.device, memory_format=self.layout).train()  # type: ignore[call-overload]
        self.clipped = [*network.parameters(), *criterion.model_parameters()]
        self.optimizer = _optimizer(self.modules, schedule)
        self.precision: Precision = "float32" if examples.are_features else training_precision(schedule, self.device)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.precision == "float16")
        self.loss_sum = torch.zeros((), dtype=torch.float64, device=self.device)
        winograd = static and usually_faster(self.device) and self.precision == "float32"
        self.embed: Callable[[Tensor], Tensor] = distributed.replicate(with_winograd(network) if winograd else network)
        if self.device.type == "cuda":
            torch.backends.cudnn.benchmark = True
            if self._should_compile(static):
                self.embed = _compile(self.embed)

    def step(self, batch: Batch, rate: float, seed: int) -> None:
        """Take one optimiser step on `batch`, and add its loss to `loss_sum`. `seed` decides the dropout."""
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.zero_grad()
        self._seed_dropout(seed + distributed.rank())
        inputs = network_input(batch.inputs, self.layout, batch.flips if self.schedule.flip else None)
        with autocast(self.device, self.precision):
            embeddings = self.embed(inputs)
        if distributed.world_size() > 1:
            # Every process computes the loss of the total batch, so dropout within the loss must be the same in all.
            self._seed_dropout(seed + distributed.world_size())
        loss = self.criterion(distributed.gather_batch(embeddings.float(), len(batch.labels)), batch)
        self.scaler.scale(loss).backward()
        if self.schedule.clip_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.clipped, self.schedule.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.loss_sum += loss.detach()

    @torch.no_grad()
    def validate(self) -> tuple[float, float]:
        """Return the plain cross-entropy and the accuracy on the validation examples."""
        distributed.broadcast_buffers(self.network)
        self.modules.eval()
        sums = torch.zeros(2, dtype=torch.float64, device=self.device)
        size = 4096 if self.examples.are_features else self.schedule.batch_size
        for inputs, labels in self.examples.validation_batches(size):
            with autocast(self.device, self.precision):
                embeddings = self.network(network_input(inputs, self.layout))
            logits = self.criterion.logits(embeddings.float())
            sums[0] += F.cross_entropy(logits, labels, reduction="sum")
            sums[1] += (logits.argmax(1) == labels).sum()
        self.modules.train()
        loss, accuracy = (distributed.all_reduce_sum(sums) / len(self.examples.validation)).tolist()
        return loss, accuracy

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.modules.state_dict(),
            "moments": self.optimizer.state_dict()["state"],
            "scaler": self.scaler.state_dict(),
            "loss_sum": self.loss_sum,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a state, which may come from another kind of device."""
        self.modules.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["moments"]})
        # A fused optimiser pairs a weight with its moments by their order in memory.
        for moments in self.optimizer.state.values():
            for name, value in moments.items():
                if value.ndim == 4:
                    moments[name] = value.contiguous(memory_format=self.layout)
        if state["scaler"]:
            self.scaler.load_state_dict(state["scaler"])
        self.loss_sum.copy_(state["loss_sum"])

    def close(self) -> None:
        """Leave the modules as a loaded model is: on the CPU, in eval mode, without gradients."""
        self.modules.zero_grad()
        self.modules.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]

    def _seed_dropout(self, seed: int) -> None:
        if self.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def _should_compile(self, static: bool) -> bool:
        if self.examples.are_features or torch.cuda.get_device_capability(self.device) < (8, 0):
            return False
        if self.schedule.compile is not None:
            return self.schedule.compile
        steps = self.schedule.epochs * self.examples.steps_per_epoch(self.schedule.batch_size)
        return static and steps * self.schedule.batch_size >= MIN_IMAGES_TO_COMPILE


def _compile(network: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """Return `network` compiled, to be called once a step. Without a compiler, torch warns and runs it as it is.

    A single process also replays it as CUDA graphs, which read the dropout seed anew in each step. Several do not,
    since they exchange gradients during the backward pass.
    """
    import torch._dynamo

    torch._dynamo.config.suppress_errors = True
    mode = "reduce-overhead" if distributed.world_size() == 1 else "default"
    compiled = torch.compile(network, dynamic=False, mode=mode)

    def run(inputs: Tensor) -> Tensor:
        torch.compiler.cudagraph_mark_step_begin()  # The last step's outputs and gradients may now be overwritten.
        return compiled(inputs)

    return run


def _layout(network: nn.Module, device: torch.device) -> torch.memory_format:
    """Return the memory format to train in: channels-last, which is faster, wherever it is safe.

    On a CPU, torch 2.14 corrupts memory in the channels-last weight gradient of a strided 1x1 convolution that has
    fewer input channels than a vector register holds.
    """
    unsafe = device.type == "cpu" and any(
        isinstance(layer, nn.Conv2d) and layer.kernel_size == (1, 1) != layer.stride and layer.in_channels < 16
        for layer in network.modules()
    )
    return torch.contiguous_format if unsafe else torch.channels_last


def _optimizer(modules: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    parameters = [parameter for parameter in modules.parameters() if parameter.requires_grad]
    rate, decay = schedule.learning_rate, schedule.weight_decay
    if schedule.optimizer == "adamw":
        return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)
    optimizer = torch.optim.SGD(parameters, rate, schedule.momentum, weight_decay=decay, fused=True)
    if schedule.momentum:
        # Fused SGD leaves its buffers uninitialised if the gradient scaler skips the first step.
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return optimizer
