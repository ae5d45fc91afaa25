"""The manual's pages and the docstrings' examples. `mkdocs build --strict` checks the links."""

import doctest
import re
from pathlib import Path

import pytest

import mimolearn as ml
from mimolearn.io import surveys

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (ml, ml.ofdm, ml.positioning, ml.scenarios, surveys)
    for name in module.__all__
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch, rough_localizers):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_pictures_exist(page):
    text = page.read_text(encoding="utf-8")
    assert all((page.parent / name).exists() for name in re.findall(r'src="(.+?)"', text))
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "docs"})


@pytest.mark.parametrize("name", [name for name, each in PUBLIC.items() if ">>>" in each.__doc__])
def test_a_docstrings_example_gives_what_it_shows(name):
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {}, name, None, None)
    assert not doctest.DocTestRunner().run(example).failed


def test_the_api_page_lists_every_public_name():
    text = (ROOT / "docs/api.md").read_text(encoding="utf-8")
    names = ml.__all__ + ml.ofdm.__all__ + ml.positioning.__all__
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = [page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page}" not in readme] == []
