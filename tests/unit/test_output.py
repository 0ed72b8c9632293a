import io
import json
import subprocess
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from muster_cli.output import block_yaml, columns
from muster_cli.output.documents import document
from muster_cli.output.table import BUFFERED_ROWS, Table
from muster_cli.output.text import age, printable
from muster_cli.output.writers import ListWriter, write_events
from muster_proto import objects_pb2 as objects
from muster_proto.kinds import KINDS, PODS, SERVICES

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

NOW = 1_700_000_000
HOUR = 3600
DAY = 24 * HOUR
PARSERS = {"json": json.loads, "yaml": yaml.safe_load}
awkward_text = st.text("ay0 \"'\\:#-\n\r\t\0\x1b\x7f\x85\x9bé\u2028\u202e\U0001f680", max_size=8)


def is_safe(output):
    return output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("raw", "shown"),
    [
        ("naïve 名前 a\\b", "naïve 名前 a\\b"),
        ("\x1b[2Jgone", r"\x1b[2Jgone"),
        ("a\r\nb\t", r"a\r\nb\t"),
        ("\x7f\x9b", r"\x7f\x9b"),
        ("\u202egpj.exe", r"\u202egpj.exe"),
        (b"a\xff\x07", "a\ufffd\\x07"),
    ],
)
def test_only_what_a_terminal_would_act_on_is_escaped(raw, shown):
    assert printable(raw) == shown


@seeded
@given(awkward_text | st.binary())
def test_printable_text_is_printable_and_stays_as_it_is(raw):
    shown = printable(raw)
    assert shown.isprintable()
    assert printable(shown) == shown


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (-2, "<invalid>"),
        (-1.9, "0s"),
        (119.9, "119s"),
        (120, "2m"),
        (599, "9m59s"),
        (601, "10m"),
        (3 * HOUR - 1, "179m"),
        (3 * HOUR + 59, "3h"),
        (8 * HOUR - 1, "7h59m"),
        (2 * DAY - 1, "47h"),
        (2 * DAY, "2d"),
        (8 * DAY - 1, "7d23h"),
        (730 * DAY - 1, "729d"),
        (731 * DAY, "2y1d"),
        (8 * 365 * DAY + DAY, "8y"),
    ],
)
def test_an_age_loses_precision_as_it_grows(seconds, words):
    assert age(seconds) == words


def test_a_table_has_one_header_and_columns_that_only_widen():
    out = io.StringIO()
    table = Table(["NAME", "NOTE"], out)
    for row in (["a", "x"], ["longer\n", ""], ["b", b"\xff"]):
        table.add(row)
        table.flush()
    assert out.getvalue().splitlines() == [
        "NAME   NOTE",
        "a      x",
        r"longer\n",
        "b          \ufffd",
    ]


def test_a_table_without_rows_prints_nothing():
    out = io.StringIO()
    Table(["NAME"], out).flush()
    assert out.getvalue() == ""


def test_hidden_headers_take_no_width():
    out = io.StringIO()
    table = Table(["NAMESPACE", "NAME"], out, show_headers=False)
    table.add(["a", "b"])
    table.flush()
    assert out.getvalue() == "a   b\n"


def test_a_long_table_reaches_the_reader_before_it_ends():
    pipe = io.BytesIO()
    table = Table(["NAME"], io.TextIOWrapper(pipe, encoding="utf-8"))
    for _ in range(BUFFERED_ROWS + 1):
        table.add(["a"])
    assert pipe.getvalue() == b"NAME\n" + b"a\n" * BUFFERED_ROWS


def test_a_crashing_pod_shows_why_and_when_it_last_restarted():
    crashing = {
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "last_state": {"terminated": {"finished_at": {"seconds": NOW - 300}}},
        "restart_count": 4,
    }
    pod = objects.Pod(
        metadata={"name": "web", "creation_timestamp": {"seconds": NOW - 3 * DAY}},
        spec={"containers": [{"name": "app"}]},
        status={"phase": "Running", "container_statuses": [crashing]},
    )
    expected = ["web", "0/1", "CrashLoopBackOff", "4 (5m ago)", "3d"]
    assert columns.row(PODS, pod, NOW, wide=False) == expected


def test_a_document_has_the_kubernetes_shape_and_says_where_it_is_from():
    service = objects.Service(
        metadata={"creation_timestamp": {"seconds": NOW}, "deletion_timestamp": {}},
        spec={
            "cluster_ip": "None",
            "ports": [
                {"target_port": {"int_val": 80}},
                {"target_port": {"type": 1, "str_val": "http"}},
            ],
        },
    )
    assert document(SERVICES, service, "edge-7", stale=True) == {
        "apiVersion": "v1",
        "kind": "Service",
        "member": "edge-7",
        "stale": True,
        "metadata": {"creationTimestamp": "2023-11-14T22:13:20Z"},
        "spec": {"clusterIP": "None", "ports": [{"targetPort": 80}, {"targetPort": "http"}]},
    }


def test_a_document_sorts_map_keys_and_keeps_a_false_that_was_set():
    pod = objects.Pod(
        metadata={"labels": dict.fromkeys("dbeac", "")},
        status={"container_statuses": [{"ready": False}]},
    )
    shown = document(PODS, pod, "edge-7", stale=False)
    assert list(shown["metadata"]["labels"]) == list("abcde")
    assert shown["status"] == {"containerStatuses": [{"ready": False}]}


def fields_of(descriptor):
    """Keyword arguments for any message, with extreme numbers and `@@` marking bad bytes."""
    return st.fixed_dictionaries({}, optional={f.name: values_of(f) for f in descriptor.fields})


def values_of(field):
    if (entry := field.message_type) and entry.GetOptions().map_entry:
        return st.dictionaries(*map(values_of, entry.fields), max_size=2)
    if field.message_type:
        one = fields_of(field.message_type)
    elif field.type == field.TYPE_STRING:
        one = st.sampled_from(["", "@@", "\x1b[2J\n", "LoadBalancer", "ClusterIP", "InternalIP"])
    elif field.type == field.TYPE_BOOL:
        one = st.booleans()
    else:
        limit = 2**63 if field.type == field.TYPE_INT64 else 2**31
        one = st.sampled_from([0, 1, -limit, limit - 1])
    return st.lists(one, max_size=2) if field.is_repeated else one


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_whatever_a_member_reports_can_be_shown(kind):
    @seeded
    @given(fields_of(kind.message.DESCRIPTOR), st.booleans())
    def check(fields, wide):
        sent = kind.message(**fields).SerializeToString().replace(b"@@", b"\xff\xfe")
        obj = kind.message.FromString(sent)
        cells = columns.row(kind, obj, NOW, wide)
        assert len(cells) == len(columns.headers(kind, wide))
        assert "".join(cells).isprintable()
        assert "b'" not in "".join(cells)
        shown = document(kind, obj, "edge-7", stale=False)
        assert json.loads(json.dumps(shown)) == shown

    check()


def listed(format, batches):
    out = io.StringIO()
    writer = ListWriter(format, out)
    for batch in batches:
        writer.add(batch)
    writer.close()
    return out.getvalue()


@pytest.mark.parametrize("format", PARSERS)
@seeded
@given(st.lists(st.lists(st.dictionaries(awkward_text, awkward_text, max_size=2), max_size=2)))
def test_a_list_reads_back_exactly_however_it_was_batched(format, batches):
    items = [item for batch in batches for item in batch]
    output = listed(format, batches)
    assert PARSERS[format](output) == {"apiVersion": "v1", "items": items, "kind": "List"}
    assert output == listed(format, [items])
    assert is_safe(output)


json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | awkward_text,
    lambda inner: st.lists(inner) | st.dictionaries(awkward_text | st.just("k" * 2000), inner),
    max_leaves=12,
)


@settings(seeded, max_examples=300)
@given(json_values)
def test_any_json_value_reads_back_from_yaml(value):
    assert yaml.safe_load(block_yaml.dump({"key": value})) == {"key": value}


def test_yaml_has_the_layout_of_the_library():
    value = {"a": [{"b": [[1, True], {}], "c": {"d": "1", "e": []}}], "f": None, "g": {"h": "i j"}}
    assert block_yaml.dump(value) == yaml.safe_dump(value)


@pytest.mark.parametrize("items", [[], [{"a": {"b": [1]}}, {"c": {}}]])
def test_a_json_list_is_indented_as_kubectl_indents(items):
    whole = {"apiVersion": "v1", "items": items, "kind": "List"}
    assert listed("json", [items]) == json.dumps(whole, indent=4) + "\n"


@pytest.mark.parametrize("format", PARSERS)
def test_a_list_is_written_before_it_is_closed(format):
    out = io.StringIO()
    ListWriter(format, out).add([{"name": "first"}])
    assert "first" in out.getvalue()


@pytest.mark.parametrize(
    "text", ["y", "N", "no", "1e3", "5e8471", "0o17", "089", "1.5", "null", "1e1_0", "-_1", "0_x1"]
)
def test_yaml_quotes_a_string_that_kubernetes_would_read_as_something_else(text):
    assert f"- label: '{text}'\n" in listed("yaml", [[{"label": text}]])


@pytest.mark.parametrize(
    ("format", "parse"),
    [("json", lambda text: map(json.loads, text.splitlines())), ("yaml", yaml.safe_load_all)],
)
def test_each_watch_event_is_a_document_of_its_own(format, parse):
    out = io.StringIO()
    write_events(format, out, "ADDED", [{"name": "a"}, {"name": "\x9b\n---\n"}])
    write_events(format, out, "DELETED", [{"name": "a"}])
    assert list(parse(out.getvalue())) == [
        {"type": "ADDED", "object": {"name": "a"}},
        {"type": "ADDED", "object": {"name": "\x9b\n---\n"}},
        {"type": "DELETED", "object": {"name": "a"}},
    ]
    assert is_safe(out.getvalue())


def test_printing_imports_nothing_slow():
    program = (
        "import sys; from muster_cli.output import columns, table, writers; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"yaml", "rich", "kubernetes"} & set(loaded)


def test_listing_members_imports_nothing_that_only_a_daemon_needs():
    program = "import sys, muster_cli.fleet.showing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"structlog", "grpc", "sqlalchemy", "kubernetes"} & set(loaded)
