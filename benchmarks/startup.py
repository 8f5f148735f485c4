"""Times launch to a usable cluster, kubette beside the reference cluster: `make startup`.

Usable means that a client with the new kubeconfig sees the default service account, which a controller makes and
every pod needs. Each run starts on an empty data directory, and all take turns.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.programs import TOOLS
from tests.support.rest import Rest

KUBETTE = [sys.executable, "-m", "kubette", "up", "--port=0"]
COMMANDS = {
    "reference cluster, no node": [sys.executable, TOOLS / "reference-cluster"],
    "kubette, no node": [*KUBETTE, "--nodes=0"],
    "kubette, 1 simulated node": [*KUBETTE, "--runtime=simulated"],
    "kubette, 1 real node": [*KUBETTE, "--runtime=oci"],
}


def seconds_until_usable(command):
    with tempfile.TemporaryDirectory() as directory:
        kubeconfig, started = Path(directory, "kubeconfig"), time.perf_counter()
        flags = [f"--data-dir={directory}/data", f"--kubeconfig={kubeconfig}"]
        with subprocess.Popen([*command, *flags], stdout=subprocess.DEVNULL) as process:
            try:
                while not kubeconfig.exists():
                    assert process.poll() is None, f"{command} failed"
                    time.sleep(0.002)
                client = Rest(kubeconfig)
                while client.send("GET", "/api/v1/namespaces/default/serviceaccounts/default").code != 200:
                    time.sleep(0.02)
                return time.perf_counter() - started
            finally:
                process.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=11)
    runs = [
        {name: seconds_until_usable(each) for name, each in COMMANDS.items()} for _ in range(parser.parse_args().runs)
    ]
    reference = statistics.median(run[next(iter(COMMANDS))] for run in runs)
    for name in COMMANDS:
        times = [run[name] for run in runs]
        median = statistics.median(times)
        print(f"{name:28} median {median:.2f} s ({min(times):.2f} to {max(times):.2f}), {reference / median:.1f}x")


if __name__ == "__main__":
    main()
