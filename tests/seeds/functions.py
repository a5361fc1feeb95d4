"""Torch functions of many kinds, each with the arguments of one call."""

import math

import torch
import torch.nn.functional as F
from torch import randint, randn

FUNCTIONS = {}


def called_with(*makers):
    """A tuple is the shape of a float tensor."""

    def example(dtype):
        return [randn(one).to(dtype) if isinstance(one, tuple) else one() if callable(one) else one for one in makers]

    def register(function):
        FUNCTIONS[function.__name__] = function, example
        return function

    return register


@called_with((30, 50))
def activations(x):
    names = "gelu silu mish softplus elu selu relu6 leaky_relu logsigmoid hardswish tanh softsign"
    return *(getattr(F, name)(x) for name in names.split()), F.gelu(x, approximate="tanh"), F.glu(x.repeat(1, 2))


@called_with((30, 50), (50,), (50,), 1e-5)
def norms(x, weight, bias, eps):
    return F.layer_norm(x, weight.shape, weight, bias, eps), F.rms_norm(x, weight.shape, weight, eps), F.normalize(x)


@called_with((6, 16, 9, 11), (16,), (16,))
def image_norms(x, weight, bias):
    return F.group_norm(x, 4, weight, bias), F.batch_norm(x, bias, weight.abs(), weight, bias), F.instance_norm(x)


@called_with((30, 50))
def reductions(x):
    found = x.softmax(0), x.log_softmax(1), x.logsumexp(1), x.std(1), x.var(0), x.norm(dim=1), x.cumsum(1), x.mean()
    return *found, x.amax(1), *x.max(1), x.argmin(0), x.max(), x.sigmoid().cumprod(1), torch.where(x > 0.5, x, -x)


@called_with((30, 50), (20, 50), (20,))
def linear(x, weight, bias):
    return F.linear(x, weight, bias).relu(), torch.einsum("mk,nk->nm", x, weight), weight.T @ bias


@called_with((3, 6, 40, 16), (3, 6, 40, 16), (3, 6, 40, 16))
def attention(q, k, v):
    visible = torch.ones(q.shape[2], k.shape[2], dtype=torch.bool, device=q.device).tril()
    scores = (q.float() @ k.float().mT / math.sqrt(q.shape[-1])).masked_fill(~visible, -math.inf)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True), scores.softmax(-1).to(v.dtype) @ v, scores


@called_with((5, 6, 20, 24), (8, 6, 3, 3), (8,))
def convolution(x, weight, bias):
    y = F.conv2d(x, weight, bias, padding=1)
    return y, F.max_pool2d(y, 2), F.avg_pool2d(x, 2), F.pad(x, (1, 2)), F.interpolate(x, scale_factor=2)


@called_with((30, 50), lambda: randint(50, (30,)).index_fill(0, torch.tensor([3]), -100))
def losses(logits, targets):
    return F.cross_entropy(logits, targets, reduction="none"), F.mse_loss(logits, logits.flip(0))


@called_with((40, 24), lambda: randint(40, (30,)))
def lookups(table, indices):
    rows = F.embedding(indices, table)
    return rows, table[indices] * 2, torch.zeros_like(table).index_add_(0, indices, rows)


@called_with((30, 8, 64), (30, 32), (30, 32))
def rotary(x, cos, sin):
    left, right = x.chunk(2, -1)
    cos, sin = cos[:, None], sin[:, None]
    return torch.cat([left * cos - right * sin, right * cos + left * sin], -1)


@called_with((30, 50))
def quantised(x):
    scale = x.float().abs().amax(1, keepdim=True).clamp(min=1e-6) / 127
    return (x / scale).round().to(torch.int8), scale, (x / scale).to(torch.float8_e4m3fn)


@called_with((30, 16))
def router(logits):
    weights, experts = logits.float().softmax(-1).topk(2)
    return weights / weights.sum(-1, keepdim=True), experts, logits.gather(1, experts)


@called_with((30, 50), lambda: randint(1, 51, (30,)))
def masked_mean(x, lengths):
    return (x * (torch.arange(x.shape[1]) < lengths[:, None])).sum(1) / lengths


@called_with((30, 50), (30, 50))
def gradient(x, dy):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(F.gelu(F.layer_norm(x, x.shape[1:])).softmax(1), x, dy)


@called_with((7, 12), (7, 12))
def recurrence(x, gates):
    out, state = torch.empty_like(x), 0
    for step in range(x.shape[1]):
        out[:, step] = state = gates[:, step].sigmoid() * state + x[:, step]
    return out


@called_with(lambda: torch.rand(30, 50), lambda: torch.rand(30, 50), lambda: torch.rand(30, 50) < 0.5)
def entropy(p, x, keep):
    return (-p * p.log() + x.relu()) * keep
