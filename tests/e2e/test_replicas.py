"""Two replicas on PostgreSQL, behind one address.

The tests share one fleet. Each begins with `near` on the leader, `far` on the follower, a bundle on
both and a service that each exports to the other.
"""

import asyncio
import contextlib
import itertools
import json
import secrets
import signal
from dataclasses import dataclass

import psutil
import pytest

from muster_cli.fleet import hub
from muster_cli.local import samples
from muster_cli.local.processes import free_port
from muster_hub.bundles.api import Bundle
from muster_kube.models import ConfigMap
from tests.harness import bundles
from tests.harness.asking import client_of, mirrored
from tests.harness.bundles import config_map, data_on
from tests.harness.delivery import caught_up, until_data
from tests.harness.fleet import Fleet
from tests.harness.freezing import frozen
from tests.harness.postgres import Postgres, find_postgres
from tests.harness.relay import Balancer
from tests.harness.replicas import Replica, Replicas
from tests.harness.services import EXPORTS, NODES, Site, remove_definitions, until_equal
from tests.harness.waiting import eventually
from tests.harness.watching import Pods, received

PODS_EACH = 200


@dataclass
class Stage:
    fleet: Fleet
    postgres: Postgres
    replicas: Replicas
    sites: list[Site]
    pods: list[Pods]

    def __post_init__(self):
        self.members = self.near, self.far = [site.member for site in self.sites]
        self.namespace = self.pods[0].namespace
        self.asking = client_of(self.fleet)

    async def arrange(self):
        await self.replicas.start()
        self.leader = await self.replicas.leader()
        self.follower = self.replicas.other(self.leader)
        await self.replicas.move(self.near, self.leader)
        await self.replicas.move(self.far, self.follower)
        for replica in self.replicas:
            await replica.until_sessions(1)
        await self.until_current()

    async def add_pods(self):
        """One on each member."""
        for pods in self.pods:
            await pods.create(f"pod-{secrets.token_hex(4)}")

    async def truth(self):
        """Every pod, by member and name, as the members' own API servers have them."""
        return {
            (member.name, item["metadata"]["name"])
            for member, pods in zip(self.members, self.pods, strict=True)
            for item in (await pods.listed())["items"]
        }

    async def get(self, *args, check=True):
        listing = "get", "pods", "-n", self.namespace, "-o", "json"
        return await self.fleet.muster(*listing, *args, check=check)

    async def until_current(self):
        """Every running replica shows the truth, and vouches for it."""
        truth = await self.truth()

        async def until_shown(replica):
            async def shows():
                result = await self.get(*replica.direct, check=False)
                assert (result.code, result.err) == (0, "")
                assert rows(result) == truth
                return not any(item["stale"] for item in result.json["items"])

            await eventually(shows)

        await asyncio.gather(*(until_shown(r) for r in self.replicas if r.process.running))

    async def until_delivering(self):
        """Sends a new revision of the bundle, and a new endpoint, the whole way."""
        version = secrets.token_hex(4)
        manifest = config_map("standing", self.namespace, version=version)
        await bundles.put(self.fleet, "standing", manifest, prune=True)
        await bundles.until(self.fleet, "standing")
        for member in self.members:
            assert await data_on(member, "standing", self.namespace) == {"version": version}
        number = next(ENDPOINTS)
        for site in self.sites:
            await site.run_pod(number)
        numbers = range(1, number + 1)
        for site in self.sites:
            await site.until_reaches(set().union(*(s.targets(*numbers) for s in self.sites)))

    async def delivered(self):
        """The UID of everything that the hub has put on the members."""
        uids = set()
        for site in self.sites:
            standing = await site.client.get(ConfigMap, "standing", self.namespace)
            uids |= {standing.metadata.uid, *await site.uids()}
        return uids

    async def flips(self):
        return [await member.settled() for member in self.members]

    @contextlib.asynccontextmanager
    async def unharmed(self):
        """What happens within flips no condition, deletes nothing and leaves the hub at work."""
        flips, delivered = await self.flips(), await self.delivered()
        yield
        await self.until_current()
        await self.replicas.leader()
        await self.until_delivering()
        assert await self.delivered() == delivered
        assert [member.flips() for member in self.members] == flips


ENDPOINTS = itertools.count(1)


def rows(result):
    return {(item["member"], item["metadata"]["name"]) for item in result.json["items"]}


@pytest.fixture(scope="module")
async def shared(fleet_clusters, find_programs, tmp_path_factory):
    hub_cluster, *clusters = fleet_clusters
    async with contextlib.AsyncExitStack() as stack:
        enter = stack.enter_async_context
        program = await find_postgres(find_programs)
        postgres = await enter(Postgres(program, tmp_path_factory.mktemp("postgres")))
        for cluster in clusters:
            stack.push_async_callback(remove_definitions, cluster)
        fleet = await enter(Fleet(tmp_path_factory.mktemp("replicas"), hub_cluster, clusters))
        replicas = Replicas(fleet, await enter(Balancer()), await postgres.database())
        await fleet.install()
        await replicas.start()

        of_pods, of_services = (f"test-{secrets.token_hex(4)}" for _ in range(2))

        async def settle(index):
            site = await Site(fleet.member(index), 200 + index, of_services).open()
            pods = await Pods.fresh(site.client, of_pods)
            fleet.namespaces += [(site.client, of_pods), (site.client, of_services)]
            await samples.create(site.client, samples.node(site.node, pod_cidr=f"{site.ip(0)}/24"))
            stack.push_async_callback(site.client.delete, NODES, site.node)
            await pods.create(*(f"old-{number}" for number in range(PODS_EACH)))
            grants = "--enable-services", f"--allow-namespace={of_pods}"
            await site.member.join(*grants, f"--label=ring={index}")
            await site.offer(pods=())
            return site, pods

        sites, pods = zip(*await asyncio.gather(settle(0), settle(1)), strict=True)
        stage = Stage(fleet, postgres, replicas, sites, pods)
        await stage.arrange()
        await stage.until_delivering()
        yield stage
        for log in fleet.directory.glob("logs/*.log"):
            assert postgres.password not in log.read_text(), log


@pytest.fixture
async def stage(shared):
    await shared.arrange()
    return shared


async def test_either_replica_gives_the_same_answers(stage):
    async def answer(*command):
        """Asked again if need be, because figures and ages move on."""

        async def both_agree():
            asked = (stage.fleet.muster(*command, *each.direct) for each in stage.replicas)
            first, second = await asyncio.gather(*asked)
            assert (first, first.err) == (second, "")
            return first

        return await eventually(both_agree, timeout=10)

    names = {member.name for member in stage.members}
    services = "-n", stage.sites[0].namespace, "-o", "json"
    selected = await answer("get", "pods", "-l", "app=web", *services)
    assert {item["member"] for item in selected.json["items"]} == names
    for command in (
        ("top",),
        ("get", "serviceimports", *services),
        ("bundle", "status", "standing", "-o", "json"),
    ):
        shown = (await answer(*command)).out
        assert all(name in shown for name in names), shown
    await answer("check")


async def test_a_watch_on_either_replica_follows_the_members_of_both(stage):
    async with contextlib.AsyncExitStack() as stack:
        mirrors = []
        for replica in stage.replicas:
            stage.replicas.steer(replica)
            watching = mirrored(stage.asking, "pods", namespace=stage.namespace, labels="shown")
            mirrors.append(await stack.enter_async_context(watching))

        async def until_shown(*names):
            for mirror in mirrors:
                await mirror.until(*((m.name, name) for m in stage.members for name in names))

        for pods in stage.pods:
            await pods.create("first", "second", labels={"shown": "yes"})
        await until_shown("first", "second")
        for pods in stage.pods:
            await pods.patch("first", labels={"shown": None})
        await until_shown("second")
        for pods in stage.pods:
            await pods.delete("second")
        await until_shown()


async def test_a_staged_bundle_waits_for_approval_and_is_pruned_on_both_replicas(stage):
    fleet, namespace = stage.fleet, stage.namespace
    stages = [
        {"name": "canary", "memberSelector": {"matchLabels": {"ring": "1"}}},
        {"name": "others", "memberSelector": {}, "approval": True},
    ]
    kept, dropped = (config_map(name, namespace, key="value") for name in ("kept", "dropped"))

    async def holders(name):
        return [member for member in stage.members if await data_on(member, name, namespace)]

    async def approve(replica):
        await bundles.until(fleet, "shop", "AwaitingApproval")
        shown = await fleet.muster("bundle", "status", "shop", *replica.direct)
        assert "muster bundle approve shop others" in shown.out
        await fleet.muster("bundle", "approve", "shop")

    await bundles.put(fleet, "shop", kept, dropped, stages=stages, prune=True)
    await bundles.until(fleet, "shop", "AwaitingApproval")
    assert await holders("dropped") == [stage.far]
    await approve(stage.follower)
    await bundles.until(fleet, "shop")
    assert await holders("dropped") == stage.members

    await bundles.put(fleet, "shop", kept, stages=stages, prune=True)
    await bundles.until(fleet, "shop", "AwaitingApproval")
    assert await holders("dropped") == [stage.near]
    await approve(stage.leader)
    await bundles.until(fleet, "shop")
    assert (await holders("kept"), await holders("dropped")) == (stage.members, [])

    await bundles.put(fleet, "shop", kept, prune=True)
    await fleet.muster("bundle", "delete", "shop", "--prune")
    assert await fleet.client.get(Bundle, "shop") is None
    assert await holders("kept") == []


async def test_a_service_comes_and_goes_from_either_replicas_member_to_the_others(stage):
    for exporter, importer in itertools.permutations(stage.sites):
        name = f"from-{exporter.name}"
        await exporter.offer(name, pods=[250])
        await importer.until_reaches(exporter.targets(250), name)
        await exporter.until("Ready", "True", "Exported", name=name)
        await exporter.delete(EXPORTS, name)
        await importer.until_gone(name)


async def test_a_replica_that_is_behind_takes_no_import_from_a_member_that_comes_to_it(stage):
    exporter, importer = stage.sites
    ports = [
        each.laddr.port for each in psutil.Process(stage.follower.process.pid).net_connections()
    ]
    listening = "SELECT pid FROM pg_stat_activity WHERE query LIKE 'LISTEN%' AND client_port"
    listener = int(await stage.postgres.sql(f"{listening} = ANY(ARRAY{ports})"))
    await stage.replicas.move(stage.far, stage.leader)
    await stage.until_current()
    with frozen(listener):
        await exporter.offer("newer", pods=[251])
        await importer.until_reaches(exporter.targets(251), "newer")
        before = await importer.uids("newer")
        await stage.replicas.move(stage.far, stage.follower)
        await caught_up(stage.fleet, stage.far, stage.namespace)
    await exporter.run_pod(252, "newer")
    await importer.until_reaches(exporter.targets(251, 252), "newer")
    assert await importer.uids("newer") == before
    await exporter.delete(EXPORTS, "newer")
    await importer.until_gone("newer")


async def test_a_newer_session_fences_the_older_one_on_the_other_replica(stage):
    async with stage.unharmed():
        for member, old, new in (
            (stage.far, stage.follower, stage.leader),
            (stage.near, stage.leader, stage.follower),
        ):
            sessions = await old.metric("muster_hub_sessions")
            stage.replicas.steer(new)
            stage.replicas.balancer.strand(member.process)
            await stage.replicas.until_on(member, new)
            await old.until_sessions(sessions - 1, timeout=5)  # Sooner than silence would end it.
            await stage.add_pods()


@pytest.mark.parametrize("role", ["follower", "leader"])
async def test_killing_a_replica_loses_nothing_and_resends_little(stage, role):
    victim = getattr(stage, role)
    survivor = stage.replicas.other(victim)
    async with stage.unharmed():
        before = await received(survivor, "objects")
        victim.process.send_signal(signal.SIGSTOP)  # So that these changes die with it.
        await stage.add_pods()
        for pods in stage.pods:
            await pods.delete((await pods.listed())["items"][0]["metadata"]["name"])
        await victim.process.kill()

        await survivor.until_sessions(2)
        await stage.until_current()
        # Each lost change brings its whole bucket along.
        assert 4 <= await received(survivor, "objects") - before < PODS_EACH / 2
        for _ in stage.replicas:  # The balancer has yet to notice.
            assert rows(await stage.get()) == await stage.truth()


async def test_a_rolling_restart_is_not_seen_by_users(stage):
    fleet, replicas = stage.fleet, stage.replicas
    first, answers, events, rolling = await stage.truth(), [], [], True

    async def keep_asking():
        while rolling:
            await stage.add_pods()
            result = await stage.get(check=False)
            assert (result.code, result.err) == (0, "")
            assert not any(item["stale"] for item in result.json["items"])
            assert rows(result) >= first
            answers.append(result)

    async def keep_looking():
        """As `members`, `wait` and `check` do, but often enough to meet the change of leader."""
        while rolling:
            assert await hub.is_running(fleet.client)
            await asyncio.sleep(0.05)

    async def until_asked():
        """Stands for the pause before a pod stops, in which its short calls end."""
        so_far = len(answers)
        await eventually(lambda: len(answers) > so_far)

    async def until_watched():
        truth = await stage.truth()
        while len(events) < len(truth):
            event = json.loads(await asyncio.wait_for(watch.stdout.readline(), 30))
            item = event["object"]
            events.append((event["type"], item["member"], item["metadata"]["name"], item["stale"]))
        assert sorted(events) == sorted(("ADDED", *row, False) for row in truth)

    async with stage.unharmed():
        replicas.steer(stage.leader)
        watch = await fleet.spawn("get", "pods", "-n", stage.namespace, "-w", "-o", "json")
        await until_watched()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(keep_asking())
            tasks.create_task(keep_looking())
            for replica in stage.leader, stage.follower:
                replicas.steer(replicas.other(replica))
                await until_asked()
                replica.process.send_signal(signal.SIGTERM)
                assert await replica.process.wait() == 0
                await replicas.start()
            await until_asked()
            rolling = False
        await until_watched()
        watch.terminate()
        assert await watch.communicate() == (b"", b"")


async def until_database(stage, *, up):
    for replica in stage.replicas:
        await until_equal(lambda r=replica: r.metric("muster_hub_database_up"), up)


@pytest.mark.parametrize(("end", "lasts"), [(Postgres.stop, False), (Postgres.kill, True)])
async def test_a_restart_of_postgresql_is_waited_out(stage, end, lasts):
    async with stage.unharmed(), mirrored(stage.asking, "pods", namespace=stage.namespace) as watch:
        await end(stage.postgres)
        try:
            await stage.add_pods()
            await until_database(stage, up=False)
            asked = asyncio.create_task(stage.get(check=False))
            if lasts:  # For longer than a query waits, and than a replica may be silent.
                assert "database" in (await asked).error
        finally:
            await stage.postgres.start()
        await until_database(stage, up=True)
        assert lasts or (await asked).code == 0
        await watch.until(*await stage.truth())
    assert all(replica.process.running for replica in stage.replicas)


async def test_a_bundle_that_comes_and_goes_while_the_database_is_frozen_is_pruned(stage):
    fleet, namespace = stage.fleet, stage.namespace
    with frozen(stage.postgres.process.pid):
        await bundles.put(fleet, "brief", config_map("brief", namespace, v="1"), prune=True)
        await until_data(stage.far, "brief", namespace, {"v": "1"})
        await fleet.client.delete(Bundle.resource, "brief")
        for member in stage.members:
            await until_data(member, "brief", namespace, None)


async def test_a_database_that_comes_back_empty_is_refilled_and_deletes_nothing(stage):
    async with stage.unharmed(), contextlib.AsyncExitStack() as stack:
        # Several, so that some resume at the worst moment, on each replica.
        opening = (mirrored(stage.asking, "pods", namespace=stage.namespace) for _ in range(8))
        watches = [await stack.enter_async_context(each) for each in opening]
        held = [dict(watch.objects) for watch in watches]
        await stage.postgres.wipe()
        await stage.add_pods()
        await stage.until_current()
        for watch, before in zip(watches, held, strict=True):
            await watch.until(*await stage.truth())
            told_anew = [key for key, pod in before.items() if watch.objects[key] is not pod]
            assert not told_anew
    assert all(replica.process.running for replica in stage.replicas)


@pytest.mark.parametrize(
    ("url", "saying"),
    [
        ("postgresql://muster:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://muster:{password}@127.0.0.1:{port}/absent", '"absent" does not exist'),
        ("postgresql://muster:hunter2@127.0.0.1:{closed}/postgres", "refused"),
        ("postgresql://muster:x@127.0.0.1:hunter2@127.0.0.1:{port}/postgres", "Percent-encode"),
        ("mysql://muster:hunter2@127.0.0.1:{port}/postgres", "postgresql://USER"),
    ],
)
async def test_a_wrong_url_gives_one_line_without_the_password(shared, url, saying):
    postgres = shared.postgres
    url = url.format(port=postgres.port, password=postgres.password, closed=free_port())
    replica = Replica(shared.fleet, f"misled-{secrets.token_hex(3)}", url)
    process = replica.spawn()
    try:
        await eventually(lambda: replica.log.endswith("\n"))
        assert (await replica.http("/readyz"))[0] != 200
    finally:
        await process.stop()
    [line] = replica.log.splitlines()
    assert saying in line.replace('\\"', '"')
    assert "hunter2" not in line and postgres.password not in line


async def test_a_member_that_dies_on_the_follower_is_stale_on_both_replicas(stage):
    await stage.far.process.kill()
    try:
        await stage.far.until("Healthy", "Unknown")
        for replica in stage.replicas:
            result = await stage.get(*replica.direct)
            shown = {(item["member"], item["stale"]) for item in result.json["items"]}
            assert shown == {(stage.near.name, False), (stage.far.name, True)}
            assert stage.far.name in result.err
    finally:
        stage.far.spawn()
    await stage.far.until("Healthy")


async def test_a_member_that_dies_with_its_replica_is_stale_on_the_next_from_the_start(stage):
    replica = stage.follower
    replica.process.send_signal(signal.SIGSTOP)  # So that it cannot tell of the member's end.
    await stage.far.process.kill()
    await replica.process.kill()
    try:
        await replica.start()
        result = await stage.get(*replica.direct)
        shown = {(item["member"], item["stale"]) for item in result.json["items"]}
        assert shown == {(stage.near.name, False), (stage.far.name, True)}
    finally:
        stage.far.spawn()
    await stage.until_current()


async def test_a_member_on_the_follower_is_suspended_leaves_and_joins(stage):
    fleet, far = stage.fleet, stage.far
    flips = await stage.near.settled()
    stage.replicas.steer(stage.follower)

    await fleet.muster("suspend", far.name)
    await far.until("ReadyToJoin", "False")
    await stage.follower.until_sessions(0)
    await fleet.muster("resume", far.name)
    await far.until("Healthy")
    await far.until("Joined")

    await fleet.muster("leave", far.name, "--yes")
    await stage.follower.until_sessions(0)
    for replica in stage.replicas:
        assert {member for member, _ in rows(await stage.get(*replica.direct))} == {stage.near.name}

    await far.process.kill()
    await far.join("--label=ring=1")
    await stage.replicas.until_on(far, stage.follower)
    await stage.until_current()
    await stage.until_delivering()
    assert stage.near.flips() == flips
