import pytest

from tests.support.soak import FAULTS, soak


@pytest.mark.postgresql_only
def test_nothing_is_lost_while_workers_and_services_fail(database, provider):
    happened = soak(provider, turns=40, talkers=4, seconds_between_faults=3)
    assert set(FAULTS) <= happened.keys()
    assert happened["done"] > 20
    assert happened["notes"] > 0
