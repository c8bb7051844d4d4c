"""`python -m fivesigma` is the `fivesigma` command."""

import sys

from fivesigma.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
