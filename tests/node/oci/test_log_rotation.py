import asyncio
from contextlib import aclosing

from kubette.node.logs import log_bytes, read_log, rotate
from kubette.node.oci.inotify import FileWatcher
from kubette.node.runtime import LogOptions


def write(log, *lines):
    with log.open("a") as file:
        file.writelines(f"2026-01-01T00:00:00+00:00 stdout F {line}\n" for line in lines)


def reopen(log):
    """As conmon does."""
    (new := log.with_suffix(".tmp")).touch()
    new.replace(log)


def turn(log, *lines):
    rotate(log, 3)
    reopen(log)
    write(log, *lines)


async def read(log, **options):
    chunks = [chunk async for chunk in read_log(log, LogOptions(**options), FileWatcher(), asyncio.Event())]
    return b"".join(chunks).decode().replace("\n", "")


async def test_the_files_that_are_kept_read_as_one(tmp_path):
    write(log := tmp_path / "log", "a")
    for lines in ("bc", "de", "f"):
        turn(log, *lines)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "log.2", "log.3"]
    assert log_bytes(log) == 5 * log.stat().st_size
    tails = [await read(log, tail_lines=lines) for lines in (0, 1, 2, 3, 4, 9, None)]
    assert tails == ["", "f", "ef", "def", "cdef", "bcdef", "bcdef"]
    rotate(log, 3)
    assert await read(log) == "def", "a file has two names until its writer lets go of it"


async def test_a_follower_misses_nothing_across_rotations(tmp_path):
    write(log := tmp_path / "log", "a")
    exited = asyncio.Event()
    async with asyncio.timeout(30), aclosing(read_log(log, LogOptions(follow=True), FileWatcher(), exited)) as chunks:
        assert await anext(chunks) == b"a\n"
        waiting = asyncio.ensure_future(anext(chunks))
        for _ in range(5):
            await asyncio.sleep(0)
        turn(log, "b")
        assert await waiting == b"b\n"
        write(log, "c")
        for lines in ("d", "", "e"):
            turn(log, *lines)
            if lines == "d":
                assert await anext(chunks) == b"c\n"
        exited.set()
        assert b"".join([chunk async for chunk in chunks]) == b"d\ne\n"
