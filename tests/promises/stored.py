"""What the tests of stored samples share."""


def cut_to(recorded, found):
    """`found` without the fields that `recorded` lacks, since a later release may add some."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        return {name: cut_to(recorded[name], found[name]) for name in recorded if name in found}
    if isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        return list(map(cut_to, recorded, found))
    return found
