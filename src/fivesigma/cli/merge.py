"""`fivesigma merge`."""

from argparse import Namespace

from fivesigma.null.merging import merge


def run(options: Namespace) -> int:
    result = merge(options.checkpoints, output=options.output, salvage=options.salvage)
    print(result.to_json(draws=False) if options.json else result)
    return 0
