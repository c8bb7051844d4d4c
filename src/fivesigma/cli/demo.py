"""`fivesigma demo`."""

from argparse import Namespace

from fivesigma.cli.saving import check_plot_path, save_map
from fivesigma.core.seeds import Seed
from fivesigma.datasets import dalitz
from fivesigma.twosample.energy import energy_test


def run(options: Namespace) -> None:
    check_plot_path(options.plot)
    generator = Seed.of(options.seed).generator("demo")
    a = dalitz(options.events, rng=generator)
    b = dalitz(options.events, phase=options.phase, rng=generator)
    print(f"Two toy Dalitz samples, which differ by {options.phase:g} degrees in one phase.\n")
    print(energy_test(a, b, rng=options.seed), flush=True)
    save_map(a, b, options.plot, rng=options.seed)
    print(f"\nSaved the map of where they differ as {options.plot}")
