"""What this process computes on."""

import ctypes
import platform

import numpy as np
import torch
from torch import Tensor

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

CUDA_CONTEXT_BYTES = 1 << 30  # what a process takes of a card besides its tensors

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def default_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def best_precision(device: torch.device) -> str:
    """16 bits only where the hardware multiplies in them: emulated, they are slower than fp32."""
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bf16"
        return "fp16" if torch.cuda.get_device_capability() >= (7, 0) else "fp32"
    capabilities = torch.cpu.get_capabilities()
    return "bf16" if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else "fp32"


def send(array: np.ndarray, device: torch.device, dtype: torch.dtype | None = None) -> Tensor:
    """From pinned memory, since any other copy makes the host wait for all that the GPU has queued."""
    tensor = torch.as_tensor(array, dtype=dtype)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def cap_gpu_memory(share: float) -> None:
    """Ray's share is only bookkeeping. With a cap, a trial that outgrows it fails instead of a neighbour."""
    context = CUDA_CONTEXT_BYTES / torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(1.0 if share == 1 else max(share - context, 0.0))


def is_out_of_memory(error: BaseException) -> bool:
    # torch's CPU allocator, and CUDA's own libraries, raise a plain RuntimeError.
    signs = "can't allocate memory", "out of memory", "ALLOC_FAILED"
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in str(error) for sign in signs
    )


def prepare_process(device: torch.device) -> None:
    """Settings for training on batches whose shapes keep changing."""
    if device.type == "cuda":
        torch.backends.cuda.enable_cudnn_sdp(False)  # it makes a new plan for each shape
    elif platform.libc_ver()[0] == "glibc":
        # Keep freed memory: the next step would otherwise fault every page of its activations in again.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
