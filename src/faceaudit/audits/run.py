"""Name one model among those that an audit compares."""

from faceaudit.settings import Settings


class Run(Settings):
    """A model, and the seed that trained it, if this study did.

    Attributes:
        network: The number of its network, whose files it shares with the other losses and seeds.
        twin: Whether it was trained only to measure the shift between seeds.
        threshold: Its own threshold, if it has one.
    """

    model: str
    seed: int | None = None
    network: int = 0
    twin: bool = False
    threshold: float | None = None

    @property
    def key(self) -> str:
        """What stands for the run in the tables that an audit returns."""
        return self.model if self.seed is None else f"{self.model} {self.seed}"
