"""Top-p sampling with a temperature for each row, from the algorithms alone, in a CUDA graph and timed beside torch."""

import numpy as np

import warpkiln as wk


def sample(logits, temperature, p, uniform):
    """A token for each row of `logits`. The other three have the shape [rows, 1]."""
    ids = wk.argsort(logits, descending=True, index_dtype="int32")
    best = wk.take(logits, ids)
    weights = wk.transform(lambda a, top, t: np.exp((a.astype("float32") - top) / t), best, best[:, :1], temperature)
    running = wk.scan(weights, axis=-1)
    # The nucleus ends at the first token that brings the total to p. Nothing is normalised: the targets are scaled.
    last = wk.searchsorted(running, wk.transform(np.multiply, running[:, -1:], p))
    chosen = wk.searchsorted(running, wk.transform(np.multiply, wk.take(running, last), uniform))
    return wk.take(ids, chosen)


def check(tokens, logits, temperature, p, uniform):
    """On NumPy's arrays, in float64. Rounding may move the nucleus's end and the draw by a sliver of the total."""
    for token, row, t, share, u in zip(tokens[:, 0], logits.astype("float64"), temperature, p, uniform, strict=True):
        order = np.argsort(-row, kind="stable")
        running = np.cumsum(np.exp((row[order] - row.max()) / t))
        running /= running[-1]
        low, high = (
            running[np.searchsorted(running, min(share[0] + slack, 1))] * u[0] + slack for slack in (-1e-5, 1e-5)
        )
        assert token in order[np.searchsorted(running, low) : np.searchsorted(running, high) + 1]


def with_torch(logits, temperature, p, uniform):
    best, ids = logits.sort(descending=True, stable=True)
    running = (best / temperature).softmax(-1).cumsum(-1)
    last = torch.searchsorted(running, running[:, -1:] * p)
    return ids.gather(-1, torch.searchsorted(running, running.gather(-1, last) * uniform))


if __name__ == "__main__":
    import torch

    torch.manual_seed(0)
    batch, vocabulary = 64, 128_256
    padded = torch.zeros(batch, vocabulary + 256, dtype=torch.bfloat16, device="cuda")
    inputs = padded[:, :vocabulary], *torch.ones(3, batch, 1, device="cuda")
    sample(*inputs)  # Builds the kernels.
    with wk.capture() as graph:
        tokens = sample(*inputs)

    for _ in range(3):  # A graph holds addresses, so each step puts its numbers into the same tensors.
        padded.normal_(0, 3), inputs[1].uniform_(0.5, 1.5), inputs[2].uniform_(0.5, 1), inputs[3].uniform_()
        graph.replay()
        check(tokens.cpu().numpy(), *(it.float().cpu().numpy() for it in inputs))

    ours, theirs = wk.benchmark(graph.replay).median, wk.benchmark(lambda: with_torch(*inputs)).median
    print(f"top-p of {batch} x {vocabulary}: {ours * 1e6:.0f} µs, torch {theirs * 1e6:.0f} µs ({theirs / ours:.2f}x)")
