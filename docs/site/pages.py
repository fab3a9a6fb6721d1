"""An MkDocs hook that adds the files outside docs/ to the site, so that the same links work there and on GitHub."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"(?<=\]\()[\w./-]+(?=[)#])")
LANGUAGES = {".cu": "cuda", ".cuh": "cuda", ".h": "cpp", ".py": "python"}


def place_of(path):
    """Where the site has a file of the repository."""
    if path.is_relative_to(ROOT / "docs"):
        return path.relative_to(ROOT / "docs").as_posix()
    name = path.relative_to(ROOT).as_posix()
    return {"README.md": "index.md", "CHANGELOG.md": name}.get(name, f"source/{name}.md")


def text_of(path):
    if path.is_dir():
        files = sorted(it.name for it in path.iterdir() if it.is_file())
        return f"# {path.name}\n\n" + "".join(f"- [{name}]({path.name}/{name})\n" for name in files)
    if path.suffix == ".md":
        return path.read_text()
    return f"# {path.name}\n\n````{LANGUAGES.get(path.suffix, 'text')}\n{path.read_text()}````\n"


def add(path, pages):
    """Adds a page, and the files outside docs/ that it links to."""
    place = place_of(path)

    def relink(link):
        target = (path.parent / link[0]).resolve()
        if not target.exists():  # It is code, or a broken link for MkDocs to report.
            return link[0]
        if place_of(target).startswith("source/") and place_of(target) not in pages:
            add(target, pages)
        return posixpath.relpath(place_of(target), posixpath.dirname(place) or ".")

    pages[place] = text_of(path)
    if path.is_dir() or path.suffix == ".md":
        pages[place] = LINK.sub(relink, pages[place])


def on_files(files, config):
    pages = {}
    for path in ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"):
        add(path, pages)
    for place, text in pages.items():
        if found := files.get_file_from_path(place):
            found.content_string = text
        else:
            files.append(File.generated(config, place, content=text))
    return files
