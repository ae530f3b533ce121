"""ONNX shape inference and simplification, beside onnxruntime, onnx, onnxslim and onnxsim.

DIMWISE_ONNX_MODELS names a folder of models. Without it, three are downloaded from Hugging Face.
"""

import functools
import logging
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import dimwise as dw
import onnx
import onnxsim
import onnxslim
from huggingface_hub import hf_hub_download
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

from benchmarks.harness import Job, Table

SECONDS_PER_JOB = 0.15
DOWNLOADS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_q8": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
MEMORY_JOBS = {
    "dimwise": "import dimwise as dw; dw.onnx.infer(path)",
    "onnx": "import onnx; onnx.shape_inference.infer_shapes(onnx.load(path), data_prop=True)",
}


def models() -> dict[str, Path]:
    if folder := os.environ.get("DIMWISE_ONNX_MODELS"):
        return {path.stem: path for path in sorted(Path(folder).glob("*.onnx"))}
    return {name: Path(hf_hub_download(*source)) for name, source in DOWNLOADS.items()}


def without_annotations(path: Path) -> onnx.ModelProto:
    model = onnx.load(path)
    del model.graph.value_info[:]
    for output in model.graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    return model


def best_time(job: Job, prepare: Job) -> float | None:
    """The best run of ours or of a peer; None if it gives up. Some take seconds, and run once."""
    best, spent, runs = math.inf, 0.0, 0
    while spent < (SECONDS_PER_JOB if runs >= 3 else 1):
        prepare()
        start = time.perf_counter()
        try:
            job()
        except Exception:
            return None
        seconds = time.perf_counter() - start
        best, spent, runs = min(best, seconds), spent + seconds, runs + 1
    return best


def symbolic(model: onnx.ModelProto) -> None:
    SymbolicShapeInference.infer_shapes(model, auto_merge=True)


def compare(
    table: Table, work: str, jobs: dict[str, Job], prepare: Callable[[str], None] = lambda _: None
) -> None:
    """Times all tools in the same way. What `prepare` does for a tool is not timed."""
    times = {tool: best_time(job, functools.partial(prepare, tool)) for tool, job in jobs.items()}
    ours, peers = times.pop("dimwise"), {tool: best for tool, best in times.items() if best}
    assert ours, work
    if peers:
        table.add(work, ours, peers)
    else:
        print(f"| {work} | | gave up | | |")


def inference(table: Table, paths: dict[str, Path], scratch: Path) -> None:
    """First of a model that is parsed already, then from its file."""
    for name, path in paths.items():
        model = without_annotations(path)
        ours = functools.partial(dw.onnx.infer(model).with_sizes, {})
        work = f"infer {name} ({ours().resolved:.1%} resolved)"
        compare(table, work, {"dimwise": ours, "onnxruntime": functools.partial(symbolic, model)})
    table.add_geometric_mean(400)
    for name, path in paths.items():
        onnx.save(without_annotations(path), scratch)
        jobs = {
            "dimwise": lambda: dw.onnx.infer(scratch),
            "onnxruntime": lambda: symbolic(onnx.load(scratch)),
        }
        compare(table, f"read and infer {name}", jobs)
    table.add_geometric_mean(100)


def simplification(table: Table, paths: dict[str, Path], scratch: Path) -> dict[str, list[int]]:
    """Times each tool from file to file, and gives the nodes left of the models that all finish."""
    tools = {
        "dimwise": dw.onnx.simplify,
        "onnxslim": lambda path, out: onnx.save(onnxslim.slim(onnx.load(path)), out),
        "onnxsim": lambda path, out: onnx.save(onnxsim.simplify(onnx.load(path))[0], out),
    }

    outs = {tool: scratch.with_stem(tool) for tool in tools}

    def remove_output(tool: str) -> None:
        # Replacing a file makes some file systems wait for the disk, whoever writes it.
        outs[tool].unlink(missing_ok=True)

    nodes: dict[str, list[int]] = {tool: [] for tool in tools}
    for name, path in paths.items():
        jobs = {tool: functools.partial(run, path, outs[tool]) for tool, run in tools.items()}
        compare(table, f"simplify {name}", jobs, remove_output)
        if all(out.exists() for out in outs.values()):
            for tool, counts in nodes.items():
                counts.append(len(onnx.load(outs[tool]).graph.node))
    table.add_geometric_mean(50)
    return nodes


def peak_megabytes(job: str, path: Path) -> float:
    """The peak resident memory of a new interpreter that does `job`; Linux only."""
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    script = f"import sys; path = sys.argv[1]; {job}; {report}"
    return int(subprocess.check_output([sys.executable, "-c", script, path])) / 1024


def main() -> None:
    logging.disable(logging.WARNING)
    paths, table = models(), Table()
    with tempfile.TemporaryDirectory() as folder:
        inference(table, paths, Path(folder, "model.onnx"))
        nodes = simplification(table, paths, Path(folder, "model.onnx"))
    totals = ", ".join(f"{tool} {sum(counts)}" for tool, counts in nodes.items())
    print(f"\nNodes left in the {len(nodes['dimwise'])} models that all simplify: {totals}")
    if sys.platform == "linux":
        name, path = max(paths.items(), key=lambda item: item[1].stat().st_size)
        peaks = (f"{tool} {peak_megabytes(job, path):.0f} MB" for tool, job in MEMORY_JOBS.items())
        print(f"Peak memory of a Python process that infers {name}: {', '.join(peaks)}")
