"""Linear layers for decoding on a CPU, where a pass has only a few rows.

Such a pass spends its time fetching and rearranging the weights, not on arithmetic. A second copy
is therefore arranged once. Most checkpoints are saved in 16 bits, so that copy can be half the size
and lose nothing: each weight is widened as it is read, and all arithmetic stays in float32.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial

import psutil
import torch
from torch import Tensor

from stepgrade.engine.many_rows import large_linear_layers

_MAX_ROWS = 64
_TYPICAL_ROWS = 8
_SHARE_OF_FREE_MEMORY = 0.4
_FLOAT32_ROUNDING = 2**-24


def prepack_linear_layers(model: torch.nn.Module) -> None:
    """Where the processor and the memory allow. The weights must not change afterwards."""
    layers = large_linear_layers(model)
    is_supported = torch.backends.mkldnn.is_available() and (
        torch.backends.cpu.get_cpu_capability().startswith("AVX")
    )
    size = sum(layer.weight.nbytes for layer in layers)
    if is_supported and size < _SHARE_OF_FREE_MEMORY * psutil.virtual_memory().available:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for layer, packed in zip(layers, pool.map(_pack, layers), strict=True):
                layer.forward = partial(_forward, copy(layer), packed)  # type: ignore


@torch.no_grad()
def _pack(layer: torch.nn.Linear) -> Callable[[Tensor], Tensor]:
    weight, bias = layer.weight.detach(), layer.bias
    has_fbgemm = torch.backends.quantized.engine in ("x86", "fbgemm")
    if has_fbgemm and torch.dist(weight, weight.half()) <= _FLOAT32_ROUNDING * weight.norm():
        halved = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        product = torch.ops.quantized.linear_dynamic_fp16.default
        return lambda inputs: product(inputs, halved)
    whole = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, whole, bias, "none", [], "")


def _forward(plain: torch.nn.Linear, packed: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    if torch.is_grad_enabled() or inputs.numel() > _MAX_ROWS * inputs.shape[-1]:
        return plain.forward(inputs)
    return packed(inputs)
