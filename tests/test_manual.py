import inspect
import re
from pathlib import Path

import pytest

import fivesigma as fs
from fivesigma.cli.parser import make_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    page.name: blocks
    for page in PAGES
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_in_the_manual_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in EXAMPLES[page]:
        exec(block, names)
    assert names["fs"] is fs


def text_of(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_reference_has_every_name_with_its_true_arguments():
    page = text_of("api.md")
    assert [name for name in fs.__all__ if not re.search(f"`{name}\\b", page)] == []
    for name, arguments in re.findall(r"`(\w+)\(([^)]+)\)`", page):
        if name in fs.__all__:
            listed, true = re.findall(r"\w+", arguments), inspect.signature(getattr(fs, name))
            assert set(listed) <= set(true.parameters), name


def test_the_reference_has_every_command_and_option():
    commands = make_parser()._subparsers._group_actions[0].choices
    options = {
        o for each in commands.values() for o in re.findall(r"--[\w-]+", each.format_usage())
    }
    page = text_of("commands.md")
    assert [x for x in {*commands, *options} if not re.search(f"[` ]{x}[` ]", page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
