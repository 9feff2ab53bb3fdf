import pytest
import torch

from faceaudit.training import batches, learner
from faceaudit.training.learner import Learner
from faceaudit.training.replay import Replayed
from tests.training import jobs

pytestmark = pytest.mark.gpu


@pytest.fixture
def replays(monkeypatch):
    """Record every replay of a CUDA graph."""
    if torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("training is compiled from compute capability 8.0 on")
    torch.compiler.reset()
    graphs, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: graphs.append(graph) or replay(graph))
    return graphs


@pytest.mark.parametrize("compiles", [None, True], ids=["replayed", "compiled and replayed"])
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_replayed_steps_equal_eager_ones_through_a_drop_of_the_rate(tmp_path, replays, optimizer, compiles):
    spec = jobs.iresnet_spec(dropout=0 if compiles else 0.1)  # Compiled dropout draws other masks.
    options = {"spec": spec, "device": "cuda", "precision": "float32", "learning_rate": 1e-4}
    (eager, eager_curves), (fast, fast_curves) = (
        jobs.verifier(tmp_path / str(how), compile=how, optimizer=optimizer, **options) for how in (False, compiles)
    )
    assert len(set(replays)) == 2
    assert fast_curves.loss.tolist() == pytest.approx(eager_curves.loss.tolist(), rel=0.02)
    torch.testing.assert_close(fast.state_dict(), eager.state_dict(), atol=1e-3, rtol=1e-2)


@pytest.mark.parametrize("compiles", [False, True])
def test_replayed_dropout_follows_the_seed_of_each_step(replays, compiles):
    """A resumed training warms up and records at other steps than an unbroken one, and must draw the same masks."""
    dropout = learner._compile(torch.nn.Dropout()) if compiles else torch.nn.Dropout()
    ones, mask, masks = torch.ones(1000, device="cuda"), torch.empty(1000, device="cuda"), []
    step = Replayed(lambda batch, rate: mask.copy_(dropout(batch.inputs)))
    for seed in (0, 1, 2, 0, 1, 2):
        torch.cuda.manual_seed(seed)
        step(batches.Batch(*[ones] * 5), 0.1)
        masks.append(mask.tolist())
    assert len(replays) == 3
    assert masks[:3] == masks[3:]
    assert masks[0] != masks[1] != masks[2]


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("resident_share", [0, 0.5], ids=["streamed", "resident"])
def test_classifiers_learn_in_mixed_precision(tmp_path, monkeypatch, resident_share, frozen):
    monkeypatch.setattr(batches, "RESIDENT_SHARE", resident_share)
    for result in jobs.classifiers(tmp_path, device="cuda", frozen=frozen, compile=True, epochs=10):
        assert result.validation_accuracy > 0.9
        assert all(weight.is_cpu for weight in result.model.parameters())


def test_float16_steps_are_replayed_with_their_gradient_scaler(tmp_path, replays):
    results = jobs.classifiers(tmp_path, spec=jobs.iresnet_spec(), device="cuda", precision="float16", epochs=10)
    assert min(result.validation_accuracy for result in results) > 0.9
    assert replays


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
