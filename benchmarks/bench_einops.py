"""Patterns on NumPy arrays, against einops on NumPy and under `jax.jit` with data on the device."""

from functools import partial
from typing import Any

import dimwise as dw
import einops
import jax
import numpy as np

from benchmarks.harness import Table, assert_close

type Case = tuple[str, tuple[int, ...], str, str, dict[str, int]]

PATCHIFY = "b c (h p) (w q) -> b (h w) (p q c)"
SHUFFLE = "b (c p q) h w -> b c (h p) (w q)"
POOL = "b c (h 2) (w 2) -> b c h w"

HEADLINE: list[Case] = [
    ("channels last", (32, 3, 224, 224), "b c h w -> b (h w c)", "rearrange", {}),
    ("patchify", (32, 3, 224, 224), PATCHIFY, "rearrange", {"p": 16, "q": 16}),
    ("transpose", (4096, 4096), "a b -> (b a)", "rearrange", {}),
    ("2x2 max-pool", (32, 3, 224, 224), POOL, "max", {}),
]

OTHERS: list[Case] = [
    ("channels first", (5, 301, 417, 3), "b h w c -> b (c h w)", "rearrange", {}),
    ("transpose", (1001, 777), "a b -> (b a)", "rearrange", {}),
    ("merge heads", (8, 12, 197, 64), "b h n d -> b n (h d)", "rearrange", {}),
    ("pixel shuffle", (4, 27, 90, 130), SHUFFLE, "rearrange", {"p": 3, "q": 3}),
    ("upsample", (8, 3, 150, 150), "b c h w -> b c (h 2) (w 2)", "repeat", {}),
    ("2x2 max-pool", (16, 128, 28, 28), POOL, "max", {}),
    ("2x2 max-pool, channels last", (16, 56, 56, 64), "b (h 2) (w 2) c -> b h w c", "max", {}),
    ("2x2 max-pool, RGB last", (8, 300, 400, 3), "b (h 2) (w 2) c -> b h w c", "max", {}),
    ("3x3 sum-pool", (6, 5, 243, 243), "b c (h 3) (w 3) -> b c h w", "sum", {}),
    ("8x8 max-pool", (8, 4, 256, 256), "b c (h 8) (w 8) -> b c h w", "max", {}),
    ("global max-pool", (32, 512, 7, 7), "b c h w -> b c", "max", {}),
]  # fmt: skip


def compare(table: Table, case: Case, dtype: str, target: float | None) -> None:
    name, shape, pattern, reduction, lengths = case
    x = np.random.default_rng(0).integers(0, 256, shape).astype(dtype)
    theirs = partial(einops.reduce, pattern=pattern, reduction=reduction, **lengths)
    jitted, on_device = jax.jit(theirs), jax.device_put(x)
    peers = {"NumPy": lambda: theirs(x), "JAX": lambda: jitted(on_device).block_until_ready()}
    ours = partial(dw.reduce, x, pattern, reduction, **lengths)
    table.compare(f"{name}, {dtype}{list(shape)}", ours, peers, target, check=assert_equal)


def assert_equal(ours: Any, theirs: Any) -> None:
    assert np.array_equal(ours, theirs)


def compare_tiny(table: Table) -> None:
    x = np.arange(24.0).reshape(2, 3, 4)
    for name, pattern, lengths in [
        ("transpose", "a b c -> c a b", {}),
        ("split", "a b (c d) -> a c b d", {"d": 2}),
        ("copy", "a b c -> (b a) c", {}),
        ("copy", "a b (c d) -> (d b) (c a)", {"d": 2}),
    ]:
        ours, theirs = (partial(module.rearrange, x, pattern, **lengths) for module in [dw, einops])
        table.compare(f"tiny {name}, `{pattern}`", ours, {"einops": theirs}, 2, assert_close)


def main() -> None:
    table = Table()
    for case in HEADLINE:
        for dtype in ["uint8", "float32", "float64"]:
            compare(table, case, dtype, 1)
    table.add_geometric_mean(2)
    for case in OTHERS:
        for dtype in ["uint8", "float32"]:
            compare(table, case, dtype, None)
    table.add_geometric_mean(2)
    compare_tiny(table)
