"""`fivesigma demo`."""

from argparse import Namespace

from fivesigma.cli.saving import PLOT_FORMATS, check_output, save_plot
from fivesigma.core.seeds import Seed
from fivesigma.datasets import dalitz
from fivesigma.twosample.energy import energy_test
from fivesigma.twosample.locating import locate


def run(options: Namespace) -> int:
    check_output("--plot", options.plot, PLOT_FORMATS)
    generator = Seed.of(options.seed).generator("demo")
    a = dalitz(options.events, rng=generator)
    b = dalitz(options.events, phase=options.phase, rng=generator)
    print(f"Two toy Dalitz samples, which differ by {options.phase:g} degrees in one phase.\n")
    print(energy_test(a, b, rng=options.seed), flush=True)
    save_plot(locate(a, b, rng=options.seed), options.plot)
    print(f"\nSaved the map of where they differ as {options.plot}")
    return 0
