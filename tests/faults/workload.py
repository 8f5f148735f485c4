"""Writers and watchers that contend for a few ConfigMaps over HTTPS, and record what they see."""

import contextlib
import http.client
import itertools
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from tests.faults.history import DONE, REFUSED, UNKNOWN, Read, Version, Watch, Write, anomalies
from tests.support.clusters import wait_until
from tests.support.rest import MERGE

NO_CONNECTION, NO_ANSWER = -1, 0
_FOLDER = "/api/v1/namespaces/default/configmaps"
_ALL = f"{_FOLDER}?labelSelector=contended"
_KEYS = ("a", "b", "c", "d")
_BROKEN = (OSError, http.client.HTTPException)
# A hasty client hangs up on its writes. A patient one outlasts the server's wait for etcd, and hears its verdict.
_PATIENCE_SECONDS = (1.5, 30, 30)
_THINKING_SECONDS, _RECONNECT_SECONDS = 0.02, 0.1


class Call(NamedTuple):
    server: int
    method: str
    code: int
    body: dict
    start: float
    end: float

    @property
    def outcome(self):
        """Any other error is a promise that nothing was written."""
        return DONE if self.code in (200, 201) else UNKNOWN if self.code in (NO_ANSWER, 504) else REFUSED

    @property
    def failed(self):
        return self.code in (NO_CONNECTION, NO_ANSWER) or self.code >= 500


def _revision(obj):
    return int(obj["metadata"]["resourceVersion"])


def _version(obj, deleted=False):
    return Version(_revision(obj), obj["metadata"]["name"], None if deleted else obj["data"]["token"])


class _Client:
    """Never sends a request twice."""

    def __init__(self, workload, server, seconds):
        self._workload, self._server = workload, server
        self._link = workload.servers[server].connect()
        self._link.timeout = seconds
        self.close = self._link.close

    def _call(self, method, path, body=None):
        start, code, answer = time.monotonic(), NO_CONNECTION, {}
        try:
            if not self._link.sock:
                self._link.connect()
            code, headers = NO_ANSWER, {"Content-Type": MERGE if method == "PATCH" else "application/json"}
            self._link.request(method, path, body and json.dumps(body), headers)
            with self._link.getresponse() as reply:
                answer, code = json.loads(reply.read()), reply.status
        except _BROKEN:
            self._link.close()
        call = Call(self._server, method, code, answer, start, time.monotonic())
        self._workload.calls.append(call._replace(body={}))
        if call.failed:
            time.sleep(_RECONNECT_SECONDS)
        return call

    def read(self, key=None):
        """None if it failed."""
        call = self._call("GET", f"{_FOLDER}/{key}" if key else _ALL)
        if call.code not in (200, 404):
            return None
        found = () if call.code == 404 else [call.body] if key else call.body["items"]
        read = Read(key, tuple(map(_version, found)), 0 if key else _revision(call.body), call.start, call.end)
        self._workload.reads.append(read)
        return read

    def write(self, key, token, expected):
        meta = {"name": key, "labels": {"contended": ""}} | ({"resourceVersion": str(expected)} if expected else {})
        obj, path = {"metadata": meta, "data": {"token": token}}, f"{_FOLDER}/{key}"
        if not token:
            call = self._call("DELETE", path, {"preconditions": {"resourceVersion": str(expected)}})
        elif expected == 0:
            call = self._call("POST", _FOLDER, obj)
        else:
            call = self._call("PUT" if expected else "PATCH", path, obj)
        revision = _revision(call.body) if token and call.outcome == DONE else 0
        self._workload.writes.append(Write(key, token, expected, call.outcome, revision, call.start, call.end))


class Workload:
    """Runs for the length of a `with` block, at whose end the servers must be well. `servers` are `Rest` clients."""

    def __init__(self, servers, seed):
        self.servers, self._seed = servers, seed
        self.calls, self.writes, self.reads, self.watches, self.resumptions = [], [], [], [], []
        self._stop_writing, self._abandoned, self._last = threading.Event(), threading.Event(), None

    def __enter__(self):
        self._threads, numbers = ThreadPoolExecutor(32), range(len(self.servers))
        writers = enumerate(itertools.product(numbers, _PATIENCE_SECONDS))
        self._writers = [self._threads.submit(self._write, name, *how) for name, how in writers]
        # One watcher stays with each server, and one moves on whenever its stream ends.
        routes = [*([each] for each in numbers), numbers]
        self._watchers = [self._threads.submit(self._watch, itertools.cycle(route)) for route in routes]
        return self

    def __exit__(self, error, *_):
        self._stop_writing.set()
        with self._threads, contextlib.ExitStack() as clean_up:
            clean_up.callback(self._abandoned.set)
            if not error:
                for writer in self._writers:
                    writer.result()
                for server in range(len(self.servers)):
                    client = clean_up.enter_context(contextlib.closing(_Client(self, server, 30)))
                    last = wait_until(client.read, "the last list")
                self._last = last.revision
                for watcher in self._watchers:
                    watcher.result(60)

    def _write(self, name, server, seconds):
        dice = random.Random(f"{self._seed}/{name}")
        with contextlib.closing(_Client(self, server, seconds)) as client:
            for number in itertools.count():
                if self._stop_writing.wait(dice.uniform(0, 2 * _THINKING_SECONDS)):
                    return
                key, token, roll = dice.choice(_KEYS), f"{name}.{number}", dice.random()
                if roll < 0.2:
                    client.write(key, token, None)
                elif read := client.read(dice.choice([key, key, None])):
                    held = next((each.revision for each in read.found if each.key == key), 0)
                    client.write(key, None if held and roll > 0.9 else token, held)

    def _watch(self, route):
        watch = None
        while not self._abandoned.is_set():
            server = next(route)
            if watch is None:
                with contextlib.closing(_Client(self, server, 5)) as client:
                    if not (listed := client.read()):
                        continue
                watch = Watch(listed.revision, [], listed.revision)
            watch, expired = self._stream(server, watch)
            if expired or (self._last and watch.reached >= self._last):
                self.watches.append(watch)
                if not expired:
                    return
                watch = None

    def _stream(self, server, watch):
        """Returns the watch as it is afterwards, and whether the server said that it cannot go on."""
        path = f"{_ALL}&watch=1&allowWatchBookmarks=1&timeoutSeconds=3&resourceVersion={watch.reached}"
        with contextlib.closing(link := self.servers[server].connect()), contextlib.suppress(*_BROKEN):
            link.timeout = 5
            link.request("GET", path)
            with link.getresponse() as reply:
                if reply.status == 200:
                    self.resumptions.append(server)
                while reply.status == 200 and (line := reply.readline()).endswith(b"\n"):
                    kind, obj = (event := json.loads(line))["type"], event["object"]
                    if kind == "ERROR":
                        assert obj["code"] == 410, obj
                        return watch, True
                    if kind != "BOOKMARK":
                        watch.events.append(_version(obj, kind == "DELETED"))
                    watch = watch._replace(reached=_revision(obj))
        time.sleep(_RECONNECT_SECONDS)
        return watch, False

    def since(self, moment, server):
        """The calls to a server that have ended since."""
        recent = itertools.takewhile(lambda call: call.end > moment - 1, reversed(self.calls))
        return [call for call in recent if call.server == server and call.end > moment]

    def wait_for_writes(self, servers, count=10):
        """Until each of them has acknowledged that many new ones."""
        begun = time.monotonic()

        def written(server):
            calls = self.since(begun, server)
            return sum(call.method != "GET" and call.outcome == DONE and call.start > begun for call in calls)

        wait_until(lambda: all(written(server) >= count for server in servers), f"writes on the servers {servers}")

    def anomalies(self):
        return anomalies(self.writes, self.reads, self.watches)

    def figures(self):
        seen = {event.token for watch in self.watches for event in watch.events}
        return {
            **Counter(f"writes {write.outcome}" for write in self.writes),
            "unknown but applied": sum(w.outcome == UNKNOWN and w.token in seen for w in self.writes if w.token),
            "reads": len(self.reads),
            "events": sum(len(watch.events) for watch in self.watches),
            "streams": len(self.resumptions),
            "watches expired": len(self.watches) - len(self._watchers),
            "answers": dict(sorted(Counter(call.code for call in self.calls).items())),
        }
