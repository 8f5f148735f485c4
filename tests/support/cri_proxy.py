"""Stands between a node and its container runtime, and makes chosen calls of chosen pods go wrong."""

import asyncio
import contextlib
import threading
from functools import partial

from kubette.rpc.channel import Channel, unix
from kubette.rpc.errors import RpcError
from kubette.rpc.messages import api
from tests.support.rpc import serving_unix


async def _until(event):
    while not event.is_set():
        await asyncio.sleep(0.05)


class Fault:
    """`kind` is one of: error, for as long as it lasts; slow reply; slow request. Those two hit only the first call."""

    def __init__(self, kind):
        self.kind, self.hits = kind, 0
        self.over, self.delivered = threading.Event(), threading.Event()
        self.end = self.over.set

    async def apply(self, forward):
        self.hits += 1
        if self.over.is_set() or (self.kind != "error" and self.hits > 1):
            return await forward()
        if self.kind == "error":
            raise RpcError("UNKNOWN", "injected by the test")
        try:
            reply = await forward() if self.kind == "slow reply" else None
            await _until(self.over)
            return await forward() if reply is None else reply
        finally:
            self.delivered.set()


class Proxy:
    def __init__(self, socket, runtime):
        self.socket, self._runtime = socket, runtime
        self._faults, self._pods, self._calls = {}, {}, set()

    def inject(self, call, subject, kind="error"):
        """`subject` is a pod's name, or for a pull the image's."""
        self._faults[call, subject] = fault = Fault(kind)
        return fault

    def _subject(self, call, request):
        if call == "RunPodSandbox":
            return request["config"]["metadata"]["name"]
        if call == "PullImage":
            return request["image"]["image"]
        return self._pods.get(request.get("pod_sandbox_id") or request.get("container_id"))

    async def _handle(self, channel, call, request):
        async def forward():
            reply = await channel.call(call, request)
            if made := reply.get("pod_sandbox_id") or reply.get("container_id"):
                self._pods[made] = subject
            return reply

        subject = self._subject(call, request)
        fault = self._faults.get((call, subject))
        # The runtime goes on with a call that the node has given up on.
        self._calls.add(task := asyncio.create_task(fault.apply(forward) if fault else forward()))
        task.add_done_callback(lambda _: (self._calls.discard(task), task.cancelled() or task.exception()))
        return await asyncio.shield(task)

    async def _serve(self, listening, done):
        with Channel(api("cri"), unix(self._runtime)) as channel:
            handlers = {call: partial(self._handle, channel, call) for call in api("cri").methods}
            async with serving_unix(api("cri"), handlers, self.socket):
                listening.set()
                await _until(done)

    @contextlib.contextmanager
    def running(self):
        listening, done = threading.Event(), threading.Event()
        thread = threading.Thread(target=asyncio.run, args=[self._serve(listening, done)])
        thread.start()
        try:
            assert listening.wait(60)
            yield self
        finally:
            for event in (done, *(fault.over for fault in self._faults.values())):
                event.set()
            thread.join()
