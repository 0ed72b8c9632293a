"""What kubectl accepts of a cluster that was made years ago."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from muster_cli.local.processes import free_port
from muster_kube.client import Client
from muster_kube.kubeconfig import Target
from muster_proto.certificates import load_key, new_key


async def test_a_cluster_whose_ca_has_no_key_identifiers_is_trusted(tmp_path, monkeypatch):
    key, now = new_key(), datetime.now(UTC)

    def certificate(subject, extension):
        built = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=old"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=load_key(key).public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(hours=1),
        ).add_extension(extension, critical=False)
        return built.sign(load_key(key), hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    ca, serving, port = tmp_path / "ca", tmp_path / "serving", free_port()
    ca.write_bytes(certificate("old", x509.BasicConstraints(ca=True, path_length=None)))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    serving.write_bytes(key + certificate("server", names))
    (kubeconfig := tmp_path / "kubeconfig").write_text(
        "contexts: [{name: old, context: {cluster: old}}]\n"
        f"clusters: [{{name: old, cluster: {{server: 'https://127.0.0.1:{port}', "
        "certificate-authority: ca}}]"
    )
    lenient = ssl.create_default_context

    def strict(**options):
        """The default from Python 3.13 on."""
        context = lenient(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    async def version(_):
        return web.json_response({"gitVersion": "v1.16.0"})

    monkeypatch.setattr(ssl, "create_default_context", strict)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(serving)
    await (runner := web.ServerRunner(web.Server(version))).setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
        with pytest.raises(ssl.SSLCertVerificationError, match="Key Identifier"):
            await asyncio.open_connection("127.0.0.1", port, ssl=strict(cafile=ca))
        async with Client(Target(kubeconfig, "old")) as client:
            assert await client.version() == "v1.16.0"
    finally:
        await runner.cleanup()
