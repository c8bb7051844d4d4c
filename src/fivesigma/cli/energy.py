"""`fivesigma energy`."""

from argparse import Namespace

from fivesigma.cli import options as parse
from fivesigma.cli.inputs import asked_columns, numeric_samples, reading_options
from fivesigma.cli.running import executor_for, printed, status
from fivesigma.core.errors import InputError
from fivesigma.io.lazy import Files
from fivesigma.streaming.energy import stream_test
from fivesigma.twosample.energy import energy_test


def run(options: Namespace) -> int:
    chosen, notes = parse.test_options(options), list[str]()
    with executor_for(options) as executor:
        if options.stream:
            columns = asked_columns(options)
            if (
                columns is None
                or chosen.pop("method")
                or options.groups
                or options.engine
                or options.device
            ):
                raise InputError(
                    "--stream needs --columns, and takes no --method, --groups, --engine or "
                    "--device."
                )
            first, second = (Files(columns=columns, **side) for side in reading_options(options))
            result = stream_test(first, second, executor=executor, **chosen)
        else:
            a, b, _, notes = numeric_samples(options)
            result = energy_test(
                a, b, engine=options.engine, device=options.device, executor=executor, **chosen
            )
    return status(printed(result, options, notes), options)
