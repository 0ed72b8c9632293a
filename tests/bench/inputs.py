"""Whole commands on a large input, each beside itself on a small one."""

import itertools
import statistics

import yaml

from muster_cli.client import Fleet, Where
from muster_hub.bundles.api import Bundle
from muster_proto.kinds import PODS
from tests.bench.commands import MUSTER
from tests.bench.meter import Figure, command, medians, settle, timed
from tests.harness.bundles import until

_PODS = 5_000
_APPLICATIONS = 250
_ROUNDS = 3
_FORMS = (
    (),
    ("-o", "wide"),
    ("-o", "name"),
    ("-o", "json"),
    ("-o", "yaml"),
    ("--sort-by", ".status.startTime"),
)


async def run(stage):
    few, many = (
        await stage.cluster("few", pod_count=10),
        await stage.cluster("third-0", pod_count=_PODS),
    )
    async with await stage.fleet(few, many) as fleet:
        await fleet.start()
        members = [await fleet.member(index).join("--allow-apply") for index in range(2)]
        async for figure in _pods(fleet, [member.name for member in members]):
            yield figure
        small, large = [await _bundle(fleet, members[0], count) for count in (1, _APPLICATIONS)]
        for work, ours in large.items():
            yield Figure(f"{work}, {2 * _APPLICATIONS} objects", "ms", ours, "2", small[work])


def _muster(fleet, *args):
    return command(MUSTER, *args, "--context", fleet.cluster.name, env=fleet.environment)


async def _pods(fleet, members):
    client = Fleet(fleet.cluster.target.kubeconfig, fleet.cluster.name)

    async def listed(member):
        assert [item async for item in client.list(PODS, Where(members=[member]))]

    def get(*form):
        return lambda member: _muster(fleet, "get", "pods", "-A", *form, "--member", member)

    asks = {f"`{' '.join(['get pods', *form])}`": get(*form) for form in _FORMS}
    for work, ask in (asks | {"`Fleet.list` in Python": listed}).items():
        await ask(members[0])
        await settle()
        small, large = await medians(*(lambda a=ask, m=m: a(m) for m in members), rounds=_ROUNDS)
        yield Figure(f"{work}, {_PODS:,} pods", "ms", large, "10", small)


async def _bundle(fleet, member, count):
    """The median milliseconds of each command, for a CronJob and a Service `count` times."""
    name, namespace, times = f"shop-{count}", await member.namespace(), {}
    versions = itertools.count()

    def source():
        path, version = fleet.directory / f"{name}.yaml", next(versions)
        manifests = (each for n in range(count) for each in _application(f"app-{n}", version))
        path.write_text(yaml.dump_all(manifests, Dumper=yaml.CSafeDumper))
        return "-f", path, "-n", namespace, "--member", member.name, "--prune"

    async def measure(work, verb, *args):
        await settle()
        times.setdefault(work, []).append(await timed(_muster(fleet, "bundle", verb, *args)))

    for _ in range(_ROUNDS):
        given = source()
        await measure("`bundle apply`", "apply", name, *given)
        await until(fleet, name, timeout=120)
        await measure("`bundle diff`", "diff", name, *given)
        await measure("`bundle list`", "list")
        await measure("`bundle status --member`", "status", name, "--member", member.name)
        await measure("`bundle pause`", "pause", name)
        await measure("`bundle resume`", "resume", name)
    await measure("`bundle apply --wait`", "apply", name, *source(), "--wait")
    await measure("`bundle rollback`", "rollback", name)
    await until(fleet, name, timeout=120)
    await measure("`bundle delete --prune`", "delete", name, "--prune")
    assert await fleet.client.get(Bundle, name) is None
    return {work: statistics.median(values) for work, values in times.items()}


def _application(name, version):
    """Both are ready without a controller."""
    labels = {"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop"}
    container = {
        "name": "main",
        "image": f"registry.example/shop/{name}:1.{version}",
        "env": [{"name": f"SETTING_{n}", "value": f"value-{n}"} for n in range(20)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
    }
    pod = {"restartPolicy": "Never", "containers": [container]}
    job = {"spec": {"template": {"metadata": {"labels": {**labels}}, "spec": pod}}}
    specs = {
        ("batch/v1", "CronJob"): {"schedule": "0 3 * * *", "jobTemplate": job},
        ("v1", "Service"): {"clusterIP": "None", "selector": {**labels}, "ports": [{"port": 80}]},
    }
    for (api_version, kind), spec in specs.items():
        yield {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
