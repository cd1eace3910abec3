"""Every relative link in the Markdown files leads to a file, and to its heading."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def pages():
    for folder, subfolders, names in os.walk(ROOT):
        subfolders[:] = [s for s in subfolders if not s.startswith((".", "build"))]
        yield from (Path(folder, name) for name in names if name.endswith(".md"))


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```$", "", page.read_text())


def anchors(page):
    """As GitHub makes them. A heading that is repeated gets a number."""
    found = set()
    for heading in re.findall(r"(?m)^#+ (.*)", prose(page)):
        anchor = base = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{base}-{repeats}"
        found.add(anchor)
    return found


def relative_links(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    links = re.findall(r"\]\(([^)\s]+)", text)
    links += re.findall(r"(?m)^\[[^]]+\]: (\S+)", text)
    return [link for link in links if not re.match(r"[a-z]+:", link)]


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if anchor and target.suffix == ".md":
        return target.exists() and anchor in anchors(target)
    return target.exists()


def test_every_relative_link_resolves():
    links = [(page, link) for page in pages() for link in relative_links(page)]
    assert (ROOT / "README.md", "docs/server.md#security") in links
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page, link in links
        if not resolves(page, link)
    ]
    assert not broken, "\n".join(broken)


def test_the_readme_links_to_every_page_of_the_manual():
    linked = {link.partition("#")[0] for link in relative_links(ROOT / "README.md")}
    manual = [*ROOT.glob("docs/*.md"), *ROOT.glob("docs/guides/*.md")]
    assert {str(page.relative_to(ROOT)) for page in manual} <= linked
