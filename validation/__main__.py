"""Run the studies, print their tables, and exit with 1 if a row fails."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from validation.harness import Table

STUDIES = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("[!_]*.py"))
    if "\ndef run(" in path.read_text(encoding="utf-8")
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=f"of {', '.join(STUDIES)}")
    parser.add_argument("--toys", type=int, default=2000, help="for each rate (default: 2000)")
    options = parser.parse_args()
    if unknown := set(options.studies) - set(STUDIES):
        parser.error(f"unknown studies: {', '.join(unknown)}")
    for study in options.studies or STUDIES:
        import_module(f"validation.{study}").run(options.toys)
    print(f"\n{Table.failures} rows failed.")
    sys.exit(Table.failures > 0)
