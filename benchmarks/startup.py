"""Times launch to a usable cluster, kubette beside the reference cluster: `make startup`.

Usable means that a client with the new kubeconfig sees the default service account, which a controller makes and
every pod needs. Each run starts on an empty data directory, and all take turns.
"""

import argparse
import statistics

from benchmarks.compare.sides import running

CLUSTERS = {
    "reference cluster, no node": ("upstream",),
    "kubette, no node": ("kubette",),
    "kubette, 1 simulated node": ("kubette", "--nodes=1", "--runtime=simulated"),
    "kubette, 1 real node": ("kubette", "--nodes=1", "--runtime=oci"),
}


def seconds_until_usable(side, *flags):
    with running(side, flags=flags) as cluster:
        return cluster.usable_after


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    count = parser.parse_args().runs
    runs = [{name: seconds_until_usable(*each) for name, each in CLUSTERS.items()} for _ in range(count)]
    reference = statistics.median(run[next(iter(CLUSTERS))] for run in runs)
    for name in CLUSTERS:
        times = [run[name] for run in runs]
        median = statistics.median(times)
        print(f"{name:28} median {median:.2f} s ({min(times):.2f} to {max(times):.2f}), {reference / median:.1f}x")


if __name__ == "__main__":
    main()
