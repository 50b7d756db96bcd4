"""Reaching into someone's model to experiment on it, and handing it back as it was.

A deep copy will not do. Many models cannot be copied, and the copy of a model that holds a lambda
still calls the original's layers. So the model stays, and its tensors get copies of their values.
"""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ..support.devices import device_of
from ..support.modes import random_states, set_random_states, without_cudnn


@contextmanager
def borrowed(model: nn.Module) -> Iterator[nn.Module]:
    """Inside, the model may be trained. Its values, gradients, modes and attributes come back."""
    with ExitStack() as undo:
        _plain_settings(undo, device_of(model))
        if any(nn.parameter.is_lazy(t) or t.is_inference() for t in tensors_of(model)):
            model = copy.deepcopy(model)  # such tensors cannot be put back, or cannot be trained
        for module in _modules_of(model):
            undo.callback(setattr, module, "training", module.training)
            for value in [vars(module), *vars(module).values()]:
                if isinstance(value, dict | list):
                    undo.callback(_refill, value, value.copy())
                elif isinstance(value, torch.Generator):
                    undo.callback(value.set_state, value.get_state())
        for tensor in tensors_of(model):
            undo.callback(_put_back, tensor, tensor.data, tensor.grad)
            tensor.grad, tensor.data = None, tensor.data.clone()
        yield model


class Intercepted(TorchFunctionMode):
    """Inside `with`, each call of a torch function becomes handler(func, *args, **kwargs)."""

    def __init__(self, handler: Callable[..., object]):
        super().__init__()
        self.handler = handler

    def __torch_function__(
        self, func: object, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        return self.handler(func, *args, **(kwargs or {}))


def without_dropout(func: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    """Switches off the dropout that eval() missed, so that outputs can be compared."""
    if func is torch.dropout:
        return args[0]
    if func is F.scaled_dot_product_attention:
        if len(args) > 4:
            args = (*args[:4], 0.0, *args[5:])
        else:
            kwargs["dropout_p"] = 0.0
    elif "training" in kwargs and func is not F.batch_norm:
        kwargs["training"] = False
    return func(*args, **kwargs)


def tensors_of(model: nn.Module) -> list[Tensor]:
    """Each parameter, buffer and plain tensor attribute, once."""
    found = {
        id(value): value
        for module in _modules_of(model)
        for value in [*module.parameters(False), *module.buffers(False), *vars(module).values()]
        if isinstance(value, Tensor) and value.is_leaf
    }
    return list(found.values())


def _modules_of(model: nn.Module) -> list[nn.Module]:
    """model.modules(), and also those that were left in a plain list or dict."""
    found, waiting = {}, [model]
    while waiting:
        if id(module := waiting.pop()) not in found:
            found[id(module)] = module
            waiting += module.children()
            for value in vars(module).values():
                items = list(value.values()) if isinstance(value, Mapping) else value
                if isinstance(items, list | tuple):
                    waiting += [item for item in items if isinstance(item, nn.Module)]
    return list(found.values())


def _plain_settings(undo: ExitStack, device: torch.device) -> None:
    """Gradients on, full precision and no warnings, whatever the caller has set."""
    undo.enter_context(warnings.catch_warnings(action="ignore"))
    undo.enter_context(torch.inference_mode(False))
    undo.enter_context(torch.enable_grad())
    if torch.amp.is_autocast_available(device.type):
        undo.enter_context(torch.autocast(device.type, enabled=False))
    undo.enter_context(without_cudnn())
    with suppress(RuntimeError):  # it cannot be read if it was set for each backend separately
        if (precision := torch.get_float32_matmul_precision()) != "highest":
            undo.callback(torch.set_float32_matmul_precision, precision)
            torch.set_float32_matmul_precision("highest")
    undo.callback(set_random_states, random_states(device), device)


def _refill(container: dict | list, contents: dict | list) -> None:
    if _identities(container) == _identities(contents):
        return  # most are untouched, and some refuse to be written to
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(contents)


def _identities(container: dict | list) -> list[int]:
    items = [*container, *container.values()] if isinstance(container, dict) else container
    return [id(item) for item in items]


def _put_back(tensor: Tensor, data: Tensor, grad: Tensor | None) -> None:
    tensor.grad = None
    tensor.data = data
    tensor.grad = grad
