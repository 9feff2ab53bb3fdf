import gc
import os
import sys
from pathlib import Path

import pytest

# Several tests share the cores, so idle threads must sleep, not spin. Collecting among torch's objects is slow too.
os.environ |= {"OMP_WAIT_POLICY": "PASSIVE", "OPENBLAS_NUM_THREADS": "1"}
gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real faces, models and scores."""
    folder = os.environ.get("FACEAUDIT_TEST_DATA")
    if not folder:
        if os.environ.get("CI"):
            pytest.fail("FACEAUDIT_TEST_DATA must be set in CI")
        pytest.skip("set FACEAUDIT_TEST_DATA to the folder of real faces, models and scores")
    return Path(folder).resolve()


def pytest_runtest_setup(item):
    if torch := sys.modules.get("torch"):  # Random weights must not depend on which tests ran before.
        torch.manual_seed(int(os.environ.get("FACEAUDIT_TEST_SEED", "0")))
    if item.get_closest_marker("slow") and not os.environ.get("FACEAUDIT_TEST_SLOW"):
        pytest.skip("set FACEAUDIT_TEST_SLOW=1")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
