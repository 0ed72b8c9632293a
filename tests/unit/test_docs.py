"""The manual names what the code has, and its links lead somewhere."""

import ast
import re
from pathlib import Path

import pytest

from muster_hub.services import merging
from muster_member.standing import Reason
from muster_proto.services import HIDDEN

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# The position of the reason among the arguments of each call that takes one.
TAKES_A_REASON = {"Verdict": 1, "Choice": 1, "Absence": 0, "hold": 0}


def written_as_reasons(node):
    if isinstance(node, ast.Call):
        called = ast.unparse(node.func).rpartition(".")[2]
        if called in TAKES_A_REASON:
            yield from node.args[TAKES_A_REASON[called] :][:1]
        yield from (keyword.value for keyword in node.keywords if keyword.arg == "reason")
    elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "reason":
        yield from (node.value.body, node.value.orelse) if isinstance(node.value, ast.IfExp) else ()


def reasons_in(path):
    nodes = ast.walk(ast.parse(path.read_text()))
    written = (each for node in nodes for each in written_as_reasons(node))
    texts = (each.value for each in written if isinstance(each, ast.Constant))
    return {text for text in texts if re.fullmatch(r"[A-Z]\w+", str(text))}


def reasons_by_section():
    sections = {
        "hub/muster_hub/bundles/": "Bundle",
        "cli/muster_cli/bundles/": "Bundle",
        "hub/muster_hub/members/profiles.py": "ClusterProfile",
        "member/muster_member/services/exports.py": "ServiceExport",
        "member/muster_member/services/imports.py": "ServiceImport",
        "hub/muster_hub/identity/signer.py": None,  # Those of a CertificateSigningRequest.
        "cli/muster_cli/local/samples.py": None,  # Those of made-up pods.
        "": "MemberCluster",
    }
    found = {"The agent's standing": set(Reason), "ServiceExport": {HIDDEN, *merging._PROPERTIES}}
    for path in ROOT.glob("*/muster_*/**/*.py"):
        place = path.relative_to(ROOT).as_posix()
        if section := next(name for start, name in sections.items() if place.startswith(start)):
            found.setdefault(section, set()).update(reasons_in(path))
    return found


def test_troubleshooting_has_every_reason_in_order_and_no_other():
    documented = {}
    for section in (ROOT / "docs/troubleshooting.md").read_text().split("\n## ")[1:]:
        title, _, text = section.partition("\n")
        well = re.search(r"All is well with\s([^.]+)", text)[1]
        cells = re.findall(r"^\| (`.+?) \|", text, re.MULTILINE)
        assert cells == sorted(cells, key=str.lower)
        documented[title] = set(re.findall(r"`(\w+)`", " ".join([well, *cells])))
    assert documented == reasons_by_section()


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((docs/.+?)\)", (ROOT / "README.md").read_text(), re.M)
    assert {ROOT / page for page in listed} == set(ROOT.glob("docs/*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
