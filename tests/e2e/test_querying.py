"""Questions to one fleet of two members: selectors, watches, rights and capacity."""

import asyncio
import contextlib
import random
import re
import sys
from collections import Counter
from functools import partial
from types import SimpleNamespace

import pytest
import sqlalchemy

from muster_cli.client import Denied, Where
from muster_cli.local import samples
from muster_cli.local.fleet import MUSTER
from muster_hub.inventory.finding import finder
from muster_hub.queries.parsing import search_of
from muster_kube.resource import Resource
from muster_kube.syntax.quantities import amount_of
from muster_proto.kinds import PODS
from muster_proto.query_pb2 import Query
from tests.harness.accounts import create_account
from tests.harness.asking import client_of, mirrored, names
from tests.harness.fleet import Fleet
from tests.harness.tools import ROOT, Tool
from tests.harness.waiting import eventually
from tests.harness.watching import Pods

LABELS = {"app": ["web", "db", ""], "tier": ["1", "7", "x"], "example.com/zone": ["a", "b"]}
FIELDS = {
    "metadata.name": ["pod-3", "pod-30", "absent"],
    "spec.nodeName": ["left", "right", ""],
    "spec.hostNetwork": ["true", "false"],
    "spec.restartPolicy": ["Always", "Never"],
    "spec.schedulerName": ["default-scheduler"],
    "spec.serviceAccountName": ["", "default"],
    "status.nominatedNodeName": [""],
    "status.phase": ["Running", "Pending", "Failed"],
    "status.podIP": ["10.0.1.1", "10.0.1.2", ""],
}
IMAGES = ["nginx", "nginx:1.27", "registry.example/shop/web:2", "registry.example/shop/webapp:2"]
STATES = ["Running", "Running", "CrashLoopBackOff", "Pending"]
RBAC = "rbac.authorization.k8s.io"


def generated_pod(rng, name, namespace):
    pod = samples.pod(
        name,
        namespace,
        labels={key: rng.choice(values) for key, values in LABELS.items() if rng.random() < 0.7},
        image=rng.choice(IMAGES),
        state=rng.choice(STATES),
        node=rng.choice(["left", "right"]),
        ip=rng.choice(["10.0.1.1", "10.0.1.2"]),
    )
    pod["spec"]["restartPolicy"] = rng.choice(["Always", "Never"])
    pod["spec"]["hostNetwork"] = "podIP" not in pod["status"] and rng.random() < 0.5
    return pod


@pytest.fixture(scope="module")
async def scene(fleet_clusters, find_programs, tmp_path_factory):
    """`one` has `pods` in `namespace`, and `two` has the pod `lone`. No test changes those."""
    directory = tmp_path_factory.mktemp("querying")
    hub, *clusters = fleet_clusters
    async with Fleet(directory, hub, clusters) as fleet:
        await fleet.start()
        one, two = sorted([fleet.member(0), fleet.member(1)], key=lambda member: member.name)
        namespace, rng = await one.namespace(), random.Random(5)
        pods = {f"pod-{n}": generated_pod(rng, f"pod-{n}", namespace) for n in range(60)}
        await asyncio.gather(*(samples.create(one.client, pod) for pod in pods.values()))
        lone = samples.pod("lone", await two.namespace(), labels={"lone": two.name})
        await samples.create(two.client, lone)
        await asyncio.gather(one.join("--label", "region=eu"), two.join("--label", "region=us"))
        yield SimpleNamespace(
            fleet=fleet,
            one=one,
            two=two,
            namespace=namespace,
            pods=pods,
            asking=client_of(fleet),
            kubectl=Tool((await find_programs("kubectl"))["kubectl"], directory, one.cluster),
        )


def generated_selectors(rng):
    def label():
        key = rng.choice(list(LABELS))
        value, values = rng.choice(LABELS[key]), ",".join(rng.sample([*LABELS[key], "other"], 2))
        tests = f"={value}", f"=={value}", f"!={value}", f" in ({values})", f" notin ({values})"
        return rng.choice([key, f"!{key}", "tier>1", "tier<7", *(key + test for test in tests)])

    def field(name):
        return name + rng.choice(["=", "==", "!="]) + rng.choice(FIELDS[name])

    assert {*FIELDS, "metadata.namespace"} == set(PODS.selectable_fields)
    for name in FIELDS:
        yield "", f"{name}={FIELDS[name][0]}"
    for _ in range(45):
        fields = rng.sample(list(FIELDS), rng.choice([0, 1, 1, 2]))
        yield ",".join(label() for _ in range(rng.randint(1, 2))), ",".join(map(field, fields))


def by_each_plan(scene, **conditions):
    """The finder's answers from the hub's own file: by an index where one applies, and in order."""
    search = search_of(Query(namespace=scene.namespace, **conditions), PODS)
    engine = sqlalchemy.create_engine(f"sqlite:///{scene.fleet.hub.data_dir}/inventory.db")
    with engine.connect() as db, pytest.MonkeyPatch.context() as patch:
        for few in (10**6, -1):
            patch.setattr(finder, "_FEW", few)
            found = (data for _, batch in finder.find(db, search) for data in batch)
            yield [PODS.message.FromString(data).metadata.name for data in found]
    engine.dispose()


async def test_generated_selectors_select_what_kubectl_does_by_either_plan(scene):
    sizes = []
    for labels, fields in generated_selectors(random.Random(6)):
        flags = f"--selector={labels}", f"--field-selector={fields}", "--output=name"
        printed = await scene.kubectl("get", "pods", "-n", scene.namespace, *flags)
        theirs = [line.removeprefix("pod/") for line in printed.out.split()]
        where = {"namespace": scene.namespace, "labels": labels, "fields": fields}
        assert await names(scene.asking, PODS, **where) == theirs, where
        plans = by_each_plan(scene, label_selector=labels, field_selector=fields)
        assert list(plans) == [theirs, theirs], where
        sizes.append(len(theirs))
    assert sum(0 < size < len(scene.pods) for size in sizes) > 25


@pytest.mark.parametrize(
    ("pattern", "images"),
    [
        ("nginx", IMAGES[:2]),
        ("nginx:latest", IMAGES[:1]),
        ("docker.io/nginx:1.27", IMAGES[1:2]),
        ("shop/web", IMAGES[2:3]),
        ("shop", []),
    ],
)
def test_an_image_is_found_by_the_end_of_its_path(scene, pattern, images):
    pods = sorted(scene.pods.items())
    wanted = [name for name, pod in pods if pod["spec"]["containers"][0]["image"] in images]
    assert list(by_each_plan(scene, image=pattern)) == [wanted, wanted]


async def test_the_command_prints_what_kubectl_does(scene):
    fleet, here = scene.fleet, ("-n", scene.namespace)

    async def both(*args):
        results = fleet.muster("get", *args, *here), scene.kubectl("get", *args, *here)
        return [result.out.splitlines() for result in await asyncio.gather(*results)]

    def cells(line):
        """Without ages, since the two read their clocks at different moments."""
        return re.split(" {3,}", re.sub(r"\b(\d+[ms])+\b", "AGE", line))

    ours, theirs = await both("PoDs", "-o", "wide", "--sort-by=.metadata.name")
    members = ["MEMBER", *[scene.one.name] * len(scene.pods)]
    assert list(map(cells, ours)) == [[m, *cells(t)] for m, t in zip(members, theirs, strict=True)]

    ours, theirs = await both("po", "-o", "name", "--field-selector=status.phase=Pending")
    assert ours == [f"{scene.one.name}/{line}" for line in theirs] != []

    restarts = "--sort-by={.status.containerStatuses[0].restartCount}"
    ours, theirs = await both("pod", restarts, "--no-headers")
    assert [cells(line)[4] for line in ours] == [cells(line)[3] for line in theirs]

    unready = [row for row in sorted(map(cells, theirs)) if row[1] == "0/1"]
    assert list(by_each_plan(scene, unhealthy=True)) == [[row[0] for row in unready]] * 2
    narrowed = "--unhealthy", "--image=webapp", "--member-selector=region in (eu)", "--no-headers"
    shown = (await fleet.muster("get", "pods", *here, *narrowed)).out.splitlines()
    runs = {name: pod["spec"]["containers"][0]["image"] for name, pod in scene.pods.items()}
    assert [cells(line)[1:] for line in shown] == [
        row[:5] for row in unready if runs[row[0]] == IMAGES[3]
    ]
    assert shown


async def test_a_question_that_makes_no_sense_is_bad_usage(scene):
    for args, saying in (
        (["pods", "--field-selector=spec.foo=1"], "cannot be selected by 'spec.foo'"),
        (["nodes", "--image=nginx"], "have images"),
        (["pods", "-A", "--sort-by=.spec.foo"], "no object has .spec.foo"),
        (["poods"], "no member reports 'poods'"),
        (["pods", f"--field-selector={'🦀' * 2000}=1"], "cannot be selected by"),
    ):
        assert saying in await scene.fleet.fails("get", *args, code=2)


async def test_a_closed_pipe_ends_the_command_quietly(scene):
    fleet = scene.fleet
    command = *MUSTER, "--context", fleet.cluster.name, "get", "pods", "-A", "-o", "json"
    # The answer is larger than a pipe holds, so the reader goes while there is more to write.
    shell = await asyncio.create_subprocess_exec(
        *("bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", *command),
        env=fleet.environment,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    assert (*await shell.communicate(), shell.returncode) == (b"{\n", b"", 0)


async def test_the_shell_completes_kinds_and_members(scene):
    async def offered(line):
        words = f"muster get --context {scene.fleet.cluster.name} {line}"
        env = {"COMP_WORDS": words, "COMP_CWORD": str(len(words.split()) - 1)}
        result = await scene.fleet.muster(env=env | {"_MUSTER_COMPLETE": "complete_bash"})
        return result.out.split()

    assert await offered("d") == ["daemonsets", "deployments"]
    assert await offered("pods --member edge") == [scene.one.name, scene.two.name]


async def test_watches_that_begin_during_churn_miss_nothing(scene):
    one, rng = scene.one, random.Random(7)
    pods = Pods(one.client, await one.namespace())
    held = {}

    async def churn(steps):
        for step in steps:
            name, labels = f"p{rng.randrange(12)}", {"on": rng.choice("yyn"), "step": str(step)}
            if name not in held:
                await pods.create(name, labels=labels)
            elif rng.random() < 0.7:
                await pods.patch(name, labels=labels)
            else:
                await pods.delete(name)
                labels = None
            held[name] = labels
            if not labels:
                del held[name]

    async with contextlib.AsyncExitStack() as stack:
        mirrors = []
        for start in range(0, 200, 25):
            churning = asyncio.create_task(churn(range(start, start + 25)))
            watch = mirrored(scene.asking, PODS, namespace=pods.namespace, labels="on=y")
            mirrors.append(await stack.enter_async_context(watch))
            await churning

        def agree():
            wanted = {name: labels for name, labels in held.items() if labels["on"] == "y"}
            for mirror in mirrors:
                seen = {
                    name: dict(pod.metadata.labels) for (_, name), pod in mirror.objects.items()
                }
                assert seen == wanted
            return wanted

        await eventually(agree)


async def test_a_watch_follows_the_labels_of_members(scene):
    two, where = scene.two, {"labels": "lone", "member_selector": "chosen"}
    async with mirrored(scene.asking, PODS, **where) as mirror:
        await mirror.until()
        await scene.fleet.client.patch(await two.read(), {"metadata": {"labels": {"chosen": ""}}})
        await mirror.until((two.name, "lone"))
        await scene.fleet.client.patch(await two.read(), {"metadata": {"labels": {"chosen": None}}})
        await mirror.until()


@contextlib.asynccontextmanager
async def existing(member, manifest):
    """For an object that has no namespace to go with."""
    await samples.create(member.client, manifest)
    try:
        yield
    finally:
        await member.client.delete(Resource.of(manifest), manifest["metadata"]["name"])


async def test_a_service_is_unhealthy_while_it_has_no_ready_endpoint(scene):
    one = scene.one
    here = await one.namespace()
    backend = partial(samples.pod, "web", here, labels={"app": "web"}, node=here)
    alias = {"spec": {"type": "ExternalName", "externalName": "db.example"}}
    await samples.create(one.client, samples.service("alias", here) | alias)
    await samples.create(one.client, samples.service("web", here))
    async with (
        existing(one, samples.node(here)),  # A pod on no known node gets no endpoint.
        mirrored(scene.asking, "svc", namespace=here, unhealthy=True) as mirror,
    ):
        await mirror.until((one.name, "web"))
        await samples.create(one.client, backend(state="Running"))
        await mirror.until()
        await samples.create(one.client, backend(state="CrashLoopBackOff"))
        await mirror.until((one.name, "web"))
        assert await names(scene.asking, "services", namespace=here, unhealthy=True) == ["web"]
        await one.client.delete(Resource.of(samples.service("web")), "web", here)
        await mirror.until()


async def test_a_role_shows_one_member_and_taking_it_away_ends_a_watch(scene):
    fleet, one, two = scene.fleet, scene.one, scene.two
    file = fleet.directory / "tenant.kubeconfig"
    account = await create_account(fleet.cluster, "tenant", file, role="muster-user")
    tenant = client_of(fleet, file)

    async def may_list():
        with contextlib.suppress(Denied):
            return {item.member async for item in tenant.list(PODS)}

    assert "may not list inventories" in await fleet.fails("get", "pods", "--kubeconfig", file)

    head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "t", "namespace": two.hub_namespace}}
    rule = {"apiGroups": ["muster.dev"], "resources": ["inventories"], "verbs": ["list", "watch"]}
    role = head | {"kind": "Role"}
    binding = head | {
        "kind": "RoleBinding",
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "t"},
        "subjects": [{"kind": "User", "name": account.user}],
    }
    await fleet.client.apply(role | {"rules": [rule | {"resourceNames": ["pods"]}]})
    await fleet.client.apply(binding)
    assert await eventually(may_list) == {two.name}
    for kind, members in ("nodes", []), ("pods", [one.name]), ("pods", ["absent"]):
        with pytest.raises(Denied, match="may not list"):
            await names(tenant, kind, members=members)

    async def surveyed():
        with contextlib.suppress(Denied):
            return [member.name for member in await tenant.members()]

    assert not await surveyed()
    await fleet.client.apply(role | {"rules": [rule]})
    assert await eventually(surveyed) == [two.name]

    async with mirrored(tenant, PODS, labels="lone") as mirror:
        await mirror.until((two.name, "lone"))
        await fleet.client.apply(role | {"rules": [rule | {"verbs": ["list"]}]})
        failure = await eventually(lambda: mirror.failure)
    assert isinstance(failure, Denied)
    assert f"may not watch inventories.muster.dev in {two.hub_namespace}" in str(failure)
    assert await may_list() == {two.name}


def demanding_pods(namespace):
    def container(name, cpu, memory, gpus=0, **more):
        gpu = {"example.com/gpu": str(gpus)} if gpus else {}
        resources = {"requests": {"cpu": cpu, "memory": memory, **gpu}, "limits": gpu}
        return {"name": name, "image": "app", "resources": resources, **more}

    main, setup = container("main", "100m", "64Mi"), container("setup", "700m", "1Mi")
    sidecar = container("sidecar", "30m", "10M", restartPolicy="Always")
    shapes = {
        "two": {"containers": [main, container("gpu", "1", "1.5Gi", gpus=2)]},
        "init": {"initContainers": [setup]},
        "sidecar-first": {"initContainers": [sidecar, setup]},
        "sidecar-last": {"initContainers": [setup, sidecar]},
        "overhead": {"runtimeClassName": namespace},
        "succeeded": {"containers": [container("gpu", "3", "3Gi", gpus=1)]},
        "failed": {},
        "unscheduled": {"nodeName": None},
    }
    for name, spec in shapes.items():
        pod = samples.pod(name, namespace, node=namespace)
        pod["spec"] |= {"containers": [main]} | spec
        pod["status"] = {"phase": name.title() if name in ("succeeded", "failed") else "Pending"}
        yield pod


def described(text):
    """Allocatable and requested, summed over the nodes that `kubectl describe` printed."""
    allocatable, requested = Counter(), Counter()
    for node in text.split("\nAllocatable:\n")[1:]:
        for name, quantity in re.findall(r"(\S+): +(\S+)", node.partition("System Info:")[0]):
            allocatable[name] += amount_of(name, quantity)
        table = node.partition("Allocated resources:")[2].partition("Events:")[0]
        for name, quantity in re.findall(r"^ +([a-z]\S+) +(\d\S*)", table, re.MULTILINE):
            requested[name] += amount_of(name, quantity)
        requested["pods"] += int(re.search(r"\((\d+) in total\)", node)[1])
    return {
        name: {"allocatable": has, "requested": requested[name], "free": has - requested[name]}
        for name, has in allocatable.items()
    }


async def test_top_agrees_with_kubectl_describe_node(scene):
    fleet, one, two = scene.fleet, scene.one, scene.two
    here = await one.namespace()
    node = samples.node(here)
    for amounts in node["status"]["capacity"], node["status"]["allocatable"]:
        amounts |= {"cpu": "16", "example.com/gpu": "8"}
    sandbox = {
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": here},
        "handler": "sandbox",
        "overhead": {"podFixed": {"cpu": "55m", "memory": "20Mi"}},
    }

    async def agree():
        theirs = described((await scene.kubectl("describe", "nodes")).out)
        shown = (await fleet.muster("top", "-o", "json")).json
        ours, other = (member["resources"] for member in shown["members"])
        assert ours == theirs
        assert other["cpu"]["allocatable"] >= 16000
        assert shown["fleet"] == {
            name: {key: ours[name][key] + other[name][key] for key in ours[name]} for name in ours
        }
        return ours

    async with existing(one, sandbox), existing(one, node), existing(two, node):
        for pod in demanding_pods(here):
            await samples.create(one.client, pod)
        assert (await eventually(agree))["example.com/gpu"]["requested"] == 2
        table = (await fleet.muster("top", "--member-selector=region=eu")).out
        assert [line.split() for line in table.splitlines() if "gpu" in line] == [
            [name, "example.com/gpu", "8", "2", "6", "25%"] for name in (one.name, "(fleet)")
        ]
        await Pods(one.client, here).delete("two")
        before = await eventually(agree)
        assert before["example.com/gpu"]["requested"] == 0

        if await one.is_oldest():
            return
        # The scheduler counts pod-level resources, but `describe node` of kubectl 1.34 does not.
        pod = samples.pod("pod-level", here, node=here)
        pod["spec"] |= {"resources": {"requests": {"cpu": "2"}}, "runtimeClassName": here}
        await samples.create(one.client, pod)

        async def is_counted():
            [member] = await scene.asking.members(Where(members=[one.name]))
            added = {k: room.requested - before[k]["requested"] for k, room in member.rooms.items()}
            assert added == {"cpu": 2055, "memory": 276 * 2**20, "pods": 1, "example.com/gpu": 0}
            return True

        await eventually(is_counted)


async def test_top_says_what_it_does_not_know(scene):
    two = scene.two

    async def until(config, *, saying):
        async def says():
            result = await scene.fleet.muster("top", "--member", two.name)
            assert saying in result.out + result.err
            return result

        await two.configure(config)
        return await eventually(says)

    try:
        await until("ignoredNamespaces: [shop]", saying=f"hides some nodes or pods of {two.name}")
        result = await until("kinds: [pods]", saying="is not configured to report nodes")
        assert result.out.splitlines()[1].split() == [f"{two.name}(stale)", "<unknown>"]
    finally:
        await two.patch(configMapName=None)
        await two.until("ConfigApplied")


async def test_the_examples_list_and_watch(scene):
    fleet, two = scene.fleet, scene.two
    pods = Pods(two.client, await two.namespace())
    await pods.create("first", labels={"example": pods.namespace})

    @contextlib.asynccontextmanager
    async def example(name):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, ROOT / "docs/examples" / name, fleet.cluster.target.kubeconfig),
            *(fleet.cluster.name, f"example={pods.namespace}"),
            env=fleet.environment,
            stdout=asyncio.subprocess.PIPE,
        )
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    await eventually(lambda: names(scene.asking, PODS, namespace=pods.namespace))
    async with example("list_pods.py") as listing:
        out, _ = await listing.communicate()
    assert (listing.returncode, out.decode()) == (0, f"{two.name} {pods.namespace} first Pending\n")
    async with example("watch_fleet.py") as watch, asyncio.timeout(30):
        assert await watch.stdout.readline() == f"ADDED {two.name} first\n".encode()
        assert await watch.stdout.readline() == b"listed\n"
        await pods.delete("first")
        while (line := await watch.stdout.readline()).startswith(b"MODIFIED"):
            pass
        assert line == f"DELETED {two.name} first\n".encode()
