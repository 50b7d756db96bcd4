"""int8 quantisation: one byte for each weight of a linear layer, and products of integers.

PyTorch's `quantize_dynamic` and its quantised tensors are deprecated. This uses plain int8
tensors, and multiplies them with the oneDNN kernel that PyTorch's own compiler uses. Where that
kernel is missing or fails a trial, and under `torch.compile`, the same integers are multiplied as
floats.
"""

import copy
import platform
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WEIGHT_LIMIT = 127
# Inputs get seven bits, not eight. A CPU without VNNI instructions adds pairs of products in 16
# bits, and 2 · 255 · 127 would not fit there. 2 · 127 · 127 does.
INPUT_LIMIT = 63
SHIFT = 64  # The kernel takes inputs without a sign, so it is given 1 to 127 for −63 to 63.

Packed = tuple[Tensor, Tensor, Tensor]


def quantise_int8(model: nn.Module) -> nn.Module:
    """A copy of `model`, in eval mode, whose `nn.Linear` layers hold int8 weights.

    It can be faster on an x86 CPU. On ARM or a GPU it is smaller, but not faster. It cannot be
    trained. `save_model` keeps one of the package's models in this form.
    """
    if not isinstance(model, nn.Module):
        raise ValueError(f"quantise_int8 needs an nn.Module, not a {type(model).__name__}.")
    # A subclass of nn.Linear may compute something else, so it is left as it is.
    linears = {name: m for name, m in model.named_modules() if type(m) is nn.Linear}
    if not linears:
        raise ValueError("The model has no nn.Linear layer to quantise. Is it quantised already?")
    for name, linear in linears.items():
        if not linear.weight.isfinite().all():
            raise ValueError(f"The weights of {name or 'the layer'} hold NaN or infinity. Retrain.")
    # deepcopy takes whatever its second argument lists as the finished copy of that object.
    return copy.deepcopy(model, {id(m): Int8Linear(m) for m in linears.values()}).eval()


class Int8Linear(nn.Module):
    """Each row of the weights has its own scale, and so has each token of the input.

    A token's result therefore depends neither on the padding nor on the rest of the batch.
    """

    integers: Tensor  # (out_features, in_features), int8
    scale: Tensor  # (out_features, 1)
    bias: Tensor | None

    def __init__(self, linear: nn.Linear):
        super().__init__()
        self.in_features, self.out_features = linear.in_features, linear.out_features
        weight = linear.weight.detach().float()
        scale = _row_scale(weight, WEIGHT_LIMIT)
        self.register_buffer("integers", (weight / scale).round().to(torch.int8))
        self.register_buffer("scale", scale)
        self.register_buffer("bias", None if linear.bias is None else linear.bias.detach().clone())
        self._packed: Packed | None = None  # the integers again, in the kernel's own layout

    @property
    def weight(self) -> Tensor:
        """The rounded weights as floats, for modules that read a layer's weights themselves."""
        return self.integers * self.scale

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() == 0 or x.size(-1) != self.in_features:
            raise ValueError(f"x must be (..., {self.in_features}); got {tuple(x.shape)}.")
        rows = x.detach().reshape(-1, self.in_features).float()
        x_scale = _row_scale(rows, INPUT_LIMIT)
        # shifted = round(x / x_scale) + SHIFT. The cast cuts off the fraction, hence the 0.5.
        shifted = (rows * x_scale.reciprocal()).add_(SHIFT + 0.5).to(torch.int8)
        # y = ((shifted − SHIFT) integersᵀ · scale) · x_scale + bias
        if x.is_cpu and len(rows) and not torch.compiler.is_compiling() and has_int8_kernel():
            self._packed = self._packed or _pack(self.integers, self.scale)
            y = _multiply(shifted, self._packed)
        else:
            with torch.autocast(x.device.type, enabled=False):  # the sums would overflow fp16
                y = F.linear((shifted - SHIFT).float(), self.integers.float()) * self.scale.T
        y = y.mul_(x_scale) if self.bias is None else torch.addcmul(self.bias, y, x_scale, out=y)
        return y.view(*x.shape[:-1], self.out_features).to(x.dtype)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_packed": None}  # it cannot be copied, and is quickly made again

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._packed = None
        super()._load_from_state_dict(*args, **kwargs)


@cache
def has_int8_kernel() -> bool:
    """Whether this is an x86 CPU on which the kernel runs, and gets the largest products right."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    signs = torch.tensor([[1.0], [-1.0]], dtype=torch.float32, device="cpu").repeat(8, 64)
    x, weight = signs * INPUT_LIMIT, signs * WEIGHT_LIMIT
    try:
        packed = _pack(weight.to(torch.int8), x.new_ones(len(weight), 1))
        product = _multiply((x + SHIFT).to(torch.int8), packed)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.equal(product.double(), x.double() @ weight.double().T)


def _row_scale(matrix: Tensor, limit: int) -> Tensor:
    """What to divide each row by, so that its largest size becomes `limit`."""
    largest = torch.maximum(matrix.amax(dim=1, keepdim=True), -matrix.amin(dim=1, keepdim=True))
    return (largest / limit).clamp(min=1e-30)  # a row of zeros must not give 0 / 0


def _pack(integers: Tensor, scale: Tensor) -> Packed:
    """The weights as the kernel wants them: its own layout, a scale and a shift of 0 per row."""
    scale = scale.float().flatten()
    packed = torch.ops.onednn.qlinear_prepack(integers, None)
    return packed, scale, torch.zeros_like(scale, dtype=torch.long)


def _multiply(shifted: Tensor, packed: Packed) -> Tensor:
    """(shifted − SHIFT) integersᵀ · scale, in fp32, with no bias and no activation function."""
    unsigned = shifted.view(torch.uint8)
    return torch.ops.onednn.qlinear_pointwise(
        unsigned, 1.0, SHIFT, *packed, None, 1.0, 0, torch.float32, "none", [], ""
    )
