"""Building, compiling and first calling graphs of growing size. The time a node stays level."""

import time

import dimwise as dw
import numpy as np

from benchmarks.harness import assert_close, show

NODES = [1_000, 10_000, 100_000]
TARGET = 2


def chain(xp, x, index, nodes):
    for _ in range(nodes // 4):
        x = xp.tanh(x * 0.9) + x[::-1]
    return x


def wide_sum(xp, x, index, nodes):
    return sum(xp.sin(x * (1 + at / nodes)) for at in range(nodes // 4))


def many_reductions(xp, x, index, nodes):
    for _ in range(nodes // 4):
        x = xp.sin(x) - xp.cos(x).max()
    return x


def many_gathers(xp, x, index, nodes):
    return sum(x[(index + at) % 7] for at in range(nodes // 6))


def many_slices(xp, x, index, nodes):
    return xp.stack([x[at % 7] * at for at in range(nodes // 4)])


def scalars(xp, x, index, nodes):
    a, b = x[0], x[1]
    for _ in range(nodes // 4):
        a, b = xp.sin(a) * xp.cos(b), a + b
    return a


def many_updates(xp, x, index, nodes):
    for at in range(nodes // 4):
        value = xp.sin(x[at % 7])
        x = x.at[at % 5].set(value) if xp is dw else np.where(np.arange(len(x)) == at % 5, value, x)
    return x


FORMS = [chain, wide_sum, many_reductions, many_gathers, many_slices, scalars, many_updates]


def seconds(form, nodes, with_gradient, values):
    """The time to build the graph, that to compile and first call it, and its value."""
    n = dw.size("n")
    inputs = [dw.tensor("x", (n,)), dw.tensor("index", (n,), "int64")]
    start = time.perf_counter()
    outputs = [form(dw, *inputs, nodes).sum()]
    if with_gradient:
        outputs.append(dw.grad(outputs[0], inputs[0]))
    built = time.perf_counter()
    function = dw.function(inputs, outputs)
    value = function(*values)[0]
    return built - start, time.perf_counter() - built, value


def main() -> None:
    values = np.linspace(0.1, 1, 8), np.arange(8)
    columns = " | ".join(f"{nodes:,} nodes" for nodes in NODES)
    print(f"| Time a node: building + compiling | {columns} | Greatest over least | Target |")
    print("|---" * (len(NODES) + 3) + "|")
    for with_gradient in [False, True]:
        for form in FORMS:
            times = []
            for nodes in NODES:
                runs = [
                    seconds(form, nodes, with_gradient, values)
                    for _ in range(NODES[-1] // nodes // 10 + 2)
                ]
                *parts, value = min(runs, key=lambda run: run[0] + run[1])
                assert_close(value, form(np, *values, nodes).sum(), rtol=1e-6)
                times.append([part / nodes for part in parts])
            totals = [sum(parts) for parts in times]
            ratio = max(totals) / min(totals)
            name = form.__name__.replace("_", " ") + (
                ", with its gradient" if with_gradient else ""
            )
            cells = " | ".join(" + ".join(map(show, parts)) for parts in times)
            goal = f"{TARGET}x{'' if ratio <= TARGET else ', missed'}"
            print(f"| {name} | {cells} | {ratio:.2f}x | {goal} |", flush=True)
