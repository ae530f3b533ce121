"""Runs every `bench_*.py`, or those whose name holds a word given, on one thread."""

import argparse
import importlib
import os
from pathlib import Path


def use_one_thread() -> None:
    """Must run before any peer is imported."""
    for name in ["DIMWISE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"]:
        os.environ[name] = "1"
    # These pin OpenBLAS to older, slower kernels.
    for name in ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]:
        os.environ.pop(name, None)
    os.environ["JAX_ENABLE_X64"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    # XLA sizes its pools by the cores that the process may use.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    words = parser.parse_args().words or [""]
    use_one_thread()
    for path in sorted(Path(__file__).parent.glob("bench_*.py")):
        if any(word in path.stem for word in words):
            print(f"\n## {path.stem.removeprefix('bench_')}\n")
            importlib.import_module(f"benchmarks.{path.stem}").main()


main()
