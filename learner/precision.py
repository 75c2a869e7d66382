"""Mixed precision under autograd: products and convolutions in bfloat16, the rest in float32."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Without the instruction, it would be slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def autocast(precision: str, device: torch.device) -> Callable[[], AbstractContextManager]:
    """bfloat16 has float32's range, so no loss needs scaling."""
    if precision == "bfloat16" and has_bfloat16(device):
        return partial(torch.autocast, device.type, torch.bfloat16)
    return nullcontext
