"""spatstat's Kinhom, as an oracle and a peer. Needs R with spatstat.explore."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import fivesigma as fs
from validation.harness import Table

SCRIPT = """
suppressMessages(library(spatstat.explore))
arguments <- commandArgs(TRUE)
table <- read.table(arguments[1])
points <- ppp(table$V1, table$V2, c(0, 1), c(0, 1), check = FALSE)
r <- seq(0, as.numeric(arguments[2]), length.out = 51)
run <- function() Kinhom(points, table$V3, r = r, correction = "isotropic", nlarge = Inf,
                         renormalise = FALSE)
found <- run()
cat(min(replicate(3, system.time(run())[["elapsed"]])), sprintf("%.12g", found$iso[-1]))
"""


def sloped():
    return fs.Model(lambda x: 0.5 + x[:, 0], [(0, 1), (0, 1)], normalised=True)


def sloped_events(count):
    u = np.random.default_rng(0).random((count, 2))
    return np.column_stack([np.sqrt(0.25 + 2 * u[:, 0]) - 0.5, u[:, 1]])


def kinhom(events, radius):
    """Its time, and K at 50 radii, with our n(n − 1) in place of its n²."""
    count = len(events)
    with tempfile.TemporaryDirectory() as folder:
        script, table = Path(folder, "k.R"), Path(folder, "points.txt")
        script.write_text(SCRIPT)
        np.savetxt(table, np.column_stack([events, count * sloped().pdf(events)]))
        output = subprocess.check_output(["Rscript", script, table, str(radius)], text=True)
    seconds, *values = map(float, output.split())
    return seconds, np.array(values) * count / (count - 1)


def run(_):
    table = Table("Against spatstat's Kinhom", "events", "radius", "largest relative difference")
    for count, radius in ((300, 0.4), (5000, 0.1)) if shutil.which("Rscript") else ():
        events = sloped_events(count)
        ours = fs.k_function(events, sloped(), radius)[1]
        worst = np.abs(ours / kinhom(events, radius)[1] - 1).max()
        table.row(f"{count:,}", radius, f"{worst:.0e}", ok=worst < 1e-6)
