import pytest
import torch

from tfm_helpers.support.language import speaking


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs CUDA")


@pytest.fixture(autouse=True)
def same_start(request, monkeypatch):
    """Every test is seeded, draws no progress bar, and runs on the CPU unless it is marked gpu."""
    torch.manual_seed(0)
    monkeypatch.setenv("TFM_PROGRESS", "0")
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setenv("TFM_DEVICE", "cuda" if request.node.get_closest_marker("gpu") else "cpu")


@pytest.fixture(autouse=True)
def same_language():
    """Every test starts in English, and a language that it chooses ends with it."""
    with speaking("en"):
        yield
