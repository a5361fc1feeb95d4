import kernels
import pytest
import torch


@pytest.mark.parametrize(("rows", "depth"), [(128, 256)])
def test_product(rows, depth):
    a, b = torch.randn(rows, depth, device="cuda").half(), torch.randn(depth, 32, device="cuda").half()
    torch.testing.assert_close(kernels.product(a, b), a @ b, rtol=0.01, atol=0.1)


def test_norm():
    x = torch.randn(4, 32, device="cuda")
    torch.testing.assert_close(kernels.norm(x, x[0]), torch.rms_norm(x, (32,), x[0], 1e-5))
