"""Run seeded dirty problems past their oracles, and count the outcomes.

    python benchmarks/dirty.py {svms,linear_algebra} FIRST_SEED COUNT [--seconds LIMIT]

The problems run in a worker process, so that a hang or a crash is counted too.
"""

import argparse
import collections
import importlib
import multiprocessing
import sys
import time
from pathlib import Path


def work(family, seeds, pipe):
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "dirty"))
    check = importlib.import_module(family).check
    for seed in seeds:
        start = time.process_time()
        try:
            outcome, message = check(seed), ""
        except Exception as error:
            outcome, message = "WRONG", f"{type(error).__name__}: {error}"
        pipe.send((outcome, message, time.process_time() - start))


def outcomes(family, seeds, limit):
    context = multiprocessing.get_context("spawn")
    while seeds:
        ours, theirs = context.Pipe()
        worker = context.Process(target=work, args=(family, seeds, theirs), daemon=True)
        worker.start()
        theirs.close()
        outcome = None
        while seeds and outcome not in ("HUNG", "CRASHED"):
            try:
                outcome, *details = ours.recv() if ours.poll(limit) else ("HUNG", "", limit)
            except EOFError:
                outcome, *details = "CRASHED", "", 0
            yield seeds[0], outcome, *details
            seeds = seeds[1:]
        worker.kill()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("family", choices=["svms", "linear_algebra"])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument("--seconds", type=float, default=300, help="for one problem and its oracle")
    options = parser.parse_args()
    counts = collections.Counter()
    seeds = range(options.first, options.first + options.count)
    for seed, outcome, message, seconds in outcomes(options.family, seeds, options.seconds):
        counts[outcome] += 1
        if outcome.isupper() or seconds > 10:
            print(f"seed {seed}: {outcome} in {seconds:.1f} s {message}", flush=True)
    print(dict(counts))
    sys.exit(any(map(str.isupper, counts)))


if __name__ == "__main__":
    main()
