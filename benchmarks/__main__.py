"""Runs every `bench_*.py`, or those whose name holds a word given, on one thread."""

import argparse
import importlib
import io
import sys
from contextlib import redirect_stdout
from pathlib import Path

from benchmarks import machine, page


class Echo(io.StringIO):
    """Keeps what is printed, and shows it too."""

    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__, flush=True)
        return super().write(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="a word, then any filters: sweep:sort:1e5")
    parser.add_argument("--avx2", action="store_true", help="hold dimwise and its peers to AVX2")
    parser.add_argument("--write", action="store_true", help="put the tables in the manual")
    arguments = parser.parse_args()

    paths = sorted(Path(__file__).parent.glob("bench_*.py"))
    names, runs = [path.stem.removeprefix("bench_") for path in paths], {}
    for word, *filters in (word.split(":") for word in arguments.words or [""]):
        matches = [word] if word in names else [name for name in names if word in name]
        if not matches:
            parser.error(f"no benchmark is named like {word!r}; there are {', '.join(names)}")
        runs.update(dict.fromkeys(matches, filters))

    machine.prepare(arguments.avx2)
    for name, filters in runs.items():
        print(f"\n## {name}\n")
        with redirect_stdout(Echo()) as output:
            importlib.import_module(f"benchmarks.bench_{name}").main(*filters)
        # A part of a table must not stand in for the whole.
        if arguments.write and not filters:
            page.update(page.AVX2_PAGE if arguments.avx2 else page.PAGE, name, output.getvalue())


if __name__ == "__main__":
    main()
