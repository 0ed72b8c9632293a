"""Other ways to read every pod, each as its users would write it.

    python -m tests.bench.peers {informer|kopf|download} KUBECONFIG COUNT

A peer uses the kubeconfig's current context, prints `synced` once it has COUNT pods, and runs
until SIGTERM. On SIGUSR1 it prints `events N`, the number of updates that it has seen. The whole
process is measured from outside, so each peer imports only what it needs.
"""

import os
import signal
import sys
import threading

_PAGE = 500


class Progress:
    def __init__(self, count):
        self.updates = 0
        self.synced = False
        self._count = count

    def holding(self, pods):
        if not self.synced and pods >= self._count:
            self.synced = True
            print("synced", flush=True)

    def report_when_asked(self):
        while signal.sigwait({signal.SIGUSR1}):
            print(f"events {self.updates}", flush=True)


def informer(kubeconfig, progress):
    from kubernetes import client, config
    from kubernetes.informer import ADDED, MODIFIED, SharedInformer

    pods = 0

    def added(_):
        nonlocal pods
        pods += 1
        progress.holding(pods)

    def modified(_):
        progress.updates += 1

    config.load_kube_config(kubeconfig)
    shared = SharedInformer(client.CoreV1Api().list_pod_for_all_namespaces)
    shared.add_event_handler(ADDED, added)
    shared.add_event_handler(MODIFIED, modified)
    shared.start()
    threading.Event().wait()


def kopf(kubeconfig, progress):
    """An event handler keeps no state on the objects, so kopf writes nothing.

    kopf's own index is not used: its start is quadratic, and takes many minutes for 20,000 pods.
    """
    import logging

    import kopf

    logging.basicConfig(level=logging.WARNING)  # Else kopf fails in silence.
    os.environ["KUBECONFIG"] = kubeconfig

    @kopf.on.login()
    async def login(**kwargs):
        return kopf.login_with_kubeconfig(**kwargs)

    @kopf.on.startup()
    async def configure(settings, **_):
        settings.posting.enabled = False

    pods = {}

    @kopf.on.event("", "v1", "pods")
    async def seen(type, namespace, name, spec, status, **_):
        pods[namespace, name] = spec.get("nodeName"), status.get("phase")
        progress.updates += type == "MODIFIED"
        progress.holding(len(pods))

    kopf.run(standalone=True, clusterwide=True)


def download(kubeconfig, progress):
    """The floor: it fetches each page, finds the next one's token, and keeps nothing."""
    from urllib.parse import urlencode

    connection, headers = _connect(kubeconfig)
    pods, token = 0, ""
    while True:
        query = urlencode({"limit": _PAGE, "continue": token})
        connection.request("GET", f"/api/v1/pods?{query}", headers=headers)
        response = connection.getresponse()
        if response.status != 200:
            sys.exit(f"the API server answered {response.status} {response.reason}")
        envelope = dict(_fields(memoryview(response.read())[4:]))
        (_, list_meta), *items = _fields(envelope[2])
        pods += len(items)
        if not (token := bytes(dict(_fields(list_meta)).get(3, b""))):
            break
    progress.holding(pods)
    if not progress.synced:
        sys.exit(f"the cluster has only {pods} pods")
    threading.Event().wait()


def _connect(kubeconfig):
    import base64
    import http.client
    import ssl
    import tempfile
    from pathlib import Path

    from muster_kube.kubeconfig import Target

    context = Target(Path(kubeconfig)).resolve()
    authority = base64.b64decode(context.cluster["certificate-authority-data"])
    tls = ssl.create_default_context(cadata=authority.decode())
    headers = {"Accept": "application/vnd.kubernetes.protobuf"}
    if "token" in context.user:
        headers["Authorization"] = f"Bearer {context.user['token']}"
    else:
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            for key in ("client-certificate-data", "client-key-data"):
                pair.write(base64.b64decode(context.user[key]))
            tls.load_cert_chain(pair.name)
    address = context.cluster["server"].removeprefix("https://")
    return http.client.HTTPSConnection(address, context=tls, timeout=120), headers


def _fields(message):
    """The number and content of each length-delimited field of a protobuf message."""
    at = 0
    while at < len(message):
        tag, at = _varint(message, at)
        value, at = _varint(message, at)
        if tag & 7 == 2:
            yield tag >> 3, message[at : at + value]
            at += value


def _varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def main():
    peers = {peer.__name__: peer for peer in (informer, kopf, download)}
    match sys.argv[1:]:
        case [name, kubeconfig, count] if name in peers and count.isdecimal():
            progress = Progress(int(count))
        case _:
            sys.exit(__doc__)
    # Blocked before any thread starts, so that only the one that waits for it receives it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    threading.Thread(target=progress.report_when_asked, daemon=True).start()
    peers[name](kubeconfig, progress)


if __name__ == "__main__":
    main()
