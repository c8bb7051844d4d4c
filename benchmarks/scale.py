"""Workers, and samples that are streamed."""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import fivesigma as fs
from benchmarks.harness import Timing, best_time, in_a_process, row, timed
from validation import fit_models

FILES, EVENTS_PER_FILE = 10, 5_000_000
COLUMNS = ["m2ab", "m2ac"]


def _toys(workers):
    model = fit_models.spectrum(200, 800)
    x = model.generate(rng=1)
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        options = {"test": "ad", "method": fs.Toys(1600), "rng": 1, "executor": pool}
        return Timing(best_time(partial(fs.gof_test, x, fs.fit(model, x), **options)))


def _write(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for index in range(2 * FILES):
        table = fs.datasets.dalitz(EVENTS_PER_FILE, rng=index).select(COLUMNS).table
        path = Path(folder, f"{'ab'[index % 2]}{index}.parquet")
        pq.write_table(pa.table(table), path, use_dictionary=False, compression=None)


def _test(folder, is_streamed):
    def call():
        read, test = (fs.Files, fs.stream_test) if is_streamed else (fs.read, fs.energy_test)
        result = test(*(read(Path(folder, f"{x}*.parquet"), columns=COLUMNS) for x in "ab"), rng=1)
        Path(folder, f"{is_streamed}.json").write_text(result.to_json())

    return call


def run():
    row("1,600 refitted toys on two workers; against one", _toys(2), _toys(1), faster=1.7)
    with tempfile.TemporaryDirectory() as folder:
        in_a_process(_write, folder)
        timings = [timed(_test, folder, is_streamed, once=True) for is_streamed in (True, False)]
        streamed, whole = (
            fs.Result.from_json(Path(folder, f"{x}.json").read_text()) for x in (True, False)
        )
    pairs = zip(streamed.scan, whole.scan, strict=False)  # the narrowest width can be a toss-up
    worst = max(abs(ours.statistic / theirs.statistic - 1) for ours, theirs in pairs)
    name = f"`stream_test`, 5e7+5e7 from Parquet (each T within {worst:.0e}); against in memory"
    row(name, *timings, slower=2, gigabytes=1)
