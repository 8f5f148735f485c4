"""Which server a node uses, when servers are slow."""

import asyncio
import ssl

import pytest

from kubette.client import failover
from kubette.client.https import Https


@pytest.mark.parametrize(
    ("delays", "chosen", "lost"),
    [
        ({"a": 0, "b": 0}, "a", False),
        ({"a": 60, "b": 0}, "b", False),
        ({"a": 0.2}, "a", False),
        ({"a": 0.2, "b": 60}, "a", False),
        ({"a": 60, "b": 60}, "a", True),
    ],
)
async def test_a_slow_server_is_left_for_a_better_one_but_not_for_none(monkeypatch, delays, chosen, lost):
    monkeypatch.setattr(failover, "_PATIENCE_SECONDS", 0.05)
    monkeypatch.setattr(Https, "page", lambda self, _: asyncio.sleep(delays[self._server]))
    link = failover.Failover(list(delays), ssl.create_default_context())
    try:
        await link.choose(patience=1)
        assert (link.current, link.lost.is_set()) == (chosen, lost)
    finally:
        await link.close()
