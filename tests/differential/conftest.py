import pytest

from tests.support.clusters import kubette_up, reference_cluster


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Upstream and kubette, each with the API alone and on empty data."""
    with (
        reference_cluster(tmp_path_factory.mktemp("reference"), "--api-only") as reference,
        kubette_up(tmp_path_factory.mktemp("kubette"), "--api-only") as kubette,
    ):
        yield reference, kubette
