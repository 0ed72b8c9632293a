"""A fleet in memory around the real planner. Members answer only when they are told to."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import msgspec

from muster_hub import names
from muster_hub.bundles.api import Bundle, BundleSpec
from muster_hub.bundles.record import Record
from muster_hub.bundles.rendering import Revision
from muster_hub.bundles.rollout.plan import Recipient
from muster_hub.bundles.rollout.planning import Planner
from muster_hub.bundles.status import status_of
from muster_kube.conditions import find
from muster_kube.resource import Metadata
from muster_proto.delivery_pb2 import Receipt, Result
from tests.harness.bundles import config_map

NAME = "web"


def stage(name, **rest):
    return {"name": name, "memberSelector": {"matchLabels": {"ring": name}}, **rest}


@dataclass
class Cluster:
    labels: dict
    reachable: bool = True
    heard: bool = True
    awaited: bool = False
    receipt: Receipt | None = None
    carried_out: list = field(default_factory=list)

    @property
    def recipient(self):
        receipts = ({NAME: self.receipt} if self.receipt else {}) if self.heard else None
        return Recipient(self.labels, self.reachable and self.heard, receipts, awaited=self.awaited)


class Simulation:
    """A member's ring is its name up to the hyphen. Every action plans until nothing changes."""

    def __init__(self, members, /, *stages, **spec):
        self.clusters = {name: Cluster({"ring": name.split("-")[0]}) for name in members}
        self.spec = {"stages": stages, **spec}
        self.annotations = {}
        self.deleted_at = None
        self.record = Record()
        self.now = datetime(2030, 1, 1, tzinfo=UTC)
        self.revisions, self.versions, self.number, self.target = {}, {}, 0, None

    def push(self, version):
        self.spec["manifests"] = [config_map("settings", "shop", version=version)]
        target = Revision(msgspec.convert(self.spec, BundleSpec).content)
        self.number += self.target is None or target.id != self.target.id
        self.target = self.revisions[target.id] = target
        self.versions[target.id] = version
        return self.settle()

    def edit(self, **spec):
        self.spec |= spec
        return self.settle()

    def delete(self, prune=None):
        self.deleted_at = self.now
        self.annotations |= {names.PRUNE_ANNOTATION: prune} if prune else {}
        return self.settle()

    def join(self, member):
        self.clusters[member] = Cluster({"ring": member.split("-")[0]})
        return self.settle()

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self.settle()

    def approve(self):
        for each in self.status.awaiting_approval:
            self.annotations[names.APPROVAL_PREFIX + each.stage] = each.token
        return self.settle()

    def restart_hub(self):
        for cluster in self.clusters.values():
            cluster.heard, cluster.awaited = False, True
        return self.settle()

    def hear(self, *members):
        for member in members or self.clusters:
            self.clusters[member].heard, self.clusters[member].awaited = True, False
        return self.settle()

    def answer(self, *members, state=Result.READY, message=""):
        for member in members or list(self.plan.orders):
            cluster, order = self.clusters[member], self.plan.orders.get(member)
            if order is None or not cluster.recipient.reachable:
                continue
            parcel = order.parcel()
            cluster.carried_out.append(parcel)
            left = parcel.withdrawn and state == Result.READY
            result = Result(object="ConfigMap shop/settings", message=message)
            result.state = Result.LEFT_BEHIND if left else state
            receipt = Receipt(id=parcel.id, revision=parcel.revision, results=[result])
            receipt.withdrawn = parcel.withdrawn
            cluster.receipt = None if left and deletes(parcel) else receipt
        return self.settle()

    def finish(self):
        for _ in range(2 * len(self.clusters) + 4):
            self.answer().approve().wait(3600)
        return self

    def settle(self):
        metadata = Metadata(
            name=NAME, annotations=dict(self.annotations), deletion_timestamp=self.deleted_at
        )
        bundle = Bundle(metadata=metadata, spec=msgspec.convert(self.spec, BundleSpec))
        fleet = {name: cluster.recipient for name, cluster in self.clusters.items()}
        self.planner = planner = Planner(
            bundle=bundle,
            target=self.target,
            number=self.number,
            revisions=self.revisions.get,
            fleet=fleet,
            now=self.now,
        )
        for _ in range(len(fleet) + 5):
            self.plan = planner.plan(self.record)
            before, self.record = self.record, Record.read(self.plan.record.config_map(NAME))
            if before == self.record:
                self.status = status_of(bundle, self.plan, fleet, number=self.number, now=self.now)
                return self
        raise AssertionError("the record never stops changing")

    @property
    def reason(self):
        return find(self.status.conditions, "Ready").reason

    def sent(self, version):
        orders = self.plan.orders.items()
        return {m for m, o in orders if o.revision and self.versions[o.revision.id] == version}

    @property
    def told_to_delete(self):
        """Now, or at any time before."""
        now = {member for member, order in self.plan.orders.items() if deletes(order.parcel())}
        return now | {m for m, c in self.clusters.items() if any(map(deletes, c.carried_out))}


def deletes(parcel):
    return parcel.withdrawn and bool(parcel.prune.revisions or parcel.prune.everything)
