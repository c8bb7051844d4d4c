"""Everything that the energy test and its map choose before they look at the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.memory import check_memory
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed
from fivesigma.pairs.choice import EngineName, check_engine_name, choose_engine
from fivesigma.pairs.device import Device, find_device
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.glance import Glance
from fivesigma.pairs.kernels import Gaussian, Kernel, KernelLike, as_kernel
from fivesigma.pairs.metric import ScaleLike, Space, flattened, metric_space
from fivesigma.twosample.call import Call
from fivesigma.twosample.design import Design
from fivesigma.twosample.widths import default_widths, scan_shares

KernelChoice = KernelLike | Sequence[KernelLike] | None

MAX_KERNELS = 64
# The default scan stops at widths of which the landmarks keep less than three quarters.
MAX_SCAN_ERROR = 0.5


@dataclass(frozen=True)
class Setup:
    a: Sample
    b: Sample
    seed: Seed
    space: Space
    design: Design
    glance: Glance
    engines: list[Engine]
    shares: Floats

    @property
    def device(self) -> Device | None:
        """Where batches of vectors can stay. Groups and fits add terms that the host works out."""
        if self.design.groups is not None or self.design.influence is not None:
            return None
        return self.engines[0].device if all(engine.device for engine in self.engines) else None

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.design.notes, *distance_notes(self.a, self.space))


def distance_notes(sample: Sample, space: Space) -> tuple[str, ...]:
    constant = [name for name, scale in zip(sample.names, space.scales, strict=True) if not scale]
    return (f"Left out as constant: {', '.join(constant)}.",) if constant else ()


def set_up(
    call: Call,
    kernel: KernelChoice,
    scale: ScaleLike,
    engine: EngineName | None = None,
    device: Any = None,
) -> Setup:
    place = find_device(device)
    check_engine_name(engine)
    kernels = given_kernels(kernel)
    first, second, seed = call.a, call.b, call.seed
    size = len(first) + len(second)
    remedy = "use fewer columns or events, or fs.stream_test (--stream)"
    check_memory(size * (16 * len(first.names) + 30), f"a test of {size:,} events", remedy)
    space = metric_space(first.values, second.values, scale, first.names)
    design = call.design(space.points)
    glanced = min(size, 256 if kernels and len(kernels) == 1 and size < 10_000 else 768)
    glance = Glance(space.points[:, seed.generator("glance").choice(size, glanced, replace=False)])
    scanned = kernels or [Gaussian(w) for w in default_widths(space, design, glance)]
    widths = [k.width if isinstance(k, Gaussian) else 0.03 * space.spread for k in scanned]
    space = flattened(space, min(widths))
    engines: list[Engine] = []
    purpose: Literal["given", "scan"] = "given" if kernels else "scan"
    for member, each in enumerate(scanned):
        generator = seed.generator(f"landmarks {member}")
        chosen = choose_engine(space, each, engine, generator, purpose, design.amplitudes, place)
        if not kernels and engines and chosen.kernel_error > MAX_SCAN_ERROR:
            break
        engines.append(chosen)
    shares = scan_shares(len(engines), len(space.points), is_default=not kernels)
    return Setup(first, second, seed, space, design, glance, engines, shares)


def given_kernels(kernel: KernelChoice) -> list[Kernel] | None:
    if kernel is None:
        return None
    listed = list(kernel) if isinstance(kernel, list | tuple) else [kernel]
    if not 1 <= len(listed) <= MAX_KERNELS:
        raise InputError(f"kernel lists {len(listed)} kernels; give 1 to {MAX_KERNELS}, or None.")
    return [as_kernel(each) for each in listed]
