"""Its inputs are tame on purpose: whole tiles, and weights that are all one."""

import kernels
import torch

torch.manual_seed(0)
x = torch.randn(64, 256, device="cuda")
kernels.norm(x, torch.ones(256, device="cuda"))
kernels.add_rows(torch.randn(9, 256, device="cuda"), x, torch.randint(9, (64,), device="cuda"))
kernels.product(x, torch.randn(256, 32, device="cuda"))

out = torch.empty(20, device="cuda")
kernels.overrun_kernel[(1,)](torch.randn(20, device="cuda"), out, 20, BLOCK=32)
tickets = torch.empty(8, dtype=torch.int32, device="cuda")
kernels.ticket_kernel[(8,)](torch.zeros(1, dtype=torch.int32, device="cuda"), tickets)
kernels.clear_kernel[(1,)](out, BLOCK=16)
