"""Forward and backward calls of Liger-Kernel, fla and attorch at real sizes, for `estimate_libraries.py`."""

import attorch
import fla.modules
import torch
from fla.ops.delta_rule import chunk_delta_rule
from fla.ops.gla import chunk_gla
from fla.ops.hgrn import chunk_hgrn, fused_recurrent_hgrn
from fla.ops.simple_gla import chunk_simple_gla
from liger_kernel.transformers import functional as liger


def new(*shape, dtype=torch.bfloat16):
    return torch.zeros(shape, dtype=dtype, device="cuda", requires_grad=True)


def classes(count):
    return torch.randint(32000, (count,), device="cuda")


def heads(count):
    return [new(4, 2048, 8, 64) for _ in range(count)]


def on_gpu(module):
    return module.to("cuda", torch.bfloat16)


CALLS = [
    lambda: liger.liger_rms_norm(new(4096, 4096), new(4096), 1e-6),
    lambda: liger.liger_layer_norm(new(4096, 2048), new(2048), new(2048), 1e-6),
    lambda: liger.liger_swiglu(new(2048, 11008), new(2048, 11008)),
    lambda: liger.liger_geglu(new(2048, 8192), new(2048, 8192)),
    lambda: liger.liger_softmax(new(8192, 2048)),
    lambda: liger.liger_cross_entropy(new(1024, 32000), classes(1024)),
    lambda: liger.liger_kl_div(new(512, 32000), new(512, 32000).detach()),
    lambda: liger.liger_tvd(new(512, 32000), new(512, 32000).detach()),
    lambda: liger.liger_dyt(new(4096, 4096), new(1), new(4096), new(4096)),
    lambda: liger.liger_group_norm(new(64, 64, 4096), new(64), new(64), 64, 8, 1e-6),
    lambda: liger.liger_rope(new(2, 32, 2048, 128), new(2, 8, 2048, 128), new(1, 2048, 128), new(1, 2048, 128)),
    lambda: liger.liger_fused_add_rms_norm(new(4096, 4096), new(4096, 4096), new(4096), 1e-6),
    lambda: chunk_simple_gla(*heads(3), new(4, 2048, 8, dtype=torch.float32)),
    lambda: chunk_gla(*heads(4)),
    lambda: chunk_delta_rule(*heads(3), new(4, 2048, 8)),
    lambda: chunk_hgrn(new(4, 2048, 1024), new(4, 2048, 1024)),
    lambda: fused_recurrent_hgrn(new(4, 1024, 1024), new(4, 1024, 1024)),
    lambda: on_gpu(fla.modules.RMSNorm(2048))(new(8192, 2048)),
    lambda: on_gpu(fla.modules.FusedRMSNormGated(256))(new(32768, 256), new(32768, 256)),
    lambda: fla.modules.l2norm.l2norm(new(65536, 128)),
    lambda: attorch.GELU()(new(4096, 4096)),
    lambda: attorch.Softmax(-1)(new(8192, 1024)),
    lambda: attorch.GLU()(new(4096, 4096)),
    lambda: on_gpu(attorch.LayerNorm(1024))(new(8192, 1024)),
    lambda: on_gpu(attorch.Linear(2048, 2048))(new(2048, 2048)),
    lambda: attorch.Dropout(0.2)(new(4096, 4096)),
    lambda: attorch.MSELoss()(new(4096, 2048), new(4096, 2048)),
]

for number, call in enumerate(CALLS):
    try:
        result = call()
        result = result[0] if isinstance(result, tuple) else result
        result.backward(torch.zeros_like(result))
    except Exception as error:  # the libraries' interfaces change
        print(f"call {number} failed: {error!r:.200}")
