"""A timing, and its row in a Markdown table."""

import sys
from dataclasses import dataclass

HIGHWATER = [sys.executable, "-P", "-m", "highwater"]


@dataclass(order=True)
class Timing:
    seconds: float
    megabytes: float = 0


def heading(title):
    print(f"\n| {title} | Seconds | Ratio | Peak MB |\n|---|--:|--:|--:|", flush=True)


def row(label, timing, base=None):
    digits = 3 if timing.seconds < 0.1 else 2
    ratio = f"{timing.seconds / base.seconds:.{digits}f}" if base else ""
    memory = f"{timing.megabytes:.0f}" if timing.megabytes else ""
    print(f"| {label} | {timing.seconds:.{digits}f} | {ratio} | {memory} |", flush=True)
