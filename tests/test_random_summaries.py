"""Random sums over constant data, with their gradients, agree with and without rewrites."""

import dimwise as dw
import numpy as np
import pytest

LENGTH = 60


def random_total(rng, t):
    """A sum of likelihood-like terms in `t`, over vectors or over tables with a short axis."""
    rows, columns = rng.choice([70, 300, 1100]), rng.choice([1, 2, 3, 9])
    groups = [rng.integers(0, count, rows) for count in (4, 6)]

    def pick(*choices):
        return choices[rng.integers(len(choices))]()

    def part(*shape):
        start = rng.integers(LENGTH - np.prod(shape, dtype=int))
        return t[start : start + np.prod(shape, dtype=int)].reshape(shape)

    def data(*shape):
        return dw.asarray(pick(lambda: rng.normal(size=shape), lambda: rng.poisson(2, shape) + 1.0))

    def vector(depth):
        group = groups[int(rng.random() < 0.2)]
        if depth <= 0:
            return pick(
                lambda: data(rows),
                lambda: part(6)[group],
                lambda: data(rows) * part(),
                lambda: data(rows) + part(1),
                lambda: data(rows, columns) @ part(columns),
                lambda: part(columns) @ data(columns, rows),
            )
        return pick(
            *[lambda: combined(vector, depth)] * 4,
            lambda: table(depth - 1).sum(1),
            lambda: table(depth - 1).T.max(0),
            lambda: table(depth - 1)[:, -1],
            lambda: dw.special.logsumexp(table(depth - 1), axis=1),
            lambda: dw.concatenate([part(1), vector(depth - 1)[1:]]),
        )

    def table(depth):
        if depth <= 0:
            return pick(
                lambda: data(rows, columns) * part(columns),
                lambda: part(6, columns)[groups[0]],
                lambda: vector(0)[:, None] - part(1, columns),
                lambda: (part(columns, 1) * vector(0)).T,
            )
        x = combined(table, depth)
        return pick(lambda: x, lambda: x, lambda: x - x.mean(rng.integers(2), keepdims=True))

    def combined(build, depth):
        def x():
            return build(depth - rng.integers(1, 3))

        return pick(
            *[lambda: x() - x()] * 3,
            lambda: x() + -x(),
            lambda: x() * x(),
            lambda: x() / dw.exp(part()),
            lambda: dw.special.softplus(-x()),
            lambda: dw.special.gammaln(abs(x()) + part() ** 2),
            lambda: dw.where((y := x()) > 0, dw.log(y), -y),
            lambda: dw.where(part() > -1, x(), -np.inf),
            lambda: dw.where((y := dw.log(dw.special.expit(x()))) == -np.inf, 0, y),
        )

    def term():
        x = pick(lambda: vector(rng.integers(4)), lambda: table(rng.integers(3)))
        return pick(
            lambda: x.sum(),
            lambda: (x**2).sum(),
            lambda: ((x / part()) ** 2).sum(),
            lambda: dw.sin(x.sum(0)).sum(),
            lambda: dw.where(x < 1e3, x, -np.inf).sum(),
        )

    return sum(term() for _ in range(rng.integers(1, 4)))


@pytest.mark.parametrize("seed", range(300))
def test_rewrites_keep_the_results(seed):
    rng, t = np.random.default_rng(seed), dw.tensor("t", (LENGTH,))
    total = random_total(rng, t)
    outputs = [total, dw.grad(total, t)][int(rng.random() < 0.2) :]
    full, plain = (dw.function([t], outputs, optimize=how) for how in ["full", "same-draws"])
    for extreme in [0.7, -2.0, 0.0, np.inf, np.nan]:
        point = np.where(rng.random(LENGTH) < 0.1, extreme, rng.uniform(0.3, 1, LENGTH))
        for result, expected in zip(full(point), plain(point), strict=True):
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
            np.testing.assert_allclose(result, expected, rtol=1e-7, atol=1e-7 * scale)
