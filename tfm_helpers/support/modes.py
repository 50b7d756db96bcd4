"""Running a model without disturbing its training, or the caller's random numbers."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """No dropout and no gradients inside the block. Afterwards each module's mode is as it was."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch inside the block, and give the caller's random state back after it."""
    on_cuda = device.type == "cuda"
    with torch.random.fork_rng(devices=[device] if on_cuda else []):
        torch.default_generator.manual_seed(seed)
        if on_cuda:
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield


@contextmanager
def without_cudnn() -> Iterator[None]:
    """Its LSTM has no backward pass in eval mode, and its TF32 rounds more than the CPU does."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


def random_states(device: torch.device) -> dict[str, Tensor]:
    """Where the global generators stand: PyTorch's, Python's and NumPy's."""
    import numpy

    _, python, python_spare = random.getstate()  # a spare is a normal number that was drawn ahead
    _, keys, *rest = numpy.random.get_state()
    numbers = {
        "python": [*python, *filter(None, [python_spare])],
        "numpy": [*map(float, keys), *rest],
    }
    states = {
        name: torch.tensor(x, dtype=torch.float64, device="cpu") for name, x in numbers.items()
    }
    states["cpu"] = torch.get_rng_state()
    if device.type in ("cuda", "mps"):
        states[device.type] = torch.get_device_module(device).get_rng_state(device)
    return states


def set_random_states(states: dict[str, Tensor], device: torch.device) -> None:
    """A generator that `states` does not name is left as it is."""
    import numpy

    torch.set_rng_state(states["cpu"].clone())
    if device.type != "cpu" and device.type in states:
        torch.get_device_module(device).set_rng_state(states[device.type].clone(), device)
    if "python" in states:
        python = states["python"].tolist()
        random.setstate((3, tuple(map(int, python[:625])), (*python, None)[625]))
    if "numpy" in states:
        *keys, place, has_spare, spare = states["numpy"].tolist()
        words = numpy.array(keys, numpy.uint32)
        numpy.random.set_state(("MT19937", words, int(place), int(has_spare), spare))


@contextmanager
def changed_weights(model: nn.Module, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Apply `change` to the values of every parameter, for the length of the block."""
    before = {p: p.data for p in model.parameters() if p.is_floating_point()}
    try:
        for parameter, value in before.items():
            parameter.data = change(value)
        yield
    finally:
        for parameter, value in before.items():
            parameter.data = value
