"""`bundle apply -f` reads what kubectl reads, to the same objects."""

import asyncio
import codecs
import json

import pytest

from muster_cli.bundles.reading import read_manifests
from muster_cli.errors import Failure
from tests.harness.tools import Tool

HEAD = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: shop}\n"
OTHER = HEAD.replace("name: a", "name: b")
OBJECT = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "namespace": "shop"}}
TEXT = HEAD + "data:\n  script: |\n    één\n    twee\n"
SCALARS = """y N yes Off tRue ~ Null 0644 0o17 0O17 08 0x1F 0X1f 0b11 0B11 -0x1 1_000 1_ 0_ 0x_ +1
    1.0 1.10 1e3 1E+3 .5 -.5 5. 1_0.5 1.2.3 12:30 1:2:3 2024-01-02 2024-01-02T03:04:05Z = << 1e999
    123456789012345678 99999999999999999999999 nan 12e03456 .5_0 1e1_0"""
READABLE = {
    "documents": f"# intro\n---\n{HEAD}---\n\n---\n# nothing\n--- # more\n{OTHER}...\n---\nnull\n",
    "list": json.dumps({"apiVersion": "v1", "kind": "List", "items": [OBJECT]}, indent="\t"),
    "typed": "apiVersion: v1\nkind: ConfigMapList\nitems:\n- metadata: {name: a, namespace: s}",
    "json stream": json.dumps(OBJECT | {"data": {"a": "😀/"}}) * 2,
    "crlf": f"{TEXT}---\n{OTHER}".replace("\n", "\r\n"),
    "bom": codecs.BOM_UTF8 + TEXT.encode(),
    "bom in json": codecs.BOM_UTF8 + json.dumps(OBJECT).encode(),
    "bom in each document": f"\ufeff{HEAD}---\n\ufeff{OTHER}",
    "utf-16": TEXT.encode("utf-16"),
    "anchors": HEAD + "a: &a {p: 1, q: 2}\nb: {<<: *a, q: 3}\nc: {<<: [{p: 0}, *a]}\nd: *a\n",
    "late merge": HEAD + "a: &a {p: 1}\nb: {p: 2, <<: *a}\n",
    "anchor used twice": HEAD + "a: &x 1\nb: *x\nc: &x 2\nd: *x\n",
    "scalars": HEAD + "values:\n" + "".join(f"- {each}\n" for each in SCALARS.split()),
    "tags": HEAD + "a: !!str 1\nb: !!binary aGk=\nc: !!float 1\n",
    "keys": HEAD + "data: {1: a, on: b, 0: c, n: d, 1.5: e, 0x10: f, 2.0: g, k: 1, k: 2}\n",
}
UNREADABLE = {
    "text": "hello\n",
    "no kind": "apiVersion: v1\nmetadata: {name: a}\n",
    "tab": HEAD + "data:\n\ta: b\n",
    "infinity": HEAD + "a: .inf\n",
    "null key": HEAD + "data: {~: a}\n",
    "loop": HEAD + "a: &a [*a]\n",
    "abyss": HEAD + "a: " + "[" * 200_000,
    "nothing": "---\n",
}


@pytest.fixture
async def both(fleet_clusters, find_programs, tmp_path):
    """Writes a file, and gives its path and what kubectl makes of it."""
    kubectl = Tool((await find_programs("kubectl"))["kubectl"], tmp_path, fleet_clusters[0])

    async def write(name, content):
        path = tmp_path / f"{name}.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        flags = "--dry-run=client", "--validate=false", "--output=jsonpath={@}{'\\n'}"
        return str(path), await kubectl("create", "-f", path, *flags, check=False)

    return lambda files: asyncio.gather(*(write(*each) for each in files.items()))


async def test_files_give_the_objects_that_they_give_kubectl(both):
    ours, theirs = {}, {}
    for name, (path, result) in zip(READABLE, await both(READABLE), strict=True):
        theirs[name] = result.err or [json.loads(line) for line in result.out.splitlines()]
        ours[name] = read_manifests([path], recursive=False)
    # As text, because in Python True equals 1.
    for name in READABLE:
        assert json.dumps(ours[name], sort_keys=True) == json.dumps(theirs[name], sort_keys=True)


async def test_what_kubectl_refuses_is_refused_with_the_name_of_the_file(both):
    for path, result in await both(UNREADABLE):
        assert result.code, path
        with pytest.raises(Failure, match=path):
            read_manifests([path], recursive=False)


def test_a_folder_gives_its_manifests_in_order_and_those_below_only_on_request(tmp_path):
    (tmp_path / "below").mkdir()
    for name, text in {"2.yml": OTHER, "1.json": json.dumps(OBJECT), "below/3.yaml": HEAD}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "README.md").write_text("Not a manifest.")
    for recursive, expected in ((False, "ab"), (True, "aba")):
        found = read_manifests([str(tmp_path)], recursive=recursive)
        assert "".join(each["metadata"]["name"] for each in found) == expected
