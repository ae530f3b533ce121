"""Keeps the tables of a page of the manual, and the chart of them, up to date.

A benchmark's output stands between `<!-- bench NAME -->` and `<!-- end -->`. Nothing else changes.
"""

import re
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
AVX2_PAGE = PAGE.with_name("performance-avx2.md")

SECTION = re.compile(r"^<!-- bench (\S+) -->\n(.*?)^<!-- end -->$", re.M | re.S)
RATIO_AND_TARGET = re.compile(r"\| ([\d.]+)x \| ([\d.]+)x(?:, missed)? \|$", re.M)

MET, MISSED = "#2a7ab0", "#d1495b"
# Ratios further than this from their targets are drawn at the edge.
LEFT, RIGHT = 1 / 4, 32


def with_section(text: str, name: str, output: str) -> str:
    """`text` with the output of a benchmark in place of its last, or else under a new heading."""
    section = f"<!-- bench {name} -->\n{output.strip()}\n<!-- end -->"
    for old in SECTION.finditer(text):
        if old[1] == name:
            return text[: old.start()] + section + text[old.end() :]
    return f"{text.rstrip()}\n\n## {name}\n\n{section}\n"


def shares_of_targets(text: str) -> dict[str, list[float]]:
    """For each benchmark that has targets, each ratio divided by its target."""
    rows = {name: RATIO_AND_TARGET.findall(output) for name, output in SECTION.findall(text)}
    return {name: [float(r) / float(t) for r, t in own] for name, own in rows.items() if own}


def draw_chart(shares: dict[str, list[float]], path: Path) -> None:
    """A line of dots for each benchmark, one for each target."""
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 0.9 + 0.28 * len(shares)), layout="constrained")
    axes = figure.subplots()
    for row, own in enumerate(shares.values()):
        colours = [MET if share >= 1 else MISSED for share in own]
        places = [min(max(share, LEFT), RIGHT) for share in own]
        axes.scatter(places, [row] * len(own), 30, colours, alpha=0.7, linewidths=0, zorder=2)
    axes.axvline(1, color="0.3", linewidth=1)
    axes.set(xscale="log", xlim=(LEFT / 1.15, RIGHT * 1.15), ylim=(len(shares) - 0.4, -0.6))
    axes.set_xticks([LEFT, 1 / 2, 1, 2, 4, 8, 16, RIGHT])
    axes.set_xticklabels(["≤ 1/4", "1/2", "target", "2", "4", "8", "16", "≥ 32"])
    axes.set_xlabel("measured ratio ÷ its target (further right is faster)")
    axes.set_yticks(range(len(shares)), list(shares))
    axes.tick_params(which="both", length=0)
    axes.grid(color="0.92")
    axes.spines[:].set_visible(False)
    # The same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dimwise"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def update(page: Path, name: str, output: str) -> None:
    """Rewrites one benchmark's section of `page`, and the chart beside it."""
    text = with_section(page.read_text("utf-8"), name, output)
    page.write_text(text, "utf-8")
    if shares := shares_of_targets(text):
        draw_chart(shares, page.with_suffix(".svg"))
