"""Whether a cluster rests when idle, and levels off under churn: `python -m benchmarks.steady`, as root.

It fails if either does not hold. Events live for an hour, so in a shorter run they could only pile up. Unless the run
takes two hours or more, it therefore deletes them itself every five minutes.
"""

import argparse
import contextlib
import math
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.load import deployment, fetch, pod_spec
from benchmarks.processes import adopt_orphans, cpu_seconds, descendants, memory_of
from tests.support.clusters import kubette_up
from tests.support.isolation import private_network
from tests.support.rest import Rest

MOST_IDLE_SHARE = 0.01
# The rate is fixed, since history and Events take room in proportion to it.
ROUNDS_A_MINUTE = 30
MOST_GROWTH, NOISE_MEGABYTES = 0.02, 1
MINUTES_FOR_EXPIRY, MINUTES_OF_EVENTS = 120, 5
GROUPS = {"deployments": "/apis/apps/v1", "jobs": "/apis/batch/v1", "services": "/api/v1", "configmaps": "/api/v1"}


def is_quiet(directory, runtime, seconds):
    with kubette_up(directory, f"--runtime={runtime}"):
        time.sleep(5)
        before = cpu_seconds(processes := descendants())
        time.sleep(seconds)
        share = (cpu_seconds(processes) - before) / seconds
    print(f"idle with one {runtime} node: {share:.2%} of a core (at most {MOST_IDLE_SHARE:.0%})", flush=True)
    return share < MOST_IDLE_SHARE


def application(name):
    """By resource. Names are never used again, so that whatever is kept by name shows."""
    named, once = {"metadata": {"name": name}}, {"template": {"spec": pod_spec(restartPolicy="Never")}}
    return {
        "configmaps": named | {"data": {"name": name}},
        "deployments": deployment(name, 2, terminationGracePeriodSeconds=1),
        "services": named | {"spec": {"selector": {"app": name}, "ports": [{"port": 8080}]}},
        "jobs": named | {"spec": once},
    }


def requests_of_round(number):
    """An application comes, an earlier one is rolled out anew, and a still earlier one goes.

    Every fourth has a namespace of its own, and goes with it.
    """

    def path(each, resource):
        return f"{GROUPS[resource]}/namespaces/{'default' if each % 4 else f'app-{each}'}/{resource}"

    if number % 4 == 0:
        yield "POST", "/api/v1/namespaces", {"metadata": {"name": f"app-{number}"}}
    for resource, obj in application(f"app-{number}").items():
        yield "POST", path(number, resource), obj
    if (changed := number - 3) >= 0:
        template = {"metadata": {"annotations": {"round": str(number)}}}
        yield "PATCH", f"{path(changed, 'deployments')}/app-{changed}", {"spec": {"template": template}}
    if (gone := number - 8) >= 0 and gone % 4 == 0:
        yield "DELETE", f"/api/v1/namespaces/app-{gone}", None
    elif gone >= 0:
        for resource in GROUPS:
            yield "DELETE", f"{path(gone, resource)}/app-{gone}", {"propagationPolicy": "Background"}


def churn(directory, minutes):
    """Yields the megabytes of memory and of the database after each minute."""
    with kubette_up(directory, "--runtime=simulated", "--nodes=3") as server:
        api, began = Rest(server.kubeconfig), time.monotonic()
        with contextlib.closing(api.connect()) as connection:
            for minute in range(1, minutes + 1):
                cpu_at_minute = cpu_seconds([server.pid])
                for number in range((minute - 1) * ROUNDS_A_MINUTE, minute * ROUNDS_A_MINUTE):
                    for request in requests_of_round(number):
                        fetch(connection, api, *request)
                    time.sleep(max(0, began + (number + 1) * 60 / ROUNDS_A_MINUTE - time.monotonic()))
                memory, share = memory_of(server.pid), (cpu_seconds([server.pid]) - cpu_at_minute) / 60
                database = sum(file.stat().st_size for file in directory.glob("data/*.db*")) / 2**20
                sizes = f"memory {memory:6.1f} MiB, database {database:5.1f} MiB"
                print(f"minute {minute:3}: {number + 1:5} applications, {share:3.0%} of a core, {sizes}", flush=True)
                yield memory, database
                if minutes < MINUTES_FOR_EXPIRY and minute % MINUTES_OF_EVENTS == 0:
                    fetch(connection, api, "DELETE", "/api/v1/namespaces/default/events")


def levels_off(what, series):
    """History is dropped every five minutes, so it is the peaks that count: the last third's against those before."""
    third = math.ceil(len(series) / 3)
    earlier, last = max(series[:-third], default=0), max(series[-third:])
    holds = last <= earlier * (1 + MOST_GROWTH) + NOISE_MEGABYTES
    print(f"{what} {'levels off' if holds else 'STILL GROWS'}: {earlier:.1f} MiB, then {last:.1f} in the last third")
    return holds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=30, help="of churn. History alone grows for the first ten")
    parser.add_argument("--idle", type=float, default=30, metavar="SECONDS", help="0 skips it, and needs no root")
    options, verdicts = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as directory:
        if options.idle:
            adopt_orphans()
            verdicts.append(is_quiet(Path(directory, "simulated"), "simulated", options.idle))
            with private_network():
                verdicts.append(is_quiet(Path(directory, "oci"), "oci", options.idle))
        sizes = zip(*churn(Path(directory, "churn"), options.minutes), strict=True)
        verdicts += map(levels_off, ("memory", "the database"), sizes)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
