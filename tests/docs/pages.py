"""Reading the manual, for the tests that hold it to the code."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
_FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.S | re.M)


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def headings(text):
    """Each as its level, its title and its place in the text. A comment in a block of code is none."""
    prose = _FENCED.sub(lambda block: " " * len(block[0]), text)
    return [(len(found[1]), found[2], found.start()) for found in re.finditer(r"^(#+) (.*)$", prose, re.M)]


def section(name, title):
    """From that heading to the next one that is not below it."""
    marks = headings(text := page(name))
    [(level, start)] = ((level, at) for level, heading, at in marks if heading == title)
    return text[start : next((at for other, _, at in marks if at > start and other <= level), None)]


def blocks(text, language):
    return [code for named, code in _FENCED.findall(text) if named == language]


def rows(text):
    """The cells of every table's rows, without the headers."""
    tables = re.findall(r"^\|[-| :]+\|\n((?:\|.*\n?)+)", text, re.M)
    return [
        [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]]
        for table in tables
        for line in table.splitlines()
    ]


def quoted(text):
    """All that stands between backticks."""
    return re.findall("`([^`]+)`", text)
