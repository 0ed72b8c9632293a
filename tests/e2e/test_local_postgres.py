"""The PostgreSQL that other tests rely on."""

import pytest


async def test_each_database_is_new_and_asks_for_the_password(postgres):
    first, second = await postgres.database(), await postgres.database()
    await postgres.sql("CREATE TABLE kept (n int)", first)

    assert await postgres.sql("SELECT to_regclass('kept')", second) == ""
    with pytest.raises(AssertionError, match="password authentication failed"):
        await postgres.sql("SELECT 1", first.replace(postgres.password, "wrong"))


async def test_data_outlives_a_stop_and_a_kill_but_not_a_wipe(own_postgres):
    url = await own_postgres.database()
    await own_postgres.sql("CREATE TABLE kept AS SELECT 7", url)

    for end in (own_postgres.stop, own_postgres.kill):
        await end()
        with pytest.raises(AssertionError, match="refused"):
            await own_postgres.sql("SELECT 1", url)
        await own_postgres.start()
        assert await own_postgres.sql("TABLE kept", url) == "7"

    await own_postgres.wipe()
    assert await own_postgres.sql("SELECT to_regclass('kept')", url) == ""
