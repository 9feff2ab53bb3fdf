"""Test what speeds up training on the CPU: Winograd convolutions, and the reuse of freed memory."""

import copy
import os
import subprocess
import sys

import pytest
import torch

from faceaudit.models.base import probe_images
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.winograd import WinogradConv2d, with_winograd
from faceaudit.models.load import load_model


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
    plain, twin = copy.deepcopy(network), with_winograd(network)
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
