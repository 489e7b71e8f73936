"""Every comparison in one run: `python -m benchmarks [--quick] [NAME ...]`."""

import argparse
import sys
from importlib import import_module

from benchmarks.table import show

TITLES = {
    "startup": "Small runs",
    "copying": "Against a copy",
    "scaling": "Scaling",
    "memory": "Memory",
    "filters": "Filters",
    "search": "Search",
    "best": "Best play",
    "s3": "Object storage",
    "soak": "Faults",
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(TITLES))
    parser.add_argument("--quick", action="store_true", help="small sizes; the figures are rough")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(TITLES):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    missed = []
    for name in arguments.names or TITLES:
        print(f"## {TITLES[name]}\n", flush=True)
        show(rows := import_module(f"benchmarks.{name}").measure(arguments.quick))
        missed += [f"{name}: {row.measure}" for row in rows if row.missed]
    if missed and not arguments.quick:  # the targets are for the full sizes
        sys.exit("\n  ".join(["Missed targets:", *missed]))


main()
