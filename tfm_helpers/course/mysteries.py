"""What a mystery case of chapter 09 offers. The cases, and their answers, are in its material."""

from dataclasses import dataclass
from types import ModuleType

from torch import nn
from torch.utils.data import DataLoader

from ..core.text import Vocabulary
from ..core.training import classification_accuracy, classification_loss, fit
from ..support.devices import pick_device
from ..support.history import History
from ..support.material import load, material_files
from ..support.modes import seeded


@dataclass(repr=False)
class Mystery:
    """A classifier of news titles with exactly one fault, in the model or in its data."""

    model: nn.Module
    train: list[tuple[str, str]]
    valid: list[tuple[str, str]]
    vocab: Vocabulary
    train_batches: DataLoader
    valid_batches: DataLoader

    def fit(self) -> History:
        """Train the model for one more epoch."""
        with seeded(0, pick_device()):
            return fit(
                self.model,
                classification_loss,
                self.train_batches,
                self.valid_batches,
                epochs=1,
                lr=1e-2,
                score_fn=classification_accuracy,
            )

    def __repr__(self) -> str:
        return "Mystery(model, train, valid, vocab, train_batches, valid_batches, fit())"


def mystery(number: int) -> Mystery:
    """A fresh, untrained case, numbered from 1. Answer with check(f"mystery_{number}", name)."""
    return cases().mystery(number)


def cases() -> ModuleType:
    (file,) = material_files("mysteries.py")
    return load(file)
