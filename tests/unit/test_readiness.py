"""When a delivered object counts as ready."""

import msgspec
import pytest

from muster_member.delivery.readiness import readiness
from muster_proto.delivery_pb2 import Result

READY, PROGRESSING, FAILED = Result.READY, Result.PROGRESSING, Result.FAILED
CRD = "CustomResourceDefinition.apiextensions.k8s.io"
GENERATION = 2


def judge(kind, status, **spec):
    spec, status = (msgspec.Raw(msgspec.json.encode(each)) for each in (spec, status))
    return readiness(kind, GENERATION, spec, status)


def having(type_, status="True", **rest):
    return {"conditions": [{"type": type_, "status": status, **rest}]}


def pods(total, updated, available):
    counts = {"replicas": total, "updatedReplicas": updated, "availableReplicas": available}
    return counts | {"observedGeneration": GENERATION}


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (pods(3, 3, 3), (READY, "")),
        (pods(3, 3, 3) | {"observedGeneration": 1}, (PROGRESSING, "waiting for its controller")),
        (pods(3, 1, 3), (PROGRESSING, "1 of 3 pods are updated")),
        (pods(4, 3, 3), (PROGRESSING, "1 old pods remain")),
        (pods(3, 3, 2), (PROGRESSING, "2 of 3 pods are available")),
        (
            pods(3, 1, 3) | having("Progressing", "False", reason="ProgressDeadlineExceeded"),
            (FAILED, "the rollout has passed its progress deadline"),
        ),
    ],
)
def test_a_deployment_is_ready_once_it_has_only_new_and_available_pods(status, outcome):
    assert judge("Deployment.apps", status, replicas=3) == outcome


@pytest.mark.parametrize(
    ("strategy", "state"),
    [
        ({}, PROGRESSING),
        ({"rollingUpdate": {"partition": 1}}, PROGRESSING),
        ({"rollingUpdate": {"partition": 2}}, READY),
        ({"type": "OnDelete"}, READY),
    ],
)
def test_a_stateful_set_waits_only_for_the_pods_that_its_strategy_updates(strategy, state):
    assert judge("StatefulSet.apps", pods(3, 1, 3), replicas=3, updateStrategy=strategy)[0] == state


@pytest.mark.parametrize(
    ("nodes", "updated", "available", "state"),
    [(0, 0, 0, READY), (2, 2, 2, READY), (2, 1, 2, PROGRESSING), (2, 2, 1, PROGRESSING)],
)
def test_a_daemon_set_counts_nodes(nodes, updated, available, state):
    status = {
        "observedGeneration": GENERATION,
        "desiredNumberScheduled": nodes,
        "updatedNumberScheduled": updated,
        "numberAvailable": available,
    }
    assert judge("DaemonSet.apps", status)[0] == state


@pytest.mark.parametrize(
    ("kind", "status", "state"),
    [
        ("Job.batch", {}, PROGRESSING),
        ("Job.batch", having("Complete"), READY),
        ("Job.batch", having("Failed"), FAILED),
        ("Job.batch", having("Failed", "False"), PROGRESSING),
        (CRD, {"conditions": None}, PROGRESSING),
        (CRD, having("Established"), READY),
        ("Pod", {"phase": "Pending"}, PROGRESSING),
        ("Pod", having("Ready"), READY),
        ("Pod", having("Ready", "False") | {"phase": "Succeeded"}, READY),
        ("Pod", {"phase": "Failed"}, FAILED),
        ("ConfigMap", {}, READY),
        ("Deployment.example", {}, READY),
        ("Widget.example", "a status of its own", READY),
        ("Widget.example", having("Ready", True), READY),
        ("Widget.example", having("Ready", "Unknown"), PROGRESSING),
        ("Widget.example", having("Ready", observedGeneration=1), PROGRESSING),
        ("Widget.example", having("Ready") | {"observedGeneration": 1}, PROGRESSING),
        ("Widget.example", having("Ready", "False") | {"observedGeneration": "2"}, PROGRESSING),
    ],
)
def test_other_kinds_go_by_their_conditions(kind, status, state):
    assert judge(kind, status)[0] == state
