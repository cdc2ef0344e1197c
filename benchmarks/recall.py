"""Recall at 10: `python -m benchmarks.recall STORE QUESTIONS`.

Each line of the file is like {"question": "Who …?", "answers": ["C0123ABCD:1700000000.000100"]}.
"""

import json
import statistics
import sys
from pathlib import Path

from highwater import Highwater


def share_found(highwater, question, answers):
    found = {hit.id for hit in highwater.search(question, limit=10).data}
    return len(found.intersection(answers)) / len(answers)


def main():
    highwater, lines = Highwater(sys.argv[1]), Path(sys.argv[2]).read_text("utf-8").splitlines()
    shares = [share_found(highwater, **json.loads(line)) for line in lines]
    print(f"{statistics.mean(shares):.2f} on {len(shares)} questions")


if __name__ == "__main__":
    main()
