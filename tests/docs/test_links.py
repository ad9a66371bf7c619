"""Every link in the manual, and every page that the code names, leads somewhere."""

import re
import subprocess

from tests.docs.pages import DOCS, headings

ROOT = DOCS.parent


def anchors(path):
    """As GitHub makes them."""
    titles = (re.sub(r"\[(.*?)\]\(.*?\)", r"\1", title) for _, title, _ in headings(path.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def leads_somewhere(source, link):
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or anchor in anchors(target))


def test_links_between_pages():
    links = [
        (path, link)
        for path in (ROOT / "README.md", *DOCS.glob("*.md"))
        for link in re.findall(
            r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"(?s)```.*?```", "", path.read_text("utf-8"))
        )
    ]
    assert [(path.name, link) for path, link in links if not leads_somewhere(path, link)] == []
    assert {path.name for path in DOCS.glob("*.md")} <= {
        link.removeprefix("docs/") for path, link in links if path.name == "README.md"
    }


def test_pages_that_the_code_names():
    places = ["worker", "operator", "charts", "manifests", "examples", "benchmarks", "tools", ".github"]
    command = ["grep", "-rIohE", r"docs/[a-z-]+\.md(#[a-z0-9-]+)?", *places, *ROOT.glob("Dockerfile.*")]
    named = set(subprocess.check_output(command, cwd=ROOT, text=True).split())
    assert [link for link in named if not leads_somewhere(ROOT / "README.md", link)] == []
