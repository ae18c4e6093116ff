"""How long the graders take on absurd and degenerate outputs, off the main thread.

    python tests/benchmarks/graders_limits.py

Each should end within 2 s. On a busy machine, read the CPU time (less the worker process).
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pytest_verdict import VerdictError, grade

GOLDS = {"numeric": "7", "symbolic": "x + 7", "mcq": "b", "exact_match": "7", "set_match": "7"}
GOLDS |= {"json_match": "7", "regex": "^(a+)+$"}
FORMULAS = [
    "9^9^9^9",
    "e^e^e^e^e",
    "((9!)!)!",
    "(" * 900 + "2" + ")" * 900,
    *("+".join([term] * 100) for term in ("sin(x)^x", "gamma(999.5+i)", "binomial(8000,4000)")),
]
LOOPS = ["a", "1,", "{", "[1]", "e^e ", "**a ", r"\boxed{1} ", '"answer": [', "The answer is x. "]
OUTPUTS = [rf"\boxed{{{formula}}}" for formula in FORMULAS]
OUTPUTS += [loop * (999_000 // len(loop)) + "!" for loop in LOOPS]


def timed(kind, output):
    wall, cpu = time.perf_counter(), time.process_time()
    with suppress(VerdictError):
        grade(kind, output, gold=GOLDS[kind], choices=["a", "b", "3"])
    return time.perf_counter() - wall, time.process_time() - cpu, output[:24]


if __name__ == "__main__":
    with ThreadPoolExecutor(1) as thread:
        for kind in GOLDS:
            times = [thread.submit(timed, kind, output).result() for output in OUTPUTS]
            wall, _, slowest = max(times)
            cpu = max(cpu for _, cpu, _ in times)
            print(f"{kind:12} worst wall {wall:.2f} s, worst CPU {cpu:.2f} s, on {slowest!r}")
