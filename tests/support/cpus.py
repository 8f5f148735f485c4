"""Asks a container where it may run."""


def allowed_list(kind="Cpus"):
    return f"grep {kind}_allowed_list /proc/1/status"


def listed(line):
    ranges = (part.split("-") for part in line.split()[-1].split(","))
    return {number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)}
