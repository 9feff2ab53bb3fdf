"""The layers that stand in for torch's while a network trains on the CPU."""

import copy
import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from faceaudit.models.base import probe_images
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.winograd import WinogradConv2d
from faceaudit.models.load import load_model
from faceaudit.training import cpu


def gradients(network):
    return torch.cat([weight.grad.flatten() for weight in network.parameters() if weight.requires_grad])


@pytest.mark.parametrize(
    ("name", "size", "options"),
    [("iresnet18", 48, {"width": 24, "blocks": [1, 1, 2, 1]}), ("lbfc", 99, {"residual": True})],
)
def test_the_twin_trains_the_network_as_torch_would(monkeypatch, name, size, options):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    torch.manual_seed(0)
    network = load_model(resolve(name, size=size, options=options)).train().to(memory_format=torch.channels_last)
    plain, twin = copy.deepcopy(network), cpu.accelerated(network, "float32")
    assert any(isinstance(layer, WinogradConv2d) for layer in twin.modules())
    for step in range(2):
        for runs, owner in ((twin, network), (plain, plain)):
            torch.manual_seed(step)
            owner.zero_grad()
            rows = runs(probe_images(size, 8))
            (rows * torch.randn(rows.shape)).sum().backward()
        # Rounding can move a value across a ReLU's kink, or change a pool's winner.
        assert (gradients(network) - gradients(plain)).norm() < 0.02 * gradients(plain).norm()
        torch.testing.assert_close(list(network.buffers()), list(plain.buffers()), rtol=1e-3, atol=1e-4)
        with torch.no_grad():
            for weight in (*network.parameters(), *plain.parameters()):
                weight.neg_()


@pytest.mark.parametrize(("precision", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 0.02)])
def test_prelu_has_torchs_gradients(precision, tolerance):
    plain = nn.PReLU(5)
    nn.init.normal_(plain.weight)
    x = torch.randn(4, 5, 6, 7).round(decimals=1).to(precision).requires_grad_()
    weights = torch.randn_like(x)
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == torch.bfloat16):
        found, expected = cpu.PReLU(plain.weight)(x), plain(x)
    assert torch.equal(found, expected)
    for ours, torchs in zip(
        *(torch.autograd.grad(out, (x, plain.weight), weights) for out in (found, expected)), strict=True
    ):
        assert (ours - torchs).norm() < tolerance * torchs.norm()


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_dropout_drops_its_share_independently_and_follows_the_seed(share):
    dropout, ones = cpu.Dropout(share), torch.ones(1001, 999)
    torch.manual_seed(0)
    first, second = dropout(ones), dropout(ones)
    assert first.unique().tolist() == pytest.approx([0, 1 / (1 - share)])
    assert (first == 0).float().mean() == pytest.approx(share, abs=0.002)
    for one, other in ((first, second), (first[:, 1:], first[:, :-1])):
        assert ((one == 0) & (other == 0)).float().mean() == pytest.approx(share**2, abs=0.002)
    torch.manual_seed(0)
    assert torch.equal(dropout(ones), first)
    assert torch.equal(dropout.eval()(ones), ones)


HOLDING = """
import psutil, torch
from faceaudit.models.inference.allocator import keeping_freed_memory

held = lambda: psutil.Process().memory_info().rss
before = held()
with keeping_freed_memory(torch.device("cpu")):
    torch.ones(100_000_000)
    print(round((held() - before) / 4e8))
print(round((held() - before) / 4e8))
torch.ones(100_000_000)
print(round((held() - before) / 4e8))
"""


def test_freed_memory_is_kept_only_while_a_network_runs():
    env = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    assert subprocess.check_output([sys.executable, "-c", HOLDING], env=env).split() == [b"1", b"0", b"0"]
