"""Runs each target in processes of its own, under a cap on memory and on the CPU time of one input."""

import argparse
import contextlib
import os
import random
import resource
import signal
import subprocess
import sys
import time
import traceback
import zlib
from pathlib import Path

from tests.fuzz.mutation import reshaped, stretched
from tests.fuzz.target import NAMES, load

MOST_MEMORY, MOST_FILE_BYTES, MOST_SECONDS = 2**30, 2**24, 3
# Guided by coverage, and then with long inputs, for which the instrumented code is too slow.
SHARES = {"guided": 0.75, "stretched": 0.25}


class TooSlow(BaseException):
    """No parser catches it."""


def _too_slow(*_):
    raise TooSlow


class Run:
    """It goes on after a finding, and keeps the first input that fails at each line."""

    def __init__(self, name, phase, directory, check):
        self._name, self._phase, self._directory, self._check = name, phase, directory, check
        self.runs, self.accepted, self.findings = 0, 0, set()
        signal.signal(signal.SIGPROF, _too_slow)

    def attempt(self, data):
        self.runs += 1
        try:
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            self.accepted += self._check(data)
            signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, TooSlow) as error:
            signal.setitimer(signal.ITIMER_PROF, 0)
            frames = traceback.extract_tb(error.__traceback__)
            last = next((each for each in reversed(frames) if "/src/kubette/" in each.filename), frames[-1])
            if (where := f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}") not in self.findings:
                self.findings.add(where)
                (path := self._directory / f"finding-{zlib.crc32(data):08x}").write_bytes(data)
                print(f"  {where}: {str(error)[:200]!r}\n    {path}", flush=True)

    def summary(self):
        return f"{self._name}, {self._phase}: {self.runs} runs, {self.accepted} accepted, {len(self.findings)} findings"


def _guide(atheris, run, target, corpus, is_over, finish):
    seeds = list(target.seeds())

    def attempt(data):
        run.attempt(data)
        if is_over():
            finish()

    def mutate(data, most, seed):
        if target.is_json and (chance := random.Random(seed)).random() < 0.9:
            with contextlib.suppress(ValueError, RecursionError):
                return reshaped(data, chance.choice(seeds), chance, atheris.Mutate)[:most]
        return atheris.Mutate(data, most)

    longest = max(4096, 2 * max(map(len, seeds)))
    atheris.Setup([sys.argv[0], str(corpus), f"-max_len={longest}", "-verbosity=0"], attempt, custom_mutator=mutate)
    atheris.Fuzz()


def _work(name, phase, directory, seconds):
    """It never returns, since libFuzzer does not."""
    stack = contextlib.ExitStack()
    if phase == "guided":
        import atheris

        # To the end, since kubette imports much on first use.
        stack.enter_context(atheris.instrument_imports(include=["kubette", "tarfile"]))
    target = load(name)
    (corpus := directory / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(target.seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
    more = stack.enter_context(target.setting())
    target.check(next(target.seeds()), *more)  # Its imports are not to count as a slow input.
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_FSIZE, (MOST_FILE_BYTES, MOST_FILE_BYTES))
    run, end = Run(name, phase, directory, lambda data: target.check(data, *more)), time.process_time() + seconds

    def is_over():
        return time.process_time() > end

    def finish():
        stack.close()
        print(run.summary(), flush=True)
        os._exit(bool(run.findings))

    if phase == "guided":
        _guide(atheris, run, target, corpus, is_over, finish)
    inputs, chance = [path.read_bytes() for path in corpus.iterdir()], random.Random()
    while not is_over():
        run.attempt(stretched(chance.choice(inputs), chance))
    finish()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--seconds", type=float, default=40, help="of CPU for each target (default: %(default)s)")
    parser.add_argument("--directory", type=Path, default=Path(".fuzz"), help="for corpora and findings")
    parser.add_argument("--replay", type=Path, metavar="FILE", help="run one input, and show the traceback")
    parser.add_argument("--phase", choices=SHARES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.targets) - NAMES.keys():
        parser.error(f"there is no target {min(unknown)}")
    failed, directory = False, options.directory.absolute()
    for name in options.targets or NAMES:
        if options.replay:
            with (target := load(name)).setting() as more:
                print("accepted" if target.check(options.replay.read_bytes(), *more) else "refused")
        elif options.phase:
            _work(name, options.phase, directory / name, options.seconds * SHARES[options.phase])
        else:
            (directory / name).mkdir(parents=True, exist_ok=True)
            for phase in SHARES:
                flags = [f"--phase={phase}", f"--seconds={options.seconds}", f"--directory={directory}"]
                with (log := directory / name / f"{phase}.log").open("wb") as errors:
                    code = subprocess.run([sys.executable, "-m", "tests.fuzz", name, *flags], stderr=errors).returncode
                if code:
                    failed = True
                    print(f"  {name} failed. Its log is {log}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
