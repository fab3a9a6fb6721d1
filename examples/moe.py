"""A mixture of experts' routing and combine step, from the algorithms alone, in a graph and timed beside torch."""

import numpy as np

import warpkiln as wk


def route(x, scores, k):
    """Sends each token of `x` to the k experts with its best `scores`.

    Gives the tokens grouped by expert, where each expert's group ends, and for `combine` each choice's row and gate.
    """
    best, experts = wk.topk(scores, k, index_dtype="int32")
    weights = wk.transform(lambda a, top: np.exp(a - top), best, best[:, :1])
    gates = wk.transform(np.divide, weights, wk.reduce(weights, axis=1, keepdims=True))

    ends = wk.scan(wk.bincount(experts, scores.shape[1]), dtype="int32")
    choices = wk.argsort(experts, axis=None, bits=(0, wk.log2_up(scores.shape[1])), index_dtype="int32")
    tokens = wk.transform(lambda choice: choice // k, choices)
    return wk.take(x, tokens[:, None], axis=0), ends, wk.argsort(choices, index_dtype="int32"), gates


def run_experts(grouped, ends, scales, rows):
    """Stands in for a grouped GEMM: each expert scales the features of its own tokens. `rows` counts from 0."""
    experts = wk.searchsorted(ends, rows, side="right")
    return wk.transform(np.multiply, grouped, wk.take(scales, experts[:, None], axis=0))


def combine(outputs, rows, gates):
    """Each token's sum of its experts' outputs, weighted by their gates."""
    own = wk.take(outputs, rows[:, None], axis=0).reshape(*gates.shape, -1)
    return wk.reduce(wk.transform(np.multiply, own, gates[:, :, None], out=own), axis=1)


def layer(x, scores, scales, counting, k):
    grouped, ends, rows, gates = route(x, scores, k)
    return combine(run_experts(grouped, ends, scales, counting), rows, gates)


def with_torch(x, scores, scales, counting, k):
    best, experts = scores.topk(k)
    ordered, choices = experts.flatten().sort(stable=True)
    outputs = x[choices // k] * scales[ordered]
    own = outputs[choices.argsort()].view(*best.shape, -1)
    return (own * best.softmax(-1)[:, :, None]).sum(1)


if __name__ == "__main__":
    import torch

    torch.manual_seed(0)
    tokens, hidden, experts, k = 2048, 4096, 256, 8
    x, scores, scales = (
        torch.randn(it, device="cuda") for it in ((tokens, hidden), (tokens, experts), (experts, hidden))
    )
    inputs = x, scores, scales, torch.arange(tokens * k, device="cuda"), k
    layer(*inputs)  # Builds the kernels.
    with wk.capture() as graph:
        y = layer(*inputs)

    for _ in range(3):
        x.normal_(), scores.normal_()
        graph.replay()
        torch.testing.assert_close(y, with_torch(*inputs))

    ours, theirs = wk.benchmark(graph.replay).median, wk.benchmark(lambda: with_torch(*inputs)).median
    print(
        f"{tokens} tokens to {k} of {experts}: {ours * 1e6:.0f} µs, torch {theirs * 1e6:.0f} µs ({theirs / ours:.2f}x)"
    )
