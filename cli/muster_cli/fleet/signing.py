"""Gets a certificate from the hub through the CertificateSigningRequest API."""

import asyncio

from muster_cli.deadlines import deadline
from muster_cli.errors import Failure
from muster_hub.info import Info
from muster_kube.auth.signing_requests import RequestSpec, SigningRequest
from muster_kube.client import Client
from muster_kube.resource import Metadata
from muster_proto.certificates import new_key, signing_request
from muster_proto.channel import Pass

_SIGNING_SECONDS = 20


async def obtain(
    client: Client, info: Info, *, signer: str, name: str, seconds: int, replace: bool = False
) -> Pass:
    """The key is made here and never leaves this process."""
    key = new_key()
    spec = RequestSpec(
        request=signing_request(key, name, replace=replace),
        signer_name=signer,
        usages=("digital signature", "client auth"),
        expiration_seconds=seconds,
    )
    sent = await client.create(
        SigningRequest(metadata=Metadata(generate_name="muster-"), spec=spec)
    )
    pause = 0.01
    async with deadline(_SIGNING_SECONDS, "the hub does not answer. See: muster check"):
        # Polled, because watching would need the right to read everybody's requests.
        while True:
            await asyncio.sleep(pause := min(pause * 1.3, 0.5))
            request = await client.get(SigningRequest, sent.metadata.name)
            if request is None:
                raise Failure("the request for a certificate was deleted. Try again")
            if refusal := request.status.refusal:
                raise Failure(refusal.message or "the request for a certificate was denied")
            if certificate := request.status.certificate:
                return Pass(
                    addresses=info.addresses,
                    authorities=info.authorities,
                    certificate=certificate,
                    key=key,
                )
