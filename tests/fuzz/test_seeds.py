"""Keeps the fuzz targets working. It does not fuzz."""

import json
import random
import signal

import pytest

from tests.fuzz import __main__ as harness
from tests.fuzz.mutation import reshaped, stretched
from tests.fuzz.target import NAMES, load


@pytest.mark.parametrize("name", NAMES)
def test_a_target_accepts_its_seeds(name):
    target = load(name)
    seeds = list(target.seeds())
    with target.setting() as more:
        refused = [seed for seed in seeds if not target.check(seed, *more)]
        # A few of the manifests that set every field set some that exclude each other.
        assert seeds and len(refused) <= (len(seeds) // 8 if name == "writes" else 0)
        assert not target.check(b"\x01\xff\xff\xff\xff\xff\xff\xff\xff\\", *more) or name == "layers"


def test_an_exception_and_a_hang_are_findings(tmp_path, monkeypatch):
    def check(data):
        while data == b"hang":
            pass
        return bool(int(data))

    monkeypatch.setattr(harness, "MOST_SECONDS", 0.02)
    run = harness.Run("numbers", "guided", tmp_path, check)
    for data in (b"1", b"0", b"x", b"y", b"hang"):
        run.attempt(data)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    assert run.summary() == "numbers, guided: 5 runs, 1 accepted, 2 findings"
    assert {path.read_bytes() for path in tmp_path.iterdir()} == {b"x", b"hang"}


def test_inputs_are_reshaped_and_stretched():
    chance, seed = random.Random(0), b'{"a":[1,"b"]}'
    shapes = {json.dumps(json.loads(reshaped(seed, seed, chance, lambda *_: b"z"))) for _ in range(500)}
    assert {'{"a": [1]}', '{"a": [1, 1, "b"]}', '{"a": [1, "z"]}', '{"a": null}'} <= shapes
    assert len(stretched(seed, chance)) > 800


def test_a_layer_that_gets_out_is_a_finding(monkeypatch):
    def trusting(blob, layer, *_):
        layer.mkdir()
        (layer / "../../../out/file").chmod(0o777)

    monkeypatch.setattr("tests.fuzz.images.unpack_layer", trusting)
    with (target := load("layers")).setting() as more, pytest.raises(AssertionError, match="it wrote outside"):
        target.check(b"", *more)
