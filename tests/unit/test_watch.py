"""The parts of the watcher that need no server. The tests stand in for the reflector."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster_kube.models import ConfigMap
from muster_kube.watch import CidrHandler, Informer, Selection, json_source, protobuf_source
from muster_kube.watch.sources import WatchError
from muster_kube.wire import error_from_status
from muster_proto import envelope_pb2
from muster_proto.kinds import PODS, SERVICE_CIDRS
from muster_proto.objects_pb2 import Pod, ServiceCIDR
from tests.harness.relay import Request, statuses
from tests.harness.waiting import eventually
from tests.harness.watching import brief


def pod(uid="1", phase=""):
    return Pod(metadata={"uid": uid}, status={"phase": phase}).SerializeToString()


def listen(informer, **options):
    heard = []
    return heard, informer.subscribe(lambda event: heard.append(brief(event)), **options)


@pytest.fixture
def informer():
    return Informer(None, protobuf_source(PODS))


def test_a_subscriber_hears_nothing_before_the_first_list_and_its_end_only_once(informer):
    heard, _ = listen(informer)
    assert heard == []
    informer.listed({})
    informer.listed({})
    informer.listed({"a": pod()})
    assert heard == ["InitialListComplete", "Added a"]


def test_equal_bytes_are_no_change_and_a_new_uid_is_a_delete_then_an_add(informer):
    informer.listed({"a": pod()})
    heard, _ = listen(informer)
    heard.clear()
    for key, data in [("a", pod()), ("b", None), ("a", pod(phase="Running")), ("a", pod("2"))]:
        informer.changed(key, data)
    assert heard == ["Updated a", "Deleted a...", "Added a"]


def test_a_subscriber_that_joins_during_a_dump_hears_of_each_object_once(informer):
    late = []
    informer.subscribe(lambda _: late or late.append(listen(informer)[0]))
    informer.listed({"a": pod(), "b": pod()})
    assert late == [["Added a...", "Added b...", "InitialListComplete"]]


def test_a_subscriber_that_leaves_during_a_dump_hears_no_more(informer):
    heard, leave = listen(informer)
    informer.subscribe(lambda _: leave())
    informer.listed({"a": pod(), "b": pod()})
    assert heard == ["Added a..."]


def test_a_subscriber_cannot_change_what_the_others_see(informer):
    phases = []
    informer.listed({})
    informer.subscribe(lambda event: getattr(event, "object", Pod()).Clear())
    informer.subscribe(lambda event: phases.append(getattr(event, "object", Pod()).status.phase))
    informer.changed("a", pod(phase="Running"))
    assert phases[-1] == informer.get("a").status.phase == "Running"


def test_a_new_selection_deletes_nothing_until_it_is_listed_but_none_deletes_all(informer):
    informer.listed({"a": pod()})
    heard, _ = listen(informer)
    informer.select(Selection(labels="other"))
    assert (heard[2:], informer.is_listed) == ([], False)
    informer.select(None)
    assert heard[2:] == ["Deleted a"]


async def test_a_resync_repeats_each_object_to_the_subscriber_that_asked(informer):
    informer.listed({"a": pod(), "b": pod()})
    (asked, leave), (other, _) = listen(informer, resync=0.01), listen(informer)
    await eventually(lambda: len(asked) >= 7)
    leave()
    assert (asked[3:7], other[3:]) == (["Updated a...", "Updated b"] * 2, [])


def test_cidr_handlers_hear_an_empty_set_at_sync_and_no_state_in_the_middle_of_a_dump():
    def holder(uid, *cidrs):
        return ServiceCIDR(metadata={"uid": uid}, spec={"cidrs": cidrs}).SerializeToString()

    informer, told = Informer(None, protobuf_source(SERVICE_CIDRS)), []
    informer.subscribe(CidrHandler(told.append))
    informer.listed({})
    informer.listed({"a": holder("1", "fd00::/108"), "b": holder("2", "10.0.0.0/24")})
    informer.listed({"c": holder("3", "10.0.0.0/24", "fd00::/108")})
    informer.changed("c", holder("4", "10.0.0.0/24", "fd00::/108"))
    informer.changed("c", holder("4", "10.0.0.0/24"))
    assert told == [[], ["10.0.0.0/24", "fd00::/108"], ["10.0.0.0/24"]]


def protobuf_frame(text):
    whole = Pod(metadata={"name": "a", "labels": {"text": text}}).SerializeToString()
    raw = b"k8s\0" + envelope_pb2.Envelope(raw=whole).SerializeToString()
    event = envelope_pb2.WatchEvent(type="ADDED", object={"raw": raw}).SerializeToString()
    return len(event).to_bytes(4) + event


def json_frame(text):
    event = {"type": "ADDED", "object": {"metadata": {"name": "a", "labels": {"text": text}}}}
    return json.dumps(event, ensure_ascii=False).encode() + b"\n"


@pytest.mark.parametrize(
    ("source", "frame"),
    [(protobuf_source(PODS), protobuf_frame), (json_source(ConfigMap), json_frame)],
    ids=["protobuf", "json"],
)
@settings(derandomize=True, deadline=None)
@given(texts=st.lists(st.text()), cuts=st.sets(st.integers(1, 600)) | st.just(range(1, 2000)))
def test_frames_split_at_any_byte_read_the_same(source, frame, texts, cuts):
    gone = statuses.expired_event(Request("GET", "/api/v1/pods", {}, source.accept, None, 0))
    stream, buffer, read = b"".join(map(frame, texts)) + gone, bytearray(), []
    with pytest.raises(WatchError) as raised:
        for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
            buffer += stream[start:end]
            for notice in source.notices(buffer):
                read.append(source.decode(notice.data).metadata.labels["text"])
    assert (read, raised.value.code) == (texts, 410)


def test_a_json_status_says_how_long_to_wait():
    status = b'{"code": 429, "details": {"retryAfterSeconds": 3}}'
    assert error_from_status(status).retry_after == 3
