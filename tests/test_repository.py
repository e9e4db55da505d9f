"""Rules for the repository as a whole: links lead somewhere, and class names are unique."""

import ast
import re
from collections import defaultdict

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for folder in ("seqtab", "tasks", "flows", "schemas"):
        # Resolving makes one file of those that the links in seqtab/ show a second time.
        for file in (ROOT / folder).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if isinstance(node, ast.ClassDef):
                    homes[node.name].append((file.resolve(), node.lineno))
    assert "AdsPipeline" in homes
    assert not {name: places for name, places in homes.items() if len(set(places)) > 1}
