"""A member's agent deletes only on an explicit order, and only what it delivered."""

from muster_hub import names
from muster_hub.bundles.api import Bundle
from muster_hub.bundles.record import Record, record_name
from muster_kube.models import ConfigMap, Namespace
from tests.harness.bundles import config_map, data_on, put, results, until
from tests.harness.delivery import (
    caught_up,
    edit,
    is_delete,
    is_write,
    read,
    uids,
    until_data,
    until_ledger,
)
from tests.harness.relay import ApiRelay, is_list, resource
from tests.harness.waiting import eventually

NOBODY = {"matchLabels": {"mistyped": "yes"}}
CUSTOM = {"metadata": {"annotations": {"muster.dev/custom": "true"}}}


async def deliver(fleet, namespace, name, **spec):
    """A bundle with one ConfigMap of its own name."""
    await put(fleet, name, config_map(name, namespace, v="1"), **spec)
    await until(fleet, name)


async def test_objects_are_released_by_default_and_pruned_only_by_order(fleet):
    await fleet.start()
    member = await fleet.member().join("--allow-apply")
    ns = await member.namespace()
    ways = ("dropped", "deselected", "deleted")
    for prefix, prune in (("kept", False), ("pruned", True)):
        dropped, deselected, deleted = (f"{prefix}-{way}" for way in ways)
        for name in (dropped, deselected, deleted):
            await deliver(fleet, ns, name, prune=prune)
        await put(fleet, dropped, prune=prune)
        await put(
            fleet, deselected, config_map(deselected, ns, v="1"), prune=prune, memberSelector=NOBODY
        )
        await fleet.client.delete(Bundle.resource, deleted)
    for way in ways:
        await until_data(member, f"pruned-{way}", ns, None)
        await until_ledger(
            member, f"kept-{way}", lambda ledger: any(h.released for h in ledger.holdings.values())
        )
    assert (await until(fleet, "kept-dropped")).status.left_behind == 1
    await edit(member, "kept-dropped", ns, {"data": {"v": "mine"}})
    await put(fleet, "kept-dropped", prune=True)
    await until(fleet, "kept-dropped")
    assert await data_on(member, "kept-dropped", ns) == {"v": "mine"}, "released is final"
    assert (await uids(member, ns)).keys() == {f"kept-{way}" for way in ways}

    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": f"{ns}-extra"}}
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": size}
    claim["metadata"] = {"name": "data", "namespace": ns}
    plain = [config_map(name, ns, v="1") for name in ("replaced", "custom", "plain")]
    await put(fleet, "base", space, claim, *plain, prune=True)
    await until(fleet, "base")
    await edit(member, "custom", ns, CUSTOM)
    await put(fleet, "base", space, claim, *plain, prune=True, paused=True)
    await until_ledger(member, "base", lambda ledger: ledger.parcel.paused)
    await member.client.delete(ConfigMap.resource, "replaced", ns)
    await member.client.apply(plain[0], manager="them")
    await put(fleet, "base", prune=True)
    await until(fleet, "base")
    assert {id: state for id, (state, _) in (await results(fleet, "base", member)).items()} == {
        f"Namespace {ns}-extra": "LeftBehind",
        f"PersistentVolumeClaim {ns}/data": "LeftBehind",
        f"ConfigMap {ns}/custom": "LeftBehind",
    }
    assert {"replaced", "custom", "plain"} - (await uids(member, ns)).keys() == {"plain"}
    for path in (f"{ns}-extra", f"{ns}/persistentvolumeclaims/data"):
        stored = await read(member, f"/api/v1/namespaces/{path}")
        assert "deletionTimestamp" not in stored["metadata"]

    await put(fleet, "base", space, prune=True)
    await until(fleet, "base")
    await put(fleet, "base", prune=True, pruneProtected=True)

    async def is_going():
        found = await member.client.get(Namespace, f"{ns}-extra")
        return found is None or found.metadata.deletion_timestamp

    await eventually(is_going)


async def test_orders_wait_for_an_absent_member_and_absence_orders_nothing(fleet):
    await fleet.start()
    member = fleet.member()
    ns = await member.namespace()
    await member.join("--allow-namespace", ns)
    ordered, unordered = ("dropped", "deselected", "deleted"), ("orphan", "unrecorded", "steady")
    for name in ordered + unordered:
        await deliver(fleet, ns, name, prune=True)
    moved = config_map("moved", ns)
    await put(fleet, "giver", moved, prune=True)
    await until(fleet, "giver")
    await until_ledger(member, "giver")
    before = await uids(member, ns)

    await member.process.kill()
    await put(fleet, "giver", prune=True)
    await put(fleet, "taker", moved)
    await put(fleet, "dropped", prune=True)
    deselected = config_map("deselected", ns, v="1")
    await put(fleet, "deselected", deselected, prune=True, memberSelector=NOBODY)
    await fleet.client.delete(Bundle.resource, "deleted")
    await member.until("Healthy", "Unknown")
    assert await fleet.client.get(Bundle, "deleted") is None
    stored = await fleet.client.get(ConfigMap, record_name("deleted"), names.NAMESPACE)
    assert Record.read(stored).removals[member.name].delete

    # As after a partial restore.
    await fleet.hub.process.stop()
    orphan = await fleet.client.get(Bundle, "orphan")
    await fleet.client.patch(orphan, {"metadata": {"finalizers": None}})
    await fleet.client.delete(Bundle.resource, "orphan")
    await fleet.client.delete(ConfigMap.resource, record_name("unrecorded"), names.NAMESPACE)
    await put(fleet, "unrecorded", prune=True)

    async with ApiRelay(fleet.cluster) as hub_api, ApiRelay(member.cluster) as relay:
        stalled = hub_api.hold(resource("bundles"), is_list)
        failing = hub_api.answer(500, resource("configmaps", "controllerrevisions"), is_list)
        fleet.hub.spawn(kubeconfig=hub_api.kubeconfig(fleet.hub.kubeconfig, fleet.directory / "h"))
        await edit(member, "steady", ns, {"data": {"v": "edited"}})
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "m"))
        await eventually(lambda: stalled.hits and failing.hits)
        await until_data(member, "steady", ns, {"v": "1"})
        assert relay.seen(is_delete) == []

        hub_api.clear()
        for name in ordered:
            await until_data(member, name, ns, None)
        assert (await until(fleet, "unrecorded")).status.left_behind == 1
        await until(fleet, "taker")
        assert "Orphaned" in (await fleet.muster("bundle", "list")).out

        await deliver(fleet, ns, "swapped", prune=True)
        in_flight = relay.hold(is_delete, lambda request: request.path.endswith("/swapped"))
        await put(fleet, "swapped", prune=True)
        await eventually(lambda: in_flight.hits)
        await member.client.delete(ConfigMap.resource, "swapped", ns)
        await member.client.apply(config_map("swapped", ns, v="theirs"), manager="them")
        in_flight.release()
        await until(fleet, "swapped")
        assert await data_on(member, "swapped", ns) == {"v": "theirs"}

        await member.patch(suspended=True)
        await member.until("AccessGranted", "False")
        await member.patch(suspended=False)
        await caught_up(fleet, member, ns)
        await fleet.muster("leave", member.name)
        await member.until_standing("NotEnrolled")
        deleted = {r.path.rpartition("/")[2] for r in relay.seen(is_delete) if ns in r.path}
        assert deleted == {*ordered, "swapped"}
        after = await uids(member, ns)
        assert all(after[name] == before[name] for name in (*unordered, "moved"))


async def test_a_purge_lists_asks_and_revokes_only_once_the_member_has_confirmed(fleet):
    await fleet.start()
    member = fleet.member()
    ns = await member.namespace()
    await member.join("--allow-namespace", ns)
    for name in ("live", "custom", "released"):
        await deliver(fleet, ns, name)
    await edit(member, "custom", ns, CUSTOM)
    await fleet.client.delete(Bundle.resource, "released")
    await until_ledger(member, "released", lambda ledger: ledger.parcel.withdrawn)
    before = await uids(member, ns)

    async def purge(*args, code):
        result = await fleet.muster("leave", member.name, "--purge", *args, check=False)
        assert result.code == code, result
        assert f"ConfigMap {ns}/live" in result.out and f"ConfigMap {ns}/released" in result.out
        return result

    assert "--yes" in (await purge(code=2)).error

    await member.client.apply(config_map("paused", "muster-agent"))
    assert "still a member" in (await purge("--yes", code=1)).error
    for name in before:
        await until_ledger(member, name, lambda ledger: not ledger.parcel.prune.everything)
    await member.client.delete(ConfigMap.resource, "paused", "muster-agent")

    await member.process.stop()
    await fleet.hub.until_sessions(0)
    assert "out of contact" in (await purge("--yes", code=1)).error
    await fleet.hub.process.stop()
    await fleet.hub.start()
    assert "what it holds" in await fleet.fails("leave", member.name, "--purge", "--yes")
    member.spawn()
    await caught_up(fleet, member, ns)
    assert (await uids(member, ns)).items() > before.items()

    assert "Those stay" in (await purge("--yes", code=0)).err
    assert await uids(member, ns) == {"custom": before["custom"]}
    assert await member.read() is None


async def test_an_order_outlasts_a_session_that_begins_while_the_agent_is_still_writing(fleet):
    await fleet.start(relayed=True)
    member = fleet.member()
    ns = await member.namespace()
    await member.prepare("--allow-namespace", ns)

    async def record_after_reconnecting():
        """The marker follows the new session's receipts, so the hub has judged them by then."""
        fleet.relay.cut()
        await deliver(fleet, ns, f"marker-{fleet.relay.opened}")
        return await fleet.client.get(ConfigMap, record_name("slow"), names.NAMESPACE)

    async with ApiRelay(member.cluster) as relay:
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "m"))
        applying = relay.hold(is_write, lambda request: request.path.endswith("/slow"))
        forgetting = relay.hold(is_delete, lambda request: request.path.endswith("/parcel-slow"))
        await put(fleet, "slow", config_map("slow", ns), prune=True)
        await eventually(lambda: applying.hits)
        fleet.relay.refuse()
        fleet.relay.cut()
        await fleet.hub.until_sessions(0)
        await fleet.client.delete(Bundle.resource, "slow")
        fleet.relay.refuse(False)
        assert await record_after_reconnecting()

        applying.release()
        await eventually(lambda: forgetting.hits)
        assert await data_on(member, "slow", ns) is None
        assert await record_after_reconnecting(), "a restart would bring the parcel back"

        async def is_confirmed():
            return not await fleet.client.get(ConfigMap, record_name("slow"), names.NAMESPACE)

        forgetting.release()
        await eventually(is_confirmed)


async def test_an_object_whose_creation_went_unanswered_is_pruned(fleet):
    await fleet.start()
    member = fleet.member()
    ns = await member.namespace()
    await member.prepare("--allow-namespace", ns)
    await member.client.apply(config_map("unsure-theirs", ns, v="theirs"), manager="them")
    async with ApiRelay(member.cluster) as relay:
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "m"))
        relay.cut_body(1, lambda request: "/unsure-" in request.path)
        manifests = (config_map(name, ns, v="1") for name in ("unsure-ours", "unsure-theirs"))
        await put(fleet, "lost", *manifests, prune=True)
        await until_data(member, "unsure-ours", ns, {"v": "1"})
        await put(fleet, "lost", prune=True)
        await until_ledger(member, "lost", lambda ledger: not ledger.parcel.objects)
        relay.clear()
        await until(fleet, "lost")
    assert (await uids(member, ns)).keys() == {"unsure-theirs"}


async def test_nothing_is_made_that_a_killed_agent_would_lose_track_of(fleet):
    await fleet.start()
    member = fleet.member()
    ns = await member.namespace()
    await member.prepare("--allow-namespace", ns)
    async with ApiRelay(member.cluster) as relay:
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "m"))
        await deliver(fleet, ns, "first")
        await until_ledger(member, "first", lambda ledger: ledger.holdings)
        full = relay.answer(403, is_write, lambda r: "/muster-agent/" in r.path, message="quota")
        more = config_map("first", ns, v="2"), config_map("second", ns)
        await put(fleet, "first", *more, prune=True)
        await until(fleet, "first", "Failed", saying="cannot save its ledger: quota")
        assert await data_on(member, "first", ns) == {"v": "2"}
        assert await data_on(member, "second", ns) is None

        relay.stall(is_write, lambda request: request.path.endswith("/second"))
        full.release()
        await until_data(member, "second", ns, {})
        await member.process.kill()
    await put(fleet, "first", prune=True)
    await fleet.muster("member", "pause", "--context", member.cluster.name)
    member.spawn()
    await until_ledger(member, "first", lambda ledger: not ledger.parcel.objects)
    await fleet.muster("member", "resume", "--context", member.cluster.name)
    await until(fleet, "first")
    assert await uids(member, ns) == {}


async def test_an_object_that_moves_between_bundles_outlasts_a_slow_ledger(fleet):
    await fleet.start()
    member = await fleet.member().prepare("--allow-apply")
    ns = await member.namespace()
    space = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns}}
    async with ApiRelay(member.cluster) as relay:
        member.spawn(kubeconfig=relay.kubeconfig(member.kubeconfig, fleet.directory / "m"))
        await deliver(fleet, ns, "giver", prune=True)
        await until_ledger(member, "giver", lambda ledger: ledger.holdings)
        before = await uids(member, ns)
        saving = relay.hold(lambda request: request.method == "POST", resource("configmaps"))
        await put(fleet, "taker", space, config_map("giver", ns, v="2"), adopt=True)
        await eventually(lambda: saving.hits)
        await put(fleet, "giver", prune=True)
        await until(fleet, "giver")
        saving.release()
        await until_data(member, "giver", ns, {"v": "2"})
    assert await uids(member, ns) == before


async def test_a_hub_with_a_failing_api_server_forgets_no_parcel_and_sends_no_old_one(fleet):
    await fleet.install()
    async with ApiRelay(fleet.cluster) as relay:
        relayed = relay.kubeconfig(fleet.hub.kubeconfig, fleet.directory / "h")
        await fleet.hub.start(kubeconfig=relayed)
        member = fleet.member()
        ns = await member.namespace()
        await member.join("--allow-namespace", ns)
        failing = relay.answer(500, lambda r: r.method == "POST", resource("controllerrevisions"))
        for name in ("first", "second"):
            await put(fleet, "quick", config_map(name, ns), prune=True)
            await until_data(member, name, ns, {})
        failing.release()
        assert (await until(fleet, "quick")).status.left_behind == 0
        assert (await uids(member, ns)).keys() == {"second"}

        await member.process.stop()
        await put(fleet, "quick", config_map("outdated", ns))
        await until(fleet, "quick", "RollingOut")
        failing = relay.answer(500, resource("bundles"), lambda request: request.method == "GET")
        relay.cut_watches(resource("bundles"))
        await eventually(lambda: fleet.hub.metric("muster_hub_failing_watches"))
        await put(fleet, "quick", config_map("second", ns))
        member.spawn()
        await member.until_reported()
        failing.release()
        await until(fleet, "quick")
        assert (await uids(member, ns)).keys() == {"second"}
