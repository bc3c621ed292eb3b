import re

import pytest
from helpers import ROOT

import hepnest
from hepnest.cli.main import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_every_public_name_is_listed():
    names = {*hepnest.__all__, *hepnest.lattice.__all__, *hepnest.inference.__all__, *main.commands}
    assert names <= set(re.findall(r"`(\w+)`", (ROOT / "docs" / "api.md").read_text()))
