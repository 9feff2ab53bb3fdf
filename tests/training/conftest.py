import pytest
import torch

from faceaudit.training.learner import Learner


@pytest.fixture(autouse=True)
def one_thread():
    """Use one thread, as the subprocesses do: results are bit-identical only for the same number of threads."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def steps(monkeypatch):
    """Record the batch of every training step that the test takes."""
    taken, step = [], Learner.step

    def recorded(learner, batch, *rest):
        taken.append(batch)
        step(learner, batch, *rest)

    monkeypatch.setattr(Learner, "step", recorded)
    return taken
