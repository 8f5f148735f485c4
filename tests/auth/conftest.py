import asyncio
import contextlib

import pytest

from tests.support.callers import Caller


@pytest.fixture
def call():
    """One HTTPS request to a cluster on the test's loop."""

    async def send(cluster, *request, **credentials):
        with contextlib.closing(Caller(cluster.kubeconfig, **credentials)) as caller:
            return await asyncio.to_thread(caller, *request)

    return send


@pytest.fixture
def whoami(call):
    """The user that credentials stand for, or None if they are refused."""

    async def ask(cluster, headers=(), **credentials):
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        code, body = await call(cluster, "POST", path, {}, headers, **credentials)
        assert code in (201, 401), body
        return body["status"]["userInfo"] if code == 201 else None

    return ask
