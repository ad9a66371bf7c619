"""The benchmarks write their figures to the performance page, and their goals only to the terminal."""

import re
from pathlib import Path

import pytest

from benchmarks import report
from tests.docs.pages import page

MARKED = "Before.\n<!-- speed -->\n{}\n<!-- /speed -->\nAfter.\n"


@pytest.fixture
def scratch_page(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "PAGE", tmp_path / "performance.md")
    monkeypatch.setenv(report.WRITE_VARIABLE, "1")
    report.PAGE.write_text(MARKED.format("old"))
    return report.PAGE


def test_goals_are_printed_and_not_written(scratch_page, capsys):
    row = [report.at_least(0.35, 0.45, "0.35 (Aer)"), report.at_most(2, 2), report.under(1024, 1024)]
    report.publish_table("speed", ["A", "B", "C"], [row])
    written = "| A | B | C |\n|---|---|---|\n| 0.35 (Aer) | 2.00 | 1,024 |"
    assert scratch_page.read_text() == MARKED.format(written)
    assert capsys.readouterr().out.splitlines()[2] == (
        "| 0.35 (Aer) [goal: at least 0.45, MISSED] | 2.00 [goal: at most 2] | 1,024 [goal: under 1,024, MISSED] |"
    )


def test_a_run_that_is_not_recorded_leaves_the_page_alone(scratch_page, monkeypatch):
    monkeypatch.delenv(report.WRITE_VARIABLE)
    report.publish_table("speed", ["A"], [[1]])
    assert scratch_page.read_text() == MARKED.format("old")


def test_the_page_marks_one_place_for_each_thing_that_is_published():
    source = "".join(path.read_text() for path in Path(report.__file__).parent.rglob("*.py"))
    published = re.findall(r'\b(?:publish|publish_table|machine)\(\s*"([\w-]+)"', source)
    marked = re.findall(r"<!-- ([\w-]+) -->\n.*?\n<!-- /\1 -->", page(report.PAGE.name), re.S)
    assert sorted(marked) == sorted(published)
