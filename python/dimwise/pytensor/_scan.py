"""`Scan`. Each recurrent output becomes a window of carries that slides along its history."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from pytensor.graph.basic import Apply, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.subtensor import IncSubtensor

import dimwise as dw
from dimwise._core import Tensor
from dimwise.pytensor._rules import rule
from dimwise.pytensor._translator import Translator
from dimwise.pytensor._values import Length, cast, length


def _take[T](items: Iterator[T], count: int) -> list[T]:
    return list(itertools.islice(items, count))


def _rows(x: Tensor, start: int, count: Length) -> Tensor:
    """Exactly `count` rows of `x`."""
    if start == 0 and x.shape[0] == count:
        return x
    rows = x[start : start + count]
    is_sure = rows.shape[0] == count
    return rows if is_sure else dw.specify_shape(rows, (count, *[None] * (x.ndim - 1)))


def _first_rows(t: Translator, buffer: Variable, rows: Tensor, count: int) -> list[Tensor]:
    """The initial state. `scan` writes it into an empty buffer, which need not be made."""
    node = t.maker(buffer, IncSubtensor)
    if node and node.op.set_instead_of_inc and node.op.idx_list == (slice(None, 0),):
        state, stop = (t.values[x] for x in node.inputs[1:])
        if state.shape == (count, *rows.shape[1:]) and length(stop) == count:
            rows = cast(state, rows.dtype)
    return [rows[at] for at in range(count)]


def _fitted(history: Tensor, count: Length) -> Tensor:
    """A history in a buffer of `count` rows, which keeps the last ones or is filled with zeros."""
    own = history.shape[0]
    if own == count:
        return history
    padded = dw.concatenate([history, dw.zeros((1, *history.shape[1:]), history.dtype)])
    return padded[dw.minimum(dw.arange(count) + dw.maximum(own - count, 0), own)]


class _Loop:
    """The parts of a `Scan` node.

    A state has the windows of the outputs that read and write several taps, those of the outputs
    that write only the newest, and the values without a history.
    """

    def __init__(self, t: Translator, node: Apply, inputs: Sequence[Any]) -> None:
        self.t, self.op, info = t, node.op, node.op.info
        self.steps = length(inputs[0])
        self.wide_taps = [
            ([tap - min(reads) for tap in reads], [tap - min(reads) for tap in writes])
            for reads, writes in zip(info.mit_mot_in_slices, info.mit_mot_out_slices, strict=True)
        ]
        self.taps = [*info.mit_sot_in_slices, *info.sit_sot_in_slices]

        values = iter(inputs[1:])
        sequences = _take(values, info.n_seqs)
        self.wide_buffers = _take(values, len(self.wide_taps))
        self.buffers = _take(values, len(self.taps))
        untraced = _take(values, info.n_untraced_sit_sot)
        self.stack_lengths = list(map(length, _take(values, info.n_nit_sot)))
        self.constants = list(values)

        variables = node.inputs[1 + info.n_seqs :]
        spans = [max(*reads, *writes) for reads, writes in self.wide_taps]
        depths = [-min(taps) for taps in self.taps]
        histories = zip(variables, self.wide_buffers + self.buffers, spans + depths, strict=False)
        windows = [_first_rows(t, *history) for history in histories]
        self.start = (windows[: len(spans)], windows[len(spans) :], untraced)
        self.sources = [(x, 0) for x in sequences] + list(
            zip(self.wide_buffers, spans, strict=True)
        )

    def step(self, state: Any, rows: list[Tensor]) -> tuple[Any, Any, Any]:
        """The next state, the rows that leave it or are stacked, and whether the loop ends."""
        info, (wide, narrow, untraced) = self.op.info, state
        wide = [[*window, row] for window, row in zip(wide, rows[info.n_seqs :], strict=True)]
        arguments = rows[: info.n_seqs]
        reads = [taps for taps, _ in self.wide_taps] + self.taps
        for window, taps in zip(wide + narrow, reads, strict=True):
            arguments += [window[tap] for tap in taps]
        arguments += untraced + self.constants
        results = iter(
            self.t.inline(
                self.op.inner_inputs, arguments, self.op.inner_outputs, repeatable=info.as_while
            )
        )
        for window, (_, writes) in zip(wide, self.wide_taps, strict=True):
            for tap in writes:
                window[tap] = _like(next(results), window[tap])
        newest = [_like(next(results), window[-1]) for window in narrow]
        stacked = _take(results, info.n_nit_sot)
        state = (
            [window[1:] for window in wide],
            [[*window[1:], row] for window, row in zip(narrow, newest, strict=True)],
            _take(results, len(untraced)),
        )
        return state, ([window[0] for window in wide], newest, stacked), next(results, None)

    def run(self, steps: Length) -> Any:
        rows = [_rows(x, start, steps) for x, start in self.sources]
        return dw.scan(lambda *pair: self.step(*pair)[:2], self.start, rows, length=steps)

    def run_until_done(self) -> tuple[Tensor, Any]:
        """The number of steps that a loop with a condition takes, and its last state."""

        def advance(carry: Any) -> Any:
            taken, _, state = carry
            state, _, done = self.step(state, [x[taken + start] for x, start in self.sources])
            return taken + 1, dw.astype(done, bool), state

        start = (dw.asarray(0), dw.asarray(False), self.start)
        taken, _, state = dw.while_loop(lambda c: ~c[1] & (c[0] < self.steps), advance, start)
        return taken, state


def _like(row: Tensor, old: Tensor) -> Tensor:
    row = cast(row, old.dtype)
    return row if row.shape == old.shape else dw.broadcast_to(row, old.shape)


def _joined(*parts: Tensor | list[Tensor]) -> Tensor:
    nonempty = (x for x in parts if isinstance(x, Tensor) or x)
    return dw.concatenate([dw.stack(x) if isinstance(x, list) else x for x in nonempty])


@rule(Scan)
def _scan(t: Translator, node: Apply, *inputs: Any) -> list[Tensor]:
    loop = _Loop(t, node, inputs)
    if node.op.info.as_while:
        # The histories come from a second run, which is dropped if only their ends are used.
        taken, (_, ends, untraced) = loop.run_until_done()
        steps = length(taken)
        (wide, _, _), (left, newest, stacked) = loop.run(steps)
    else:
        steps = loop.steps
        (wide, ends, untraced), (left, newest, stacked) = loop.run(steps)
    unused = loop.steps - steps

    outputs = []
    for rows, window, buffer in zip(left, wide, loop.wide_buffers, strict=True):
        whole = _joined(rows, window, buffer[steps + len(window) :])
        outputs.append(_rows(whole, 0, buffer.shape[0]))
    for first, rows, end, buffer in zip(loop.start[1], newest, ends, loop.buffers, strict=True):
        history = _joined(first, rows)
        outputs.append(_fitted(history, buffer.shape[0] - unused))
        if outputs[-1] is history:
            t.last_rows[history] = (len(first), end[-1], dw.asarray(loop.steps > 0))
    outputs += [
        _fitted(x, count - unused) for x, count in zip(stacked, loop.stack_lengths, strict=True)
    ]
    return [*outputs, *untraced]
