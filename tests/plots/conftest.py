import pytest


@pytest.fixture(autouse=True)
def default_matplotlib():
    """Each test starts from matplotlib's own settings, whose font has no Chinese."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    with plt.style.context("default"):
        yield
    plt.close("all")
