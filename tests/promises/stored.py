"""What the tests of stored samples share."""

import json


def cut_to(recorded, found):
    """`found` without the fields that `recorded` lacks, since a later release may add some."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        return {name: cut_to(recorded[name], found[name]) for name in recorded if name in found}
    if isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        return list(map(cut_to, recorded, found))
    return found


def fill_etcd(etcd, sample):
    """Puts the sample's keys there, and makes its secret the one to use."""
    puts = [
        {"request_put": {"key": key, "value": value}}
        for key, value in json.loads((sample / "etcd.json").read_bytes()).items()
    ]
    leader, etcd.secret_file = etcd.leader(), sample / "secret"
    for start in range(0, len(puts), 100):
        assert leader.ask("kv/txn", {"success": puts[start : start + 100]}, 60)
