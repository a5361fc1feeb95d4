import pytest
import torch
from bugs import Cube, count, double, lookup, row_sum, scale, softmax


@pytest.mark.parametrize(("rows", "cols"), [(4, 64), (8, 128)])
def test_scale(rows, cols):
    x, weight = torch.randn(rows, cols, device="cuda"), torch.randn(cols, device="cuda")
    torch.testing.assert_close(scale(x, weight), x * weight)


def test_double():
    x = torch.randn(256, device="cuda")
    assert torch.equal(double(x), 2 * x)


def test_softmax():
    x = torch.randn(4, 50, device="cuda")
    torch.testing.assert_close(softmax(x), x.softmax(1))


@pytest.mark.parametrize("shape", [(4, 16), (2, 100)])
def test_row_sum(shape):
    x = torch.randn(shape, device="cuda")
    assert torch.allclose(row_sum(x), x.sum(1), atol=1e-4)


def test_count():
    assert count(torch.zeros(8, device="cuda")).min() > 0


def test_cube():
    x = torch.randn(100, device="cuda", requires_grad=True)
    torch.testing.assert_close(Cube.apply(x), x**3)


def test_lookup():
    table, index = torch.randn(50, 32, device="cuda"), torch.randint(50, (20,), device="cuda")
    assert torch.equal(lookup(table, index), table[index])
