import pytest
import torch

from faceaudit.training import batches, learner
from faceaudit.training.learner import Learner
from tests.training import jobs

pytestmark = pytest.mark.gpu


@pytest.fixture
def replays(monkeypatch):
    """Record every replay of a CUDA graph. If there is none, torch has silently run without graphs."""
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("training is compiled from compute capability 8.0 on")
    torch.compiler.reset()
    graphs, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: graphs.append(graph) or replay(graph))
    return graphs


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_compiled_and_replayed_steps_equal_eager_ones(tmp_path, replays, optimizer):
    options = {"spec": jobs.small_spec(), "device": "cuda", "precision": "float32", "learning_rate": 1e-3}
    (eager, eager_curves), (fast, fast_curves) = (
        jobs.verifier(tmp_path / str(compiles), compile=compiles, optimizer=optimizer, **options)
        for compiles in (False, True)
    )
    assert replays
    assert fast_curves.loss.tolist() == pytest.approx(eager_curves.loss.tolist(), rel=0.02)
    torch.testing.assert_close(fast.state_dict(), eager.state_dict(), atol=2e-3, rtol=0)


def test_replayed_dropout_follows_the_seed_of_each_step(replays):
    """A resumed training warms up and records at other steps than an unbroken one, and must draw the same masks."""
    run, masks = learner._compile(torch.nn.Dropout()), []
    for seed in (0, 1, 2, 0, 1, 2):
        ones = torch.ones(1000, device="cuda", requires_grad=True)
        torch.cuda.manual_seed(seed)
        run(ones).sum().backward()
        masks.append(ones.grad.tolist())
    assert replays
    assert masks[:3] == masks[3:]
    assert masks[0] != masks[1] != masks[2]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("resident_share", [0, 0.5], ids=["streamed", "resident"])
def test_classifiers_learn_in_mixed_precision(tmp_path, monkeypatch, resident_share, frozen):
    monkeypatch.setattr(batches, "RESIDENT_SHARE", resident_share)
    for result in jobs.classifiers(tmp_path, device="cuda", frozen=frozen, compile=True, epochs=10):
        assert result.validation_accuracy > 0.9
        assert all(weight.is_cpu for weight in result.model.parameters())


@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_a_step_never_waits_for_the_device(tmp_path, monkeypatch, precision):
    step = Learner.step

    def watched(*arguments):
        torch.cuda.set_sync_debug_mode("error")
        try:
            step(*arguments)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Learner, "step", watched)
    results = jobs.classifiers(tmp_path, device="cuda", precision=precision, compile=False, epochs=10)
    assert min(result.validation_accuracy for result in results) > 0.9
