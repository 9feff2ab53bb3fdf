"""Define the interface of networks that run on an engine other than torch's modules. Imports no torch."""

from dataclasses import dataclass
from typing import Any

from faceaudit.models.inference.arrays import Device, Precision, Runner
from faceaudit.models.spec import Preprocessing


class CompiledNetwork:
    """A network without gradients. Called with a tensor, it stands in for a frozen module."""

    output_count: int

    def engine(self, device: Device, precision: Precision, passes: int = 0) -> Runner:
        """Return the network compiled for a device: any number of normalised images to float32 rows.

        Args:
            passes: How many images will come, or 0 if that is unknown.
        """
        raise NotImplementedError

    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each output for one image."""
        raise NotImplementedError

    def keep(self, name: str, columns: slice) -> "CompiledNetwork":
        """Return the network with only some columns of one output."""
        raise NotImplementedError


@dataclass(eq=False)
class CompiledModel:
    """A compiled network together with its preprocessing, which is all that `prepare` needs of a model."""

    network: Any
    preprocessing: Preprocessing
