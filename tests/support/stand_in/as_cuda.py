"""What makes torch, and the trainers, take their CUDA branches on the stand-in."""

import warnings
from contextlib import nullcontext

import torch
from support.stand_in.device import _LIBRARY, STATE, _Module, aten


def _refuse_sync(kind):
    raise RuntimeError(f"called a synchronizing CUDA operation ({kind})")


for _name, _value in {
    "set_device": lambda *_: None,
    "empty_cache": lambda: None,
    "set_sync_debug_mode": lambda m: setattr(
        STATE, "on_sync", _refuse_sync if m == "error" else None
    ),
    "_lazy_init": lambda: None,
    "_initialized": True,
    "is_available": lambda: True,
    "device_count": lambda: 1,
    "current_device": lambda: 0,
    "synchronize": lambda *_: None,
    "default_generators": (STATE.rng,),
    "device": type("device", (nullcontext,), {}),
    "get_device_name": lambda *_: "Stand-in",
    "get_device_capability": lambda *_: (7, 0),
    "is_current_stream_capturing": lambda: False,
    "is_bf16_supported": lambda *_, **__: True,
    "memory_reserved": lambda *_: 0,
    "memory_allocated": lambda *_: 0,
    "mem_get_info": lambda *_: (2**31, 2**31),
    "get_rng_state": _Module.get_rng_state,
    "set_rng_state": _Module.set_rng_state,
    "manual_seed_all": STATE.rng.manual_seed,
    "manual_seed": STATE.rng.manual_seed,
}.items():
    setattr(torch.cuda, _name, _value)
torch.accelerator.empty_cache = lambda: None
torch.accelerator.current_accelerator = lambda *_, **__: torch.device("cuda")
torch.accelerator.set_device_index = torch.accelerator.synchronize = lambda *_: None


def _batch_norm(x, w, b, mean, var, training, momentum, eps):
    out, *saved = aten.native_batch_norm(x, w, b, mean, var, training, momentum, eps)
    return out, *(saved if training else [w.new_zeros(0)] * 2), x.new_zeros(0, dtype=torch.uint8)


def _batch_norm_backward(x, g, w, mean, var, saved_mean, saved_var, eps, _):
    return aten.native_batch_norm_backward(
        g, x, w, mean, var, saved_mean, saved_var, True, eps, [True] * 3
    )


def _lstm_cell(a, b, c, bias_a=None, bias_b=None):
    i, f, g, o = (a + b + (0 if bias_a is None else bias_a + bias_b)).chunk(4, 1)
    i, f, g, o = i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid()
    return o * (f * c + i * g).tanh(), f * c + i * g, torch.cat([i, f, g, o], 1)


def _lstm_cell_backward(dh, dc, c, cy, gates, has_bias):
    i, f, g, o = gates.chunk(4, 1)
    dh, dc = (torch.zeros_like(c) if d is None else d for d in (dh, dc))
    dc = dc + dh * o * (1 - cy.tanh() ** 2)
    d = torch.cat(
        [
            dc * g * i * (1 - i),
            dc * c * f * (1 - f),
            dc * i * (1 - g**2),
            dh * cy.tanh() * o * (1 - o),
        ],
        1,
    )
    return d, dc * f, d.sum(0)


with warnings.catch_warnings():  # CUDA's own operations, so that torch's derivatives of them run
    warnings.simplefilter("ignore")
    _LIBRARY.impl("cudnn_batch_norm", _batch_norm, "CUDA")
    _LIBRARY.impl("cudnn_batch_norm_backward", _batch_norm_backward, "CUDA")
    _LIBRARY.impl("_thnn_fused_lstm_cell", _lstm_cell, "CUDA")
    _LIBRARY.impl("_thnn_fused_lstm_cell_backward_impl", _lstm_cell_backward, "CUDA")
