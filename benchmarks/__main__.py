"""Print every ratio as a Markdown table. Run nothing else on the machine meanwhile."""

import argparse
from importlib import import_module

from benchmarks.harness import header

GROUPS = ("energy", "other_tests", "fits", "discovery", "selection", "scale", "survey")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; or gpu"
    )
    groups = parser.parse_args().groups or GROUPS
    if unknown := set(groups) - {*GROUPS, "gpu"}:
        parser.error(f"unknown groups: {', '.join(unknown)}")
    header()
    for group in groups:
        import_module(f"benchmarks.{group}").run()
