"""`muster demo` and `muster dev`, from outside."""

import asyncio
import json
import os
import re
import signal

import psutil

from muster_cli.local.fleet import MUSTER

PIPE = asyncio.subprocess.PIPE


async def muster(*args, env):
    process = await asyncio.create_subprocess_exec(
        *MUSTER, *map(str, args), env=os.environ | env, stdout=PIPE, stderr=PIPE
    )
    out, err = await process.communicate()
    assert process.returncode == 0, err.decode()
    return out.decode()


async def test_the_demo_gives_its_tour_stays_up_and_leaves_nothing_after_ctrl_c(tmp_path):
    own = tmp_path / "kubeconfig"
    own.write_text("{ this is not a kubeconfig, so reading it would fail")
    before = own.stat().st_mtime_ns
    (scratch := tmp_path / "tmp").mkdir()
    demo = await asyncio.create_subprocess_exec(
        *MUSTER,
        "demo",
        env=os.environ | {"KUBECONFIG": str(own), "TMPDIR": str(scratch)},
        stdout=PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        tour = (await demo.stdout.readuntil(b"export KUBECONFIG=")).decode()
        suggested = (await demo.stdout.readuntil(b"--image hello")).decode()
        started = psutil.Process(demo.pid).children(recursive=True)
        listening = {c.laddr.ip for each in started for c in each.net_connections() if c.laddr}
    finally:
        demo.send_signal(signal.SIGINT)
        await demo.communicate()

    rows = [line.split() for line in tour.splitlines()]
    for member, pods in (("member-1", "10"), ("member-2", "10"), ("member-3", "0")):
        for condition in ("AccessGranted", "InitialSyncComplete", "ReadyToJoin", "Joined"):
            assert f"✓ {member}: {condition}" in tour
        [row] = [row for row in rows if row[:4] == [member, "True", "True", "True"]]
        assert row[6] == pods
        assert [member, "1", "ConfigMap", "default/greeting", "Ready"] in [
            row[:1] + row[2:] for row in rows
        ]
    assert ["MODIFIED", "member-1", "web-0", "0/1", "CrashLoopBackOff"] in [r[:5] for r in rows]
    [web] = [row for row in rows if row[:3] == ["shop", "web", "ClusterSetIP"]]
    assert re.fullmatch(r"80/TCP member-1=[23]/3,member-2=3/3 \d/3 <none> \w+", " ".join(web[3:]))
    assert re.search(
        r"delivered +Hello from member-2 in us\n"
        r"edited +Edited by hand\n"
        r"now +Hello from member-2 in us\n"
        r"✓ The edit was undone \d+ ms after",
        tour,
    )
    assert "muster bundle apply greeting" in suggested
    assert len(started) == 1 + 4 * 3
    assert {ip.removeprefix("::ffff:") for ip in listening} == {"127.0.0.1"}
    assert demo.returncode == 0
    assert not [each for each in started if each.is_running()]
    assert (list(scratch.iterdir()), own.stat().st_mtime_ns) == ([], before)


async def test_a_dev_fleet_outlives_its_command_and_both_commands_can_be_repeated(tmp_path):
    directory = tmp_path / "a fleet"
    env = {"KUBECONFIG": str(directory / "kubeconfig")}
    try:
        for _ in range(2):
            await muster("dev", "up", "--dir", directory, "--members", 1, env={})
        own_cache = {"XDG_CACHE_HOME": str(tmp_path)}
        assert "web-0" in await muster("get", "pods", "-n", "shop", env=env | own_cache)
        ledger = json.loads((directory / "processes.json").read_text())
        started = [psutil.Process(each["pid"]) for each in ledger["processes"]]
    finally:
        for _ in range(2):
            await muster("dev", "down", "--dir", directory, env={})
    assert len(started) == 7
    assert not [p for p in started if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
