"""Holds dimwise and its peers to one core, and to one instruction set."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

CAN_PIN = hasattr(os, "sched_setaffinity")
CORES = os.sched_getaffinity(0) if CAN_PIN else set(range(os.cpu_count() or 1))

AT_AVX2 = {
    "DIMWISE_SIMD": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "OPENBLAS_CORETYPE": "Haswell",
    # OpenBLAS crashes if it sizes Haswell's blocks by a cache of 1 MiB.
    "OPENBLAS_L2_SIZE": "512",
}


def prepare(at_avx2: bool = False) -> None:
    """Must run before NumPy or any peer is imported."""
    for name in ["DIMWISE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"]:
        os.environ[name] = "1"
    # These pin OpenBLAS to older, slower kernels.
    for name in ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]:
        os.environ.pop(name, None)
    os.environ["JAX_ENABLE_X64"] = "1"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    if at_avx2:
        os.environ.update(AT_AVX2)
        os.environ["XLA_FLAGS"] += " --xla_cpu_max_isa=AVX2"
    # XLA sizes its pools by the cores that the process may use.
    pin({max(CORES)})


def pin(cores: set[int]) -> None:
    if CAN_PIN:
        os.sched_setaffinity(0, cores)


@contextmanager
def every_core() -> Iterator[None]:
    """Lets this thread, and the threads and processes that it starts, use every core."""
    pin(CORES)
    try:
        yield
    finally:
        pin({max(CORES)})
