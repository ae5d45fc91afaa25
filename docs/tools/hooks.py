"""What the site has beyond docs/, whose pages stay plain Markdown that GitHub shows too."""

import re
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
SECTION = re.compile(r"^## `([\w.]+)`\n.*?(?=^## |\Z)", re.DOTALL | re.MULTILINE)
FIRST_CELL = re.compile(r"^\| (`.*?`) \|", re.MULTILINE)
NAME = re.compile(r"`([\w.]+)`")


def linked_api(text: str) -> tuple[str, list[str]]:
    """api.md with a link on each name in its tables' first columns, and those names in full."""
    paths = []

    def link_section(section: re.Match) -> str:
        def link(name: re.Match) -> str:
            paths.append(f"{section[1]}.{name[1]}")
            return f"[{name[0]}](reference/{paths[-1]}.md)"

        return FIRST_CELL.sub(lambda cell: NAME.sub(link, cell[0]), section[0])

    return SECTION.sub(link_section, text), paths


def on_files(files: Files, config: Any) -> Files:
    pages = {}
    for name, source in (("index.md", "README.md"), ("changelog.md", "CHANGELOG.md")):
        text = (ROOT / source).read_text("utf-8").replace("(CHANGELOG.md", "(changelog.md")
        pages[name] = re.sub(r'(?<=[("])docs/', "", text)
    for path in [*ROOT.glob("examples/*.py"), *ROOT.glob("examples/*.toml")]:
        code = f"```{path.suffix[1:]}\n{path.read_text('utf-8')}```"
        pages[f"examples/{path.name}.md"] = f"# examples/{path.name}\n\n{code}\n"
    for name in linked_api((ROOT / "docs/api.md").read_text("utf-8"))[1]:
        options = "    options:\n      show_root_full_path: true\n"
        pages[f"reference/{name}.md"] = f"---\ntitle: {name}\n---\n::: {name}\n{options}"
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if page.file.src_uri == "api.md":
        return linked_api(markdown)[0]
    if page.file.src_uri.startswith("methods/"):  # MathML needs no script from another site
        markdown = re.sub(
            r"```math\n(.*?)```",
            lambda found: convert(found[1], display="block"),
            markdown,
            flags=re.DOTALL,
        )
        return re.sub(r"\$([^$\n]+)\$", lambda found: f"<span>{convert(found[1])}</span>", markdown)
    return re.sub(r"\]\(\.\./(examples/[\w.]+)\)", r"](\1.md)", markdown)
