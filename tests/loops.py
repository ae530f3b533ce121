"""Loops and branches in plain Python, with the signatures of ours."""

import numpy as np


def scan(step, init, xs=None, length=None, reverse=False):
    """`xs` and each `y` are an array, a tuple of arrays or `None`. There is at least one step."""
    rows = (
        [None] * length if xs is None else list(zip(*xs, strict=True) if type(xs) is tuple else xs)
    )
    carry, ys = init, []
    for x in rows[::-1] if reverse else rows:
        carry, y = step(carry, x)
        ys.insert(0 if reverse else len(ys), y)
    if type(ys[0]) is tuple:
        return carry, tuple(np.stack(column) for column in zip(*ys, strict=True))
    return carry, None if ys[0] is None else np.stack(ys)


def cond(pred, true_fn, false_fn, *operands):
    return (true_fn if pred else false_fn)(*operands)


def while_loop(cond_fn, body_fn, carry):
    while cond_fn(carry):
        carry = body_fn(carry)
    return carry


def _recurrent(xp, xs, w, h):
    return xp.scan(lambda h, x: (xp.tanh(w @ h + x),) * 2, h, xs)


def _two_carries(xp, xs, v):
    def step(carry, x):
        a, b = carry
        return (b * xp.cos(a) + x[0], a - xp.exp(-b * b) * x[1] * v.sum()), (a * b, x[0] * v)

    (a, b), (products, rows) = xp.scan(step, (v[0], v[1]), (xs[:, 0], xs[:, 1]), reverse=True)
    return [a, b, products, rows]


def _sums(xp, xs, v):
    def step(carry, x):
        level, total = carry
        return (level * 0.5 + x * x + 1, total - xp.log(level).sum() + x[0]), None

    return xp.scan(step, (xp.exp(v), v.sum()), xs)[0][1]


def _nested(xp, xs, v):
    def outer(carry, row):
        last, inner = xp.scan(lambda a, x: (xp.sin(a * x) + carry * v[0], a), carry, row)
        return last, inner * v

    return xp.scan(outer, v[1], xs)


def _looked_up(xp, table, indices):
    def step(carry, index):
        total, last = carry
        return (total * table[last].sum() + table[index, 1], index), table[index]

    (total, last), rows = xp.scan(step, (table[0, 0], indices[0]), indices)
    return [total, last, rows]


def _branch(xp, x, v):
    def both(pred):
        return xp.cond(pred, lambda x: (xp.sin(x) * v, v), lambda x: (x * x, x[0]), x)

    return [*both(v[0] > v[1]), *both(v[0] <= v[1])]


def _branch_in_scan(xp, xs, v):
    def step(carry, x):
        carry = xp.cond(x[0] > 0, lambda: carry * xp.sqrt(x[0]) + v, lambda: xp.tanh(carry) - x)
        return carry, carry.sum()

    return xp.scan(step, v, xs)


def _masked_step(xp, xs, v):
    return xp.scan(lambda a, x: (xp.sin(a) + (x * a)[x > 0].sum(), a), v[0], xs)


def _until(xp, x, v):
    def step(carry):
        return carry[0] + 1, xp.sin(carry[1]) + carry[1] * 0.3 + x, carry[2] * 1.7 + v[0] ** 2

    start = (np.int64(0), x, v[1] ** 2 + 0.1)
    return list(xp.while_loop(lambda carry: carry[2] < 20, step, start))


def examples(a, square, v, rows):
    """Rows for the table of ops. `a` has as many columns as `v` has elements."""
    return {
        "scan": (_recurrent, a, square, v),
        "scan with two carries": (_two_carries, a, v),
        "scan of sums": (_sums, a, v),
        "scan of no xs": (lambda xp, v: xp.scan(lambda c, _: (xp.cos(c) * v, c), v, length=4), v),
        "scan in scan": (_nested, a, v),
        "scan with indices": (_looked_up, a, rows),
        "scan with a mask": (_masked_step, a, v),
        "cond": (_branch, a, v),
        "cond in scan": (_branch_in_scan, a, v),
        "while_loop": (_until, a, v),
    }
