"""Run a tutorial's code. Its files go into tutorials/NAME, under the current folder."""

import argparse
import contextlib
import re
import shlex
from pathlib import Path

from mimolearn.cli import main

PAGES = {page.stem: page for page in sorted(Path(__file__).parent.glob("*.md"))}
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)


def run(page: Path) -> dict[str, object]:
    """Save the blocks that have a file's name, and run the others. Gives Python's variables."""
    variables: dict[str, object] = {"__name__": "tutorial"}
    for language, file_name, code in BLOCK.findall(page.read_text("utf-8")):
        if file_name:
            Path(file_name).write_text(code, "utf-8")
        elif language == "python":
            exec(code, variables)
        elif language == "sh" and code.startswith("mimolearn "):
            print("$", code, end="", flush=True)
            if status := main(shlex.split(code.replace("\\\n", ""))[1:]):
                raise SystemExit(status)
    return variables


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tutorial", choices=PAGES)
    name = parser.parse_args().tutorial
    folder = Path("tutorials", name).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(folder):
        run(PAGES[name])
    print("Pictures:", *sorted(folder.rglob("*.png")), sep="\n  ")
