"""`muster ui`, in headless Chromium."""

import asyncio
import contextlib
import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest
from playwright.async_api import expect

from muster_cli.client import Change
from muster_cli.local import samples
from muster_cli.ui.routes import VIEWS
from muster_cli.ui.server import serving
from muster_kube.conditions import Verdict
from muster_kube.resource import Resource
from tests.harness import bundles, standin
from tests.harness.accounts import create_account
from tests.harness.browser import INSTALL_SECONDS, chromium, find_chromium
from tests.harness.fleet import Fleet
from tests.harness.waiting import eventually

MARKUP = "<img/src=x/onerror=alert(1)>"
SILENT = Verdict(None, "Disconnected", "The agent is gone.")

# The first test may have to install Chromium.
pytestmark = pytest.mark.timeout(INSTALL_SECONDS + 240)
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser(ambient_proxies):
    async with chromium(await asyncio.to_thread(find_chromium, ambient_proxies)) as started:
        yield started


@pytest.fixture
async def page(browser):
    async with await browser.new_context() as context:
        errors = []
        context.on("weberror", lambda event: errors.append(event.error))
        context.on("console", lambda line: "Security Policy" in line.text and errors.append(line))
        yield await context.new_page()
    assert not errors


@pytest.fixture(scope="module")
async def edge(fleet_clusters, tmp_path_factory):
    """The one member of a fleet that all tests share. Each leaves it healthy."""
    hub, *members = fleet_clusters
    async with Fleet(tmp_path_factory.mktemp("ui"), hub, members) as fleet:
        await fleet.start()
        grants = "--allow-namespace", "default", "--enable-services"
        yield await fleet.member().join("--label", "env=prod", *grants)


async def start_ui(fleet, *args, env=None):
    process = await fleet.spawn("ui", *args, env=env)
    url = (await process.stdout.readline()).decode().strip()
    assert url, await process.stderr.read()
    return process, url


@pytest.fixture(scope="module")
async def ui(edge):
    process, url = await start_ui(edge.fleet)
    yield url
    process.terminate()
    out, err = await process.communicate()
    assert (process.returncode, out, len(err.splitlines())) == (0, b"", 1), err.decode()


def rows(page):
    return page.locator("tbody tr")


def link(ui, fragment):
    return f"{ui.partition('#')[0]}#/{fragment}"


async def enter(page, ui, fragment=None):
    await page.goto(ui)
    await expect(page.get_by_role("status")).to_contain_text("Live")
    if fragment:
        await page.goto(link(ui, fragment))


async def test_the_keyboard_leads_to_a_member_whose_page_is_live(page, ui, edge):
    await enter(page, ui)
    await expect(page.locator("h1")).to_contain_text("Every member is healthy")
    await page.keyboard.press("/")
    await page.keyboard.type("env=test")
    await expect(rows(page)).to_have_count(0)
    await page.keyboard.press("ControlOrMeta+a")
    await page.keyboard.type("env=prod")
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)

    await expect(page.locator("ol h3")).to_have_text(
        ["✓AccessGranted", "✓InitialSyncComplete", "✓ReadyToJoin", "✓Joined"]
    )
    await expect(page.locator("ol li").last).to_contain_text("True · Acknowledged")
    await expect(rows(page).filter(has_text="pods")).to_contain_text("Current")
    await expect(page.locator("dl")).to_contain_text("env=prod")

    node = samples.node("accelerated")
    for amounts in ("capacity", "allocatable"):
        node["status"][amounts]["example.com/gpu"] = "8"
    await samples.create(edge.client, node)
    try:
        await expect(page.get_by_role("meter", name="example.com/gpu: 0 of 8")).to_be_visible()
    finally:
        await edge.client.request("DELETE", "/api/v1/nodes/accelerated")
    await page.go_back()
    await expect(page.get_by_label("Filter members")).to_have_value("env=prod")


async def test_a_search_is_live_and_has_a_link(page, ui, edge):
    namespace = await edge.namespace()
    for app in ("web", "db"):
        await samples.create(edge.client, samples.pod(app, namespace, labels={"app": app}))
    await enter(page, ui, f"search?namespace={namespace}")
    await expect(rows(page)).to_contain_text(["db", "web"])
    await expect(page.locator("th")).to_contain_text(["MEMBER", "NAME", "READY", "STATUS", "AGE"])

    labels = page.get_by_label("Labels", exact=True)
    await labels.fill("app in (web)")
    await page.keyboard.press("Enter")
    await expect(rows(page)).to_have_text([re.compile("web1/1Running")])
    await expect(labels).to_be_focused()
    assert page.url == link(ui, f"search?namespace={namespace}&labels=app+in+%28web%29")

    await page.reload()
    await expect(labels).to_have_value("app in (web)")
    await rows(page).get_by_role("link").focus()
    await samples.create(edge.client, samples.pod("web", namespace, state="CrashLoopBackOff"))
    await expect(rows(page)).to_have_text([re.compile("CrashLoopBackOff.*Unhealthy")])
    await expect(rows(page).get_by_role("link")).to_be_focused()

    other_tab = await page.context.new_page()
    await other_tab.goto(link(ui, f"search?namespace={namespace}&unhealthy=on"))
    await expect(rows(other_tab)).to_have_text([re.compile("web0/1")])
    await other_tab.close()

    await page.go_back()
    await expect(rows(page)).to_have_count(2)
    await expect(labels).to_have_value("")
    await edge.client.request("DELETE", f"/api/v1/namespaces/{namespace}/pods/db")
    await expect(rows(page)).to_have_count(1)

    await page.get_by_label("Kind").fill("secrets")
    await page.get_by_role("button", name="Search").click()
    await expect(page.get_by_role("alert")).to_contain_text("Secrets are never reported")


async def test_markup_from_a_cluster_stays_text(page, ui, edge):
    namespace, labels = await edge.namespace(), {"app": "odd"}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "app", "image": MARKUP}]},
    }
    deployment = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "odd", "namespace": namespace},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }
    await samples.create(edge.client, deployment)
    await enter(page, ui, f"search?kind=deploy&namespace={namespace}&wide=on")
    await expect(rows(page)).to_contain_text([MARKUP])
    assert await page.locator("main img").count() == 0
    await edge.client.request("DELETE", f"/apis/apps/v1/namespaces/{namespace}/deployments")

    await edge.configure(json.dumps({MARKUP: 1}))
    await page.goto(link(ui, f"member?name={edge.name}"))
    await expect(page.locator("li", has_text="ConfigApplied")).to_contain_text(MARKUP)
    assert await page.locator("main img").count() == 0
    with pytest.raises(Exception, match="TrustedHTML"):
        await page.evaluate("document.body.innerHTML = '<b>'")
    await edge.patch(configMapName=None)
    await edge.until("ConfigApplied")


async def test_a_bundle_is_followed_from_the_list_down_to_its_objects(page, ui, edge):
    def table(name):
        return rows(page.get_by_role("region", name=name))

    await enter(page, ui, "bundles")
    await expect(page.get_by_text("No bundle has a member yet")).to_be_visible()
    good = bundles.config_map("shown", "default", key="value")
    await bundles.put(edge.fleet, "site", good)
    await expect(page.get_by_role("img", name="1 member: 1 Ready")).to_be_visible()
    for key in ("/", "Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(table("Members")).to_have_text([re.compile(f"^{edge.name}.*1✓Ready$")])
    await expect(table("Objects")).to_have_count(0)

    bad = bundles.config_map("refused", "default", **{MARKUP: "is no key"})
    await bundles.put(edge.fleet, "site", good, bad)
    await expect(table("Members")).to_contain_text(["2✕Failed"])
    await expect(table("Objects")).to_contain_text([MARKUP, "ConfigMap default/shown"])
    assert await page.locator("main img").count() == 0

    await table("Members").get_by_role("link").press("Enter")
    await expect(page).to_have_url(link(ui, f"bundle?name=site&member={edge.name}"))
    await page.reload()
    await expect(table("Objects")).to_have_count(2)
    await bundles.put(edge.fleet, "site", good)
    await expect(table("Members")).to_contain_text(["3✓Ready"])
    await expect(table("Objects")).to_contain_text(["default/shown✓Ready"])

    await page.get_by_role("link", name="Bundles").click()
    await expect(rows(page)).to_contain_text(["site"])
    await edge.fleet.muster("bundle", "delete", "site", "--prune")
    await expect(rows(page)).to_have_count(0)


async def test_a_service_is_followed_from_the_list_to_its_own_page(page, ui, edge):
    namespace, app = await edge.namespace(), {"app": "web"}
    await enter(page, ui)
    await page.get_by_role("link", name="Services").click()
    await expect(page.get_by_text("No service is exported yet")).to_be_visible()
    export = samples.service_export("web", namespace)
    for manifest in (
        samples.node("serving"),
        samples.service("web", namespace),
        samples.pod("web-0", namespace, labels=app, node="serving"),
        export | {"spec": {"exportedAnnotations": {"note": MARKUP}}},
    ):
        await samples.create(edge.client, manifest)
    await expect(rows(page)).to_have_text(
        [f"{namespace}/web✓ServingClusterSetIP80/TCP✓{edge.name} 1/1✓1 Ready"]
    )
    for key in ("/", "Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page).to_have_url(link(ui, f"service?namespace={namespace}&name=web"))
    await expect(page.locator("dl")).to_contain_text(f"note={MARKUP}")
    assert await page.locator("main img").count() == 0

    await samples.create(edge.client, samples.pod("web-0", namespace, state="CrashLoopBackOff"))
    await expect(rows(page)).to_have_text([f"{edge.name}✕0/1", f"{edge.name}✓Ready"])
    await expect(page.get_by_text("No ready endpoints")).to_be_visible()
    await edge.client.delete(Resource.of(export), "web", namespace)
    await expect(page.get_by_text("No export of it is known")).to_be_visible()
    await expect(page.get_by_role("table")).to_have_count(0)
    await edge.client.request("DELETE", "/api/v1/nodes/serving")


async def test_without_the_right_to_read_bundles_the_rest_still_works(page, edge, tmp_path):
    viewer = await edge.fleet.client.request(
        "GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/muster-viewer"
    )
    rules = [
        rule | {"resources": others}
        for rule in json.loads(viewer)["rules"]
        if (others := [each for each in rule["resources"] if each != "bundles"])
    ]
    account = await create_account(edge.fleet.cluster, "no-bundles", tmp_path / "k", role=rules)
    process, url = await start_ui(edge.fleet, "--kubeconfig", account.kubeconfig)
    await enter(page, url, "bundles")
    await expect(page.get_by_role("alert")).to_contain_text("may not list bundles")
    await page.get_by_role("link", name="Fleet").click()
    await expect(rows(page)).to_contain_text([edge.name])
    await expect(page.get_by_role("alert")).to_be_empty()
    process.terminate()
    assert await process.wait() == 0


async def test_it_follows_light_and_dark(page, ui):
    await enter(page, ui)
    for scheme, paper, ink in (
        ("light", "backgroundColor", "color"),
        ("dark", "color", "backgroundColor"),
    ):
        await page.emulate_media(color_scheme=scheme)
        style = await page.evaluate("({...getComputedStyle(document.body)})")
        bright, dim = (list(map(int, re.findall(r"\d+", style[name]))) for name in (paper, ink))
        assert min(bright) > 200 and max(dim) < 60, scheme


async def test_only_its_own_page_with_the_token_is_answered(page, ui):
    address = urlsplit(ui)
    bearer = {"Authorization": f"Bearer {address.fragment.removeprefix('token=')}"}

    async def status(headers, path="/api/fleet", method="GET"):
        url = f"http://{address.netloc}{path}"
        async with aiohttp.request(method, url, headers=headers) as response:
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            return response.status

    assert await status(bearer) == 200
    assert await status(bearer, method="POST") == 405
    for view in VIEWS:
        assert await status({}, f"/api/{view}") == 401
    assert await status({"Authorization": "Bearer wröng"}) == 401
    for foreign in (
        {"Host": f"rebound.example:{address.port}"},
        {"Origin": "http://site.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"},
    ):
        assert [await status(bearer | foreign, path) for path in ("/", "/api/fleet")] == [403, 403]
    followed = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert [await status(bearer | followed, path) for path in ("/", "/api/fleet")] == [200, 403]

    await page.goto(link(ui, "fleet"))
    await expect(page.get_by_role("alert")).to_contain_text("no valid token")
    await enter(page, ui)
    assert "token" not in page.url
    assert await page.context.cookies() == []


async def test_open_keeps_the_token_off_command_lines_and_a_lost_ui_is_loud(page, edge, tmp_path):
    opener, opened = tmp_path / "browser", tmp_path / "opened"
    opener.write_text(f'#!/bin/sh\necho "$1" > "{opened}"\n')
    opener.chmod(0o700)
    process, url = await start_ui(edge.fleet, "--open", env={"BROWSER": str(opener)})
    argument = await eventually(lambda: opened.exists() and opened.read_text().strip())
    assert urlsplit(url).fragment not in argument
    assert Path(urlsplit(argument).path).parent.stat().st_mode & 0o077 == 0
    sockets = psutil.Process(process.pid).net_connections()
    listening = [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", urlsplit(url).port)]
    assert "another --port" in await edge.fleet.fails("ui", "--port", urlsplit(url).port)

    await page.goto(argument)
    await expect(rows(page)).to_contain_text([edge.name])
    process.terminate()
    await expect(page.get_by_role("alert")).to_contain_text("muster ui does not answer")
    await expect(page.locator("h1")).to_contain_text("unknown")
    assert await process.wait() == 0


async def test_a_dead_hub_does_not_look_healthy_and_stale_rows_are_marked(page, ui, edge):
    await enter(page, ui)
    search, late = await page.context.new_page(), await page.context.new_page()
    await search.goto(link(ui, "search?kind=ns&name=default"))
    await expect(rows(search)).to_have_text([re.compile(f"^{edge.name}default")])

    await edge.fleet.hub.process.kill()
    await edge.process.kill()
    await late.goto(link(ui, "fleet"))
    for each in (page, search, late):
        await expect(each.get_by_role("alert")).to_contain_text("The hub is out of reach")
    await expect(page.locator("h1")).to_contain_text("unknown")
    await expect(rows(page)).to_contain_text(["Was healthy"])
    await expect(rows(search)).to_contain_text(["stale"])

    await edge.fleet.hub.start()
    for each in (page, search, late):
        await expect(each.get_by_role("alert")).to_be_empty()
    await expect(search.locator(".notice")).to_contain_text(f"{edge.name} is out of contact")
    await expect(rows(search)).to_contain_text(["stale"])
    await expect(rows(page)).to_contain_text(["Out of contact NotConnected"])
    await expect(page.locator("h1")).to_contain_text("1 member needs attention")

    edge.spawn()
    await expect(rows(search)).to_have_text([re.compile(f"^{edge.name}default")])
    await expect(search.locator(".notice")).to_have_count(0)
    await expect(page.locator("h1")).to_contain_text("Every member is healthy")


@pytest.fixture
def thousand():
    return standin.StandIn(standin.member(f"edge-{number:04}") for number in range(1000))


async def test_a_thousand_members_show_trouble_first_and_keep_the_focus(page, thousand):
    def named(name):
        return page.get_by_role("link", name=name)

    async with serving(thousand, 0) as url:
        await enter(page, url)
        await expect(rows(page)).to_have_count(100)
        await expect(page.get_by_role("meter", name="gpu: 3000 of 4000")).to_be_visible()
        await expect(rows(page).first.get_by_role("meter", name="gpu: 3 of 4")).to_be_visible()
        await named("edge-0049").focus()
        await page.keyboard.press("ArrowDown")
        for name in ("edge-0050", "edge-0900"):
            thousand.put(standin.member(name, Healthy=SILENT))
        await expect(page.locator("h1")).to_contain_text("2 members need attention")
        first = await page.locator("tbody a").all_inner_texts()
        assert first[:3] == ["edge-0050", "edge-0900", "edge-0000"]
        await expect(named("edge-0050")).to_be_focused()

        thousand.remove("edge-0050")
        await expect(named("edge-0050")).to_have_count(0)
        await expect(page.locator("main :focus")).to_have_count(1)

        await page.get_by_role("button", name="Show more").press("Enter")
        await expect(rows(page)).to_have_count(200)
        await page.get_by_role("button", name="Out of contact").press("Space")
        await expect(rows(page)).to_contain_text(["Disconnected"])
        await expect(rows(page)).to_have_count(1)


async def test_a_bundle_on_a_thousand_members_shows_its_one_failure(page, thousand):
    for name in thousand.members:
        thousand.deliver(name, "Ready")
    async with serving(thousand, 0) as url:
        await enter(page, url, "bundle?name=base")
        await expect(rows(page)).to_have_count(100)
        await page.get_by_role("link", name="edge-0049").press("ArrowDown")
        thousand.deliver("edge-0900", "Failed")
        bar = page.get_by_role("img", name="1,000 members: 999 Ready, 1 Failed")
        await expect(bar).to_have_text("✓" * 20 + "✕")
        await expect(rows(page).first).to_contain_text("edge-0900")
        await expect(page.get_by_role("link", name="edge-0050")).to_be_focused()
        await page.get_by_label("Filter members").fill("ready edge-099")
        await expect(rows(page)).to_have_count(10)
    assert thousand.asked_for_objects == {"edge-0900"}


async def test_many_services_show_trouble_first_and_name_the_exporter_in_trouble(page, thousand):
    fine = [standin.service(f"a{n:03}", standin.exporter("edge-0000", 1, 1)) for n in range(200)]
    exporters = [standin.exporter(name, 2, 2) for name in thousand.members]
    exporters[900] |= {"withdrawn": True, "gap": "is out of contact"}
    troubled = standin.service("web", *exporters, conflict_reason="PortConflict", warning=MARKUP)
    thousand.export(*fine)
    async with serving(thousand, 0) as url:
        await enter(page, url, "services")
        await expect(rows(page)).to_have_count(100)
        await page.get_by_role("link", name="shop/a049").press("ArrowDown")
        thousand.export(*fine, troubled, unheard=["edge-0007"])
        for text in ("PortConflict", MARKUP, "edge-0900 2/2 withdrawn", "996 more"):
            await expect(rows(page).first).to_contain_text(text)
        await expect(page.locator(".notice li")).to_contain_text(["edge-0007", "edge-0900"])
        await expect(page.get_by_role("link", name="shop/a050")).to_be_focused()
        assert await page.locator("main img").count() == 0
        await page.get_by_label("Filter services").fill("conflict edge-0999")
        await expect(rows(page)).to_have_count(1)


@contextlib.asynccontextmanager
async def following(fleet, path):
    """Yields a function that reads the feed's next message."""
    async with serving(fleet, 0) as url, aiohttp.ClientSession(read_bufsize=2**22) as session:
        base, _, token = url.partition("#token=")
        feed = await session.get(f"{base}api/{path}", headers={"Authorization": f"Bearer {token}"})

        async def message():
            await feed.content.readuntil(b"event: message\ndata: ")
            return json.loads(await feed.content.readline())

        yield message


async def test_only_the_members_that_changed_are_sent(thousand):
    async with following(thousand, "fleet") as message:
        assert len((await message())["changed"]) == 1000
        thousand.put(standin.member("edge-0001"))
        thousand.put(standin.member("edge-0002", Healthy=SILENT))
        assert [each["name"] for each in (await message())["changed"]] == ["edge-0002"]


async def test_only_the_deliveries_that_changed_are_sent(thousand):
    for name in thousand.members:
        thousand.deliver(name, "Waiting")
    async with following(thousand, "bundle?name=base") as message:
        assert len((await message())["members"]["changed"]) == 1000
        thousand.deliver("edge-0002", "Ready")
        del thousand.delivered["edge-0003"]
        news = (await message())["members"]
        assert (list(news["changed"]), news["gone"]) == (["edge-0002"], ["edge-0003"])


async def test_a_large_answer_is_capped_and_says_so(page, thousand):
    thousand.pods_each = 2
    for number in range(980, 1000):
        thousand.put(standin.member(f"edge-{number:04}", gap="is out of contact"))
    async with serving(thousand, 0) as url:
        await enter(page, url, "search")
        await expect(page.locator("h2")).to_contain_text("the first 500 of 2,000 objects")
        await expect(page.locator(".notice li")).to_have_count(20)
        thousand.changes.put_nowait(standin.pods("edge-0000", ["web-0"], Change.DELETED))
        await expect(page.locator("h2")).to_contain_text("the first 500 of 1,999 objects")
        await expect(rows(page).last).to_contain_text("edge-0250")

        thousand.pods_each = 60
        await page.reload()
        await expect(page.locator("h2")).to_contain_text("too many to keep live")
        await expect(page.get_by_role("status")).to_contain_text("Not live")
        await expect(rows(page)).to_have_count(500)
