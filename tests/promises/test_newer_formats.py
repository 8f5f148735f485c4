"""What a later release stored is refused, with its name and the remedy, and stays as it is byte for byte."""

import asyncio
import base64
import contextlib
import json
import shutil
import sqlite3

import pytest

from kubette.base import formats
from kubette.base.clock import RealClock
from kubette.base.errors import UserError
from kubette.cli import main
from kubette.testing import Snapshot
from tests.support.clusters import local_cluster

CHECKPOINTS = ("cpu_manager", "memory_manager", "device_manager", "dra_manager", "csi")
PARTS = {
    "images/catalog.json": formats.IMAGE_STORE,
    "oci/*/sandboxes/*/record.json": formats.RECORD,
    "oci/*/containers/*/record.json": formats.RECORD,
    "cri/pods/*/record.json": formats.RECORD,
    "cri/runtime.json": formats.CRI_RUNTIME,
    "node.json": formats.IDENTITY,
    **{f"volumes/*/{name}_state": formats.CHECKPOINT for name in CHECKPOINTS},
}


def contents(directory):
    # SQLite's index of its log holds no data, and every reader writes to it.
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*") if path.name != "state.db-shm"}


def from_later(content, known):
    """Of its fields, only those that say what it is can be relied on."""
    old = json.loads(content)
    if "version" in old:
        return json.dumps({"version": known + 1} | ({"format": old["format"]} if "format" in old else {}))
    return json.dumps({"format": known + 1})


@pytest.fixture
def data(sample):
    """A data directory that has every part."""
    for name in ("real", "cri", "joined"):
        shutil.copytree(sample / name, sample / "plain", dirs_exist_ok=True)
    # Were a refusal to fail, nothing would be asked of a runtime that is not the test's.
    runtime = sample / "plain/cri/runtime.json"
    runtime.write_text(json.dumps(json.loads(runtime.read_bytes()) | {"endpoint": f"unix://{sample}/absent"}))
    return sample / "plain"


@pytest.fixture
def assert_refused(isolated, data, capsys):
    def check(*words):
        """By a start, and by the commands that stop, remove or replace things."""

        async def start():
            async with local_cluster(data.parent, data_dir=data, runtime="simulated"):
                pass

        before = contents(data)
        with pytest.raises(UserError) as refusal:
            asyncio.run(start())
        said = [str(refusal.value)]
        for command in (["down"], ["reset", "--delete-data"], ["snapshot", "restore", f"{data}.snapshot"]):
            assert main([*command, f"--data-dir={data}"]) == 1
            said.append(capsys.readouterr().err)
        for each in said:
            assert all(str(word) in each for word in words) and "upgrade kubette" in each.lower(), each
        assert contents(data) == before

    return check


def test_a_data_directory(data, assert_refused):
    (data / "format").write_text(f"{formats.DATA_DIR + 1}\n")
    assert_refused(data, f"has format '{formats.DATA_DIR + 1}'")


def test_each_part_of_a_data_directory(data, assert_refused):
    for pattern, known in PARTS.items():
        content = (path := next(data.glob(pattern))).read_bytes()
        path.write_text(from_later(content, known))
        assert_refused(f"{path} has format {known + 1}")
        path.write_bytes(content)


@pytest.mark.parametrize("crashed", [False, True])
def test_a_database(sample, data, assert_refused, capsys, crashed):
    """After a crash, the new version may be only in the log."""
    later = shutil.copy(data / "state.db", sample / "state.db")
    with contextlib.closing(sqlite3.connect(later)) as database:
        database.executescript(f"PRAGMA journal_mode = WAL; PRAGMA user_version = {formats.DATABASE + 1};")
        if crashed:
            shutil.copy(f"{later}-wal", data)
    if not crashed:
        shutil.copy(later, data)
    assert_refused(words := f"{data / 'state.db'} has format {formats.DATABASE + 1}")
    before = contents(data)
    assert main(["snapshot", "save", str(sample / "saved"), f"--data-dir={data}"]) == 1
    assert words in capsys.readouterr().err and contents(data) == before


def test_a_snapshot(sample, capsys):
    (path := sample / "plain.snapshot").write_text(from_later(path.read_bytes(), formats.SNAPSHOT))
    before, words = contents(sample), f"has format {formats.SNAPSHOT + 1}, which needs a newer kubette"
    assert main(["snapshot", "restore", str(path), f"--data-dir={sample / 'plain'}"]) == 1
    assert words in capsys.readouterr().err
    with pytest.raises(ValueError, match=words):
        Snapshot.load(path)
    assert contents(sample) == before


async def test_the_keys_of_an_etcd(etcd, sample, capsys):
    def ask(path, **request):
        return etcd.leader().ask(
            path, {name: base64.b64encode(text.encode()).decode() for name, text in request.items()}
        )

    assert ask("kv/put", key="/later/format", value=json.dumps({"version": formats.ETCD + 1}))
    before, words = ask("kv/range", key="\0", range_end="\0"), f"has format {formats.ETCD + 1}, which needs a newer"
    with pytest.raises(UserError, match=words):
        async with local_cluster(sample, RealClock(), **etcd.settings("/later")):
            pass
    restore = ["snapshot", "restore", str(sample / "plain.snapshot"), *etcd.flags("/later")]
    assert await asyncio.to_thread(main, restore) == 1
    assert words in capsys.readouterr().err
    assert ask("kv/range", key="\0", range_end="\0") == before


def test_a_damaged_note_of_the_cri_runtime_is_named(data, capsys):
    for content in ("", "[]", '{"version": 1}'):
        (path := data / "cri/runtime.json").write_text(content)
        assert main(["down", f"--data-dir={data}"]) == 1
        assert f"{path} is damaged" in capsys.readouterr().err
