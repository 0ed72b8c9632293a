"""Which database URLs the hub takes. No connection is made."""

import pytest

from muster_hub.inventory.errors import InventoryError
from muster_hub.inventory.stores.postgres import Postgres


@pytest.mark.parametrize(
    "password",
    ["hunter%zz", "x@hunter", "hunter/x", "12/hunter", "hunter/x?sslmode=x", "x?y@hunter"],
)
def test_a_password_that_would_pass_for_an_address_is_refused_and_not_shown(password):
    with pytest.raises(InventoryError, match="Percent-encode") as refusal:
        Postgres(f"postgresql://muster:{password}@127.0.0.1/muster")
    assert "hunter" not in str(refusal.value)


@pytest.mark.parametrize(
    "rest",
    [
        "muster%40server:a%40b%2Fc@127.0.0.1:5432/muster?sslmode=require",
        "muster:x@127.0.0.1:5432,[::1]:5433/muster?target_session_attrs=read-write",
        "127.0.0.1/muster?user=muster@server",
    ],
)
def test_encoded_passwords_several_hosts_and_parameters_are_taken(rest):
    Postgres(f"postgresql://{rest}").close()
