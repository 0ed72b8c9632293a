"""Trust over time: renewal, expiry, a new CA, and clocks that differ."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest
from grpc_health.v1.health_pb2_grpc import HealthStub

from muster_hub import names
from muster_hub.api import InvitationSpec, MemberCluster, MemberSpec
from muster_kube.models import Secret
from muster_kube.resource import Metadata
from muster_proto.certificates import Issued, roots
from muster_proto.issuing import BACKDATE
from tests.harness.waiting import eventually


async def trusted_by(member):
    return roots((await member.membership()).authorities.encode())


async def reconnect(member):
    """Returns when a new connection has carried data."""
    setbacks = await member.metric("muster_agent_setbacks_total")
    member.fleet.relay.cut()

    async def has_noticed():
        return await member.metric("muster_agent_setbacks_total") > setbacks

    await eventually(has_noticed)
    await member.until_reported()


async def test_short_certificates_renew_unaided_and_one_join_revives_an_expired_one(fleet):
    await fleet.start({"--certificate-lifetime": "30s"}, relayed=True)
    online, offline = await fleet.join_both()
    await offline.process.stop()
    before = await online.settled()
    # By then the first certificates of the hub and of both members have all expired.
    expiry = max([(await member.membership()).expires for member in (online, offline)])
    await eventually(lambda: (datetime.now(UTC) - expiry).total_seconds() > 1, timeout=60)

    assert await online.metric("muster_agent_setbacks_total") == 0
    assert (await online.membership()).expires > datetime.now(UTC)
    await reconnect(online)
    assert online.flips() == before

    offline.spawn()
    standing = await offline.until_standing("CertificateExpired")
    assert f"muster join {offline.name}" in standing.message
    await fleet.muster("join", offline.name, *offline.join_args, "--timeout", "60s")
    await offline.until("Healthy")
    assert offline.history("ReadyToJoin") == ["False", "True"]


async def test_a_new_ca_waits_for_an_offline_member_and_then_the_old_one_is_worthless(fleet):
    await fleet.start(relayed=True)
    online, offline = await fleet.join_both()
    await offline.process.stop()
    await online.until_reported()  # Caches a query certificate from the old root.
    old, stale, before = await fleet.hub.authority(), await online.membership(), online.flips()

    assert offline.name in await fleet.fails("hub", "rotate-ca", "--timeout", "1s")
    new = await fleet.hub.authority()
    assert new.ids == [new.id, old.id] != [old.id, old.id]

    async def has_both_roots():
        return await trusted_by(online) == new.ids

    await eventually(has_both_roots)
    await reconnect(online)
    behind = await fleet.fails("hub", "rotate-ca", "--timeout", "1s")
    assert offline.name in behind and online.name not in behind
    assert await fleet.hub.authority() == new

    assert await trusted_by(offline) == [old.id]
    offline.spawn()
    await fleet.muster("hub", "rotate-ca", "--status", "--timeout", "60s")
    assert (await fleet.hub.authority()).ids == [new.id]

    async def have_dropped_the_old_root():
        return await trusted_by(online) == await trusted_by(offline) == [new.id]

    await eventually(have_dropped_the_old_root)
    await reconnect(online)
    assert online.flips() == before
    renewed = await online.membership()
    assert await is_served(renewed.credentials)
    assert not await is_served(replace(renewed.credentials, certificate=stale.certificate.encode()))

    await fleet.client.delete(Secret.resource, names.CA_SECRET, names.NAMESPACE)
    await eventually(lambda: fleet.client.get(Secret, names.CA_SECRET, names.NAMESPACE))
    assert (await fleet.hub.authority()).ids == [new.id]


async def is_served(credentials):
    async with credentials.channel(credentials.addresses[0]) as channel:
        try:
            return bool(await HealthStub(channel).Check(HealthCheckRequest(), timeout=10))
        except grpc.aio.AioRpcError:
            return False


async def test_clocks_ten_minutes_apart_affect_neither_health_nor_tls(fleet, find_programs):
    prefix = (await find_programs("faketime"))["faketime"].resolve().parents[1]

    def clock(minutes):
        return {
            "LD_PRELOAD": str(prefix / "lib/faketime/libfaketimeMT.so.1"),
            "FAKETIME": f"{minutes:+}m",
            "DONT_FAKE_MONOTONIC": "1",
        }

    await fleet.start()
    spec = MemberSpec(invitation=InvitationSpec(secret_name="unused", ttl="10m"))
    await fleet.client.create(MemberCluster(metadata=Metadata(name=fleet.member().name), spec=spec))
    expiring = await eventually(lambda: fleet.client.get(Secret, "unused", names.NAMESPACE))
    await fleet.hub.process.stop()

    # The commands and the API servers keep the true time, as does the member that is behind.
    await fleet.hub.start(env=clock(10))
    behind, ahead = await asyncio.gather(
        fleet.member(0).join(), fleet.member(1).join(env=clock(20))
    )
    before = [await member.settled() for member in (behind, ahead)]
    issued = Issued.read((await behind.membership()).certificate.encode())
    assert (issued.not_before + BACKDATE - datetime.now(UTC)).total_seconds() > 400

    await asyncio.sleep(17)  # More than three heartbeats.
    for member, skew, flips in zip((behind, ahead), (-600, 600), before, strict=True):
        assert abs((await member.read()).status.figures.clock_skew_seconds - skew) <= 30
        assert await member.metric("muster_agent_setbacks_total") == 0
        assert member.flips() == flips
    await ahead.until_reported()
    await fleet.muster("members")
    # Expiry goes by the hub's clock, and an invitation in a Secret is then replaced.
    assert (await fleet.client.get(Secret, "unused", names.NAMESPACE)).data != expiring.data
