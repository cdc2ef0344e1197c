"""Times searches inside one process: `python -m benchmarks.searches STORE` prints JSON."""

import json
import random
import statistics
import sys
import time

from benchmarks.workload import WORDS, words
from highwater import Highwater

COMMON, RARE = WORDS[0], WORDS[-1]


def mixed_queries():
    """Words are drawn as often as people write them, less the 26 commonest outside questions."""
    rng = random.Random(5)

    def some(count):
        return [word for word in words(rng, 50) if word not in WORDS[:26]][:count]

    for _ in range(25):
        yield some(1)[0]
        yield " ".join(some(2))
        yield rng.choice(['"{} {}"', "{} OR {}", "{} -{}", "{} in:c00000003", "{:.4}*"]).format(
            *some(2)
        )
        yield " ".join(words(rng, 8))


def seconds(highwater, query):
    began = time.perf_counter()
    highwater.search(query)
    return time.perf_counter() - began


def main():
    highwater = Highwater(sys.argv[1])
    highwater.search(RARE)
    mixed = [seconds(highwater, query) for query in mixed_queries()]
    rare = [seconds(highwater, word) for word in WORDS[-21:]]
    print(json.dumps([statistics.quantiles(mixed, n=20)[-1], statistics.median(rare)]))


if __name__ == "__main__":
    main()
