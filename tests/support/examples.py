"""The pages of the docs, and the configurations that they show."""

import re
import tomllib
from pathlib import Path

from dagbell.config import load_config, parse_config

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(DOCS.rglob("*.md"))]
TEXT = {page.relative_to(ROOT).as_posix(): page.read_text() for page in PAGES}


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", TEXT[page], re.DOTALL)


EXAMPLES = [(page, block) for page in TEXT for block in blocks("toml", page)]


def file_name_of(example):
    """An example that starts with a comment such as `# base.toml` is that whole file."""
    found = re.match(r"# ([\w-]+\.toml)\n", example)
    return found and found[1]


def load_example(page, example, folder):
    """Any other example may leave out what the smallest file has."""
    if not (name := file_name_of(example)):
        smallest = tomllib.loads((ROOT / "dagbell.toml").read_text())
        return parse_config(smallest | tomllib.loads(example), Path(page))
    for block in filter(file_name_of, blocks("toml", page)):
        (folder / file_name_of(block)).write_text(block)
    return load_config(folder / name)
