"""Where networks train, and in which precision."""

from contextlib import AbstractContextManager, nullcontext

import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")


def _has_native_bfloat16() -> bool:
    if DEVICE.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return DEVICE.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


# Without instructions for it, bfloat16 is many times slower than float32.
AUTOCAST_DTYPE = torch.bfloat16 if _has_native_bfloat16() else torch.float32


def use_mixed_precision(enabled: bool = True) -> AbstractContextManager[object]:
    return (
        torch.autocast(DEVICE.type, AUTOCAST_DTYPE) if enabled and AUTOCAST_DTYPE is torch.bfloat16 else nullcontext()
    )
