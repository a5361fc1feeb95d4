"""A suite with gaps: `gate` is never tried on more than one tile of columns."""

import pytest
import torch
from seeds.ops import gate, total

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize("shape", [(4, 64), (3, 50)])
def test_gate(shape):
    torch.manual_seed(0)
    x, bias = torch.randn(shape, device=DEVICE), torch.randn(shape[1], device=DEVICE)
    expected = torch.nn.functional.silu(x + bias)
    torch.testing.assert_close(gate(x, bias), expected)


def test_total():
    x = torch.arange(200.0, device=DEVICE)
    assert total(x).item() == 19900
