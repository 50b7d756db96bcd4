"""Two ways to reach inside a forward pass without knowing how the model is written.

Inside `with mode:`, every call of a torch function goes through the mode's `__torch_function__`.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class NoDropout(TorchFunctionMode):
    """Switches off the dropout that eval() missed, so that outputs can be compared."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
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


class NoisyPadding(TorchFunctionMode):
    """Adds noise to the embeddings of the padded places. `reached` says if it found any."""

    def __init__(self, ids: Tensor, pad_id: int):
        super().__init__()
        self.ids, self.pad_id, self.reached = ids, pad_id, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func is F.embedding and any(self._is(args[0], ids) for ids in (self.ids, self.ids.T)):
            self.reached = True
            noise = torch.randn(result.shape, generator=torch.Generator().manual_seed(0))
            return result + noise.to(result) * result.std() * (args[0] == self.pad_id)[..., None]
        return result

    @staticmethod
    def _is(given: Tensor, ids: Tensor) -> bool:
        return given.shape == ids.shape and bool((given == ids).all())
