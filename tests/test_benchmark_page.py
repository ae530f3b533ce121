"""A benchmark rewrites its own section of the manual, and nothing else."""

from xml.etree import ElementTree

from benchmarks import page

BEFORE = """# Speed

<!-- bench one -->
| old | 1x | 2x, missed |
<!-- end -->

Prose, with a row of its own:
| kept | 9x | 1x |

<!-- bench one_more -->
| a | 6x | 2x |
| no target | 5x |  |
<!-- end -->
"""


def test_a_section_is_replaced_in_place():
    after = page.with_section(BEFORE, "one", "\n| new \\1 | 3x | 2x |\n")
    assert after == BEFORE.replace("| old | 1x | 2x, missed |", "| new \\1 | 3x | 2x |")


def test_a_new_section_goes_last():
    after = page.with_section(BEFORE, "two", "text\n")
    assert after == BEFORE + "\n## two\n\n<!-- bench two -->\ntext\n<!-- end -->\n"


def test_the_chart_shows_every_section_with_a_target(tmp_path):
    assert page.shares_of_targets(BEFORE) == {"one": [0.5], "one_more": [3.0]}
    path = tmp_path / "speed.md"
    path.write_text(BEFORE, "utf-8")
    page.update(path, "two", "| b | 1744x | 20x |")
    texts = ElementTree.parse(tmp_path / "speed.svg").iterfind(".//{*}text")
    assert {"one", "one_more", "two", "target"} <= {text.text for text in texts}
