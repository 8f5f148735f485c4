import os
import subprocess
import sys

from tests.support.programs import require, unavailable

FULL_WITH_LIVE_MOUNTS = """
mount -t tmpfs -o size=1m tmpfs data
echo 1 > data/format && touch data/lock data/pid.lock
for place in volumes/node-0/pods/a/volume cri/pods/a.0/mounts/b claims/pvc-1/inner; do
    mkdir -p data/$place && mount --bind precious data/$place
done
cat /dev/zero > data/filler || true
"$0" -m kubette reset --delete-data --data-dir data
ls -A data
"""


def test_reset_works_on_a_full_disk_and_never_deletes_through_a_mount(tmp_path):
    if os.geteuid() != 0:
        unavailable("only root can mount")
    for name in ("data", "precious"):
        (tmp_path / name).mkdir()
    (tmp_path / "precious/file").write_text("kept")
    command = [require("unshare"), "--mount", "sh", "-ec", FULL_WITH_LIVE_MOUNTS, sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(": filler\nfiller\n")
    assert (tmp_path / "precious/file").read_text() == "kept"
