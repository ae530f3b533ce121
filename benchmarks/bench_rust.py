"""Calls from Rust, which `crates/dimwise/benches/calls.rs` times in a process of its own."""

import subprocess
from pathlib import Path

from benchmarks.machine import every_core

COMMAND = ["cargo", "bench", "--quiet", "--package", "dimwise", "--bench", "calls"]
ROOT = Path(__file__).parent.parent


def main() -> None:
    with every_core():
        subprocess.run([*COMMAND, "--no-run"], cwd=ROOT, check=True)
    print(subprocess.check_output(COMMAND, cwd=ROOT, encoding="utf-8"), end="")
