"""The pytest plugin. Every run of pytest imports it, so it imports nothing of kubette until it is turned on."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from kubette.testing.cluster import Cluster
    from kubette.testing.site import Site

_SITE: "pytest.StashKey[Site]" = pytest.StashKey()
_FIXTURES = ("kubette_cluster", "kubette_session_cluster")
_NOT_TURNED_ON = """\
kubette's fixtures need this line in the pytest configuration (pytest.ini, or pytest's table in pyproject.toml):

    kubette = true

It points Kubernetes clients at the test cluster before any of them is imported. \
Without it, the code under test could reach your real cluster."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("kubette", "point Kubernetes clients at kubette's test clusters, and at no other", type="bool")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _turn_on(early_config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "kubette(**options): options for this test's kubette_cluster, as Cluster takes")


def _turn_on(config: pytest.Config) -> None:
    if not config.getini("kubette"):
        return
    from kubette.testing.redirect import redirected
    from kubette.testing.site import Site

    stack = ExitStack()
    config.add_cleanup(stack.close)
    site = config.stash[_SITE] = Site()
    stack.callback(site.close)
    stack.enter_context(redirected(site.kubeconfig, site.directory / "no-service-account"))


@contextmanager
def _running(config: pytest.Config, options: dict[str, Any]) -> Iterator["Cluster"]:
    if _SITE not in config.stash:
        pytest.fail(_NOT_TURNED_ON, pytrace=False)
    from kubette.testing.cluster import Cluster

    cluster = Cluster(**options)
    cluster._shared_site = config.stash[_SITE]
    with cluster:
        yield cluster


@pytest.fixture(scope="session")
def kubette_options() -> dict[str, Any]:
    """The options that clusters start from. Override it in a conftest, for instance to give them a `base`."""
    return {}


@pytest.fixture
def kubette_cluster(request: pytest.FixtureRequest, kubette_options: dict[str, Any]) -> Iterator["Cluster"]:
    """A fresh cluster for this test. `@pytest.mark.kubette(...)` gives it options."""
    if "kubette_session_cluster" in request.fixturenames:
        pytest.fail("a test cannot have both of kubette's clusters, since they share one address", pytrace=False)
    options = dict(kubette_options)
    for marker in reversed(list(request.node.iter_markers("kubette"))):
        if marker.args:
            pytest.fail("the kubette marker takes its options by name, as in kubette(nodes=3)", pytrace=False)
        options |= marker.kwargs
    with _running(request.config, options) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def kubette_session_cluster(pytestconfig: pytest.Config, kubette_options: dict[str, Any]) -> Iterator["Cluster"]:
    """One cluster for all tests that ask for it."""
    with _running(pytestconfig, kubette_options) as cluster:
        yield cluster


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and report.when != "teardown":
        for name in _FIXTURES:
            if (cluster := getattr(item, "funcargs", {}).get(name)) and getattr(cluster, "_live", None):
                report.sections.append(("kubette", cluster.explain()))
