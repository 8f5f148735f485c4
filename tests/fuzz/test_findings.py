"""What fuzzing found, and the rest of each finding's kind."""

import gzip
import json
import tarfile
import threading

import pytest

from kubette.api.jsonpath import JsonPath
from kubette.api.quantity import parse_quantity
from kubette.api.timestamps import format_micro_time, format_time, parse_time
from kubette.cel import Environment, EvaluationError
from kubette.node.images import ImageStore
from kubette.node.images.errors import ImageError
from kubette.node.images.layers import unpack_layer
from kubette.rules.cron import parse_schedule
from kubette.testing import Snapshot
from tests.node.images.building import file, tar
from tests.node.images.conftest import as_root  # noqa: F401


@pytest.mark.parametrize("name", ["America/" + "a/" * 2500 + "b", "a." * 2500 + "a/b", "America/__init__/x"], ids=len)
def test_a_zone_that_python_would_take_for_a_module_is_unknown(name):
    with pytest.raises(ValueError, match="unknown time zone"):
        parse_schedule(f"TZ={name} @daily")
    with pytest.raises(EvaluationError, match="unknown time zone"):
        Environment({}).compile(f"timestamp(0).getHours('{name}')").evaluate({})


def test_zones_of_every_shape_are_known():
    for name in ("UTC", "Etc/GMT+1", "EST5EDT", "America/Port-au-Prince", "America/Argentina/ComodRivadavia"):
        assert str(parse_schedule(f"TZ={name} @daily").zone) == name


@pytest.mark.parametrize(
    "path",
    [
        ".." * 5000,
        "[" + "0," * 5000 + "0]" + "[" + "'a'," * 5000 + "'a']",
        "[" + "*," * 5000 + "*][?(@" + "..*" * 9 + ")]",
    ],
    ids=["steps", "unions", "filters"],
)
def test_all_steps_of_a_jsonpath_share_one_limit(path):
    with pytest.raises(ValueError, match="matches more than"):
        JsonPath(path).find([[[[1]]] * 9])


@pytest.mark.parametrize("text", ["1000e999", "1" * 998 + ".1"], ids=len)
def test_a_quantity_that_could_not_be_read_back_is_refused(text):
    with pytest.raises(ValueError, match="at most 1000"):
        parse_quantity(text)
    assert str(parse_quantity("10e999")) == "10e999"


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("0001-01-01T00:00:00+23:00", "0001-01-01T00:00:00"),
        ("9999-12-31T23:59:59.9999999Z", "9999-12-31T23:59:59"),
        ("9999-12-31T23:59:59-23:00", "9999-12-31T23:59:59"),
    ],
)
def test_a_time_beyond_the_calendar_is_written_as_its_end(text, written):
    assert format_time(parse_time(text)) == f"{written}Z"
    assert format_micro_time(parse_time(text)) == f"{written}.000000Z"


def header(name, kind, size):
    return file(name, type=kind, size=size)[0].tobuf(tarfile.GNU_FORMAT)


def sparse(holes):
    return tar(file("a", b"x", pax_headers={"GNU.sparse.map": holes, "GNU.sparse.size": "1"}))


DAMAGED_TARS = {
    "a number that is none": (sparse("0,x"), "headers are malformed"),
    "names without end": (header("a", tarfile.GNUTYPE_LONGNAME, 0) * 1500, "headers are malformed"),
    "a name of 8 GiB": (header("a", tarfile.GNUTYPE_LONGNAME, 2**33) + bytes(2**21), "more than 1048576 bytes"),
    "attributes of 8 GiB": (header("a", b"0", 0) + header("b", b"x", 2**33) + bytes(2**21), "more than 1048576 bytes"),
    "a skipped entry that is not there": (header(".wh.a", b"V", 2**60), "unexpected end of data"),
    "data that is not there": (sparse(f"{-(2**60)},{2**60 + 1}"), "unexpected end of data"),
}


@pytest.mark.usefixtures("as_root")
@pytest.mark.parametrize("damage", DAMAGED_TARS)
async def test_a_tar_file_is_not_believed(tmp_path, damage):
    content, cause = DAMAGED_TARS[damage]
    (blob := tmp_path / "blob").write_bytes(gzip.compress(content, 1))
    with pytest.raises(ImageError, match=cause):
        await ImageStore(tmp_path / "store").load_archive(blob)
    with pytest.raises(ImageError, match=cause):
        unpack_layer(blob, tmp_path / "layer", [], threading.Event())


@pytest.mark.usefixtures("as_root")
def test_large_entries_and_long_names_are_not_refused(tmp_path):
    entries = file(".wh.skipped", bytes(2**21)), file("a/" * 200 + "b", bytes(2**21)), file("last", b"x")
    (blob := tmp_path / "blob").write_bytes(tar(*entries))
    unpack_layer(blob, tmp_path / "layer", [], threading.Event())
    assert [(tmp_path / "layer" / entry.name).stat().st_size for entry, _ in entries[1:]] == [2**21, 1]


@pytest.mark.parametrize(
    ("field", "value"), [("revision", 2**63 - 1), ("revision", -1), ("time", 1e308), ("time", -1e308)]
)
def test_a_snapshot_with_a_number_that_no_cluster_reaches_is_damaged(tmp_path, field, value):
    content = {"format": "kubette-snapshot", "version": 1, "time": 0, "revision": 1, "objects": []}
    (path := tmp_path / "snapshot").write_text(json.dumps(content | {field: value}))
    with pytest.raises(ValueError, match=f"is damaged: .*{field}"):
        Snapshot.load(path)
