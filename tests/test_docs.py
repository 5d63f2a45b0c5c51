"""Run the manual: each page's Python blocks and `$ feint` lines, in order, in a scratch folder."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from feint.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = type(sys)("example")
    monkeypatch.setitem(sys.modules, "example", script)
    for language, text in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(text, page.name, "exec"), vars(script))
            continue
        for command in re.findall(r"^\$ feint (.*)", text.replace("\\\n", " "), re.MULTILINE):
            assert not app(shlex.split(command, comments=True), standalone_mode=False), command


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
