"""From tests/: python -m random_programs COUNT [FIRST_SEED]"""

import sys
import time
import traceback

from random_programs.check import check
from random_programs.generator import generate


def main(count, first=0):
    started, failed, widened = time.perf_counter(), [], 0
    for done, seed in enumerate(range(first, first + count), 1):
        program = generate(seed)
        try:
            widened += check(program)
        except Exception:
            failed.append(seed)
            print(f"seed {seed}, {program.dtype} {program.shapes}\n{program.source}\n{traceback.format_exc(-3)}")
        if done % 1000 == 0 or done == count:
            elapsed = time.perf_counter() - started
            print(
                f"{done} programs in {elapsed:.0f} s: {widened} sat on a tie, {len(failed)} failed {failed}", flush=True
            )
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) if len(sys.argv) in (2, 3) else __doc__)
