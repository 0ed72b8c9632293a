"""Multi-cluster services as tables, documents, descriptions and warnings."""

import pytest

from muster_cli.client import ImportStanding
from muster_cli.output import columns
from muster_cli.services import describing, wording
from muster_cli.services.cautions import Cautions
from muster_cli.services.documents import document
from muster_cli.services.getting import catch_up
from muster_proto.kinds import SERVICE_EXPORTS
from tests.harness.standin import exporter, imports, service

AWAY = "is out of contact"
REFUSED = {"member": "north", "state": "Failed", "message": "the quota is used up"}


def test_a_row_has_each_exporter_and_marks_those_in_doubt():
    standing = service(
        "web",
        exporter("west", 0, 2, gap=AWAY, withdrawn=True),
        exporter("east", 3, 3),
        exporter("south", 1, 1, gap=AWAY),
        importers=[REFUSED, {"member": "east", "state": "Ready"}],
        conflict_reason="PortConflict",
    )
    assert wording.cells(standing, standing.created + 90) == [
        "ClusterSetIP",
        "80/TCP",
        "east=3/3,south=1/1(stale),west=0/2(withdrawn)",
        "1/2",
        "PortConflict",
        "90s",
    ]


def test_a_capped_row_keeps_the_exporters_in_trouble_and_a_wide_one_keeps_all():
    many = [exporter(f"m{number:02}", 2, 2) for number in range(50)]
    standing = service("web", *many, exporter("y", 1, 2), exporter("z", 0, 2))
    assert wording.cells(standing, 0)[2] == "m00=2/2,m01=2/2,y=1/2,z=0/2 + 48 more..."
    assert wording.cells(standing, 0, wide=True)[2].count("=") == 52


def test_a_document_has_the_shape_of_a_service_import_and_keeps_a_count_of_zero():
    standing = service(
        "web",
        exporter("east", 0, 0),
        importers=[REFUSED],
        headless=True,
        session_affinity="ClientIP",
        affinity_seconds=10,
        labels={"tier": "front"},
        conflict_reason="TypeConflict",
        conflict_message="They differ.",
    )
    assert document(standing) == {
        "apiVersion": "multicluster.x-k8s.io/v1beta1",
        "kind": "ServiceImport",
        "metadata": {
            "creationTimestamp": "2023-11-14T22:13:20Z",
            "labels": {"tier": "front"},
            "name": "web",
            "namespace": "shop",
        },
        "spec": {
            "ports": [{"name": "http", "port": 80, "protocol": "TCP"}],
            "sessionAffinity": "ClientIP",
            "sessionAffinityConfig": {"clientIP": {"timeoutSeconds": 10}},
            "type": "Headless",
        },
        "status": {
            "clusters": [{"cluster": "east", "endpoints": 0, "ready": 0, "withdrawn": False}],
            "conditions": [
                {
                    "message": "They differ.",
                    "reason": "TypeConflict",
                    "status": "True",
                    "type": "Conflict",
                }
            ],
            "importers": [{"cluster": "north", "message": REFUSED["message"], "state": "Failed"}],
        },
    }
    assert document(ImportStanding())["status"]["conditions"][0]["status"] == "False"


def test_a_watch_reports_no_deletion_until_the_exporter_has_been_heard():
    def events(now):
        return [(change, each.service.name) for change, each in catch_up(shown, now)]

    shown = {}
    web, cart = service("web", exporter("east", 1, 1)), service("cart", exporter("west", 1, 1))
    assert events(imports(cart, web)) == [("ADDED", "cart"), ("ADDED", "web")]
    assert events(imports(unheard=["east", "west"])) == []
    assert events(imports(web, unheard=["west"])) == []
    assert events(imports(service("web", exporter("east", 0, 1)))) == [
        ("DELETED", "cart"),
        ("MODIFIED", "web"),
    ]


def test_a_cause_is_told_once_however_many_services_it_troubles(capsys):
    troubled = [
        service(
            name, exporter("west", 1, 1, gap=AWAY), importers=[REFUSED], warning="CIDRs overlap"
        )
        for name in "abcde"
    ]
    cautions = Cautions()
    for _ in range(2):
        cautions.tell(imports(*troubled, unheard=["east"]))
    assert capsys.readouterr().err.splitlines() == [
        "! east has not reported its exports yet. Its exports may be old or missing",
        "! west is out of contact. Its exports may be old or missing",
        "! shop/a,shop/b,shop/c + 2 more...: CIDRs overlap",
        "! shop/a,shop/b,shop/c + 2 more...: north failed to import it: the quota is used up",
    ]


def test_an_importer_that_is_away_is_named_unless_it_is_in_doubt_already():
    away = [{"member": name, "state": "Waiting", "message": "away"} for name in ("north", "west")]
    standing = service("web", exporter("west", 1, 1, gap=AWAY), importers=away)
    assert wording.warnings_of(imports(standing)) == [
        "shop/web: the import on north may be old or missing: away"
    ]


@pytest.mark.parametrize(("member", "has_failed"), [("north", True), ("east", False)])
def test_a_members_description_has_only_its_own_failures(member, has_failed, capsys):
    standing = service("web", exporter("east", 1, 1), importers=[REFUSED], warning="a\x1b[2J")
    describing.print_member(imports(standing), member, 0)
    out = capsys.readouterr().out
    assert (REFUSED["message"] in out) == has_failed
    assert r"a\x1b[2J" in out


def test_an_export_gives_the_reason_only_of_what_is_wrong():
    conditions = [
        {"type": "Valid", "status": "False", "reason": "NoService"},
        {"type": "Conflict", "status": "False", "reason": "NoConflicts"},
    ]
    export = SERVICE_EXPORTS.message(metadata={"name": "web"}, status={"conditions": conditions})
    row = columns.row(SERVICE_EXPORTS, export, 0, False)
    assert row[:4] == ["web", "False(NoService)", "<unknown>", "False"]
