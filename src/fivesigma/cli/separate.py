"""`fivesigma separate`."""

import json
from argparse import Namespace

from fivesigma.cli.inputs import numeric_samples
from fivesigma.cli.options import comma_list
from fivesigma.cli.running import command_line, executor_for
from fivesigma.cli.saving import REPORT_FORMATS, check_output
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import dropped_notes
from fivesigma.core.seeds import Seed
from fivesigma.core.summary import size_text
from fivesigma.core.tables import text_table
from fivesigma.report.separation import write_report
from fivesigma.selection.classifiers import train_classifier
from fivesigma.selection.learners import check_estimator


def run(options: Namespace) -> int:
    names = [*map(check_estimator, comma_list(options.classifiers.lower()))]
    seed = Seed.of(options.seed)
    if not names:
        raise InputError("--classifiers is empty; name at least one.")
    check_output("--report", options.report, REPORT_FORMATS)
    with executor_for(options) as executor:
        signal, background, _, notes = numeric_samples(options)
        trained, errors = [], []
        for name in names:
            try:
                settings = {"folds": options.folds, "rng": seed, "executor": executor}
                trained.append(train_classifier(signal, background, name, **settings))
            except InputError as error:
                errors.append(error)
                notes.append(f"Skipped {name}: {error}")
    if not trained:
        raise errors[0]
    trained.sort(key=lambda each: -each.roc.area)
    notes += dropped_notes(signal, background)
    facts = [
        (name, size_text(len(s), s.effective_size))
        for name, s in (("signal", signal), ("background", background))
    ]
    facts += [("columns", ", ".join(signal.names)), ("command", command_line(options, seed.value))]
    facts += [("note", note) for note in notes]
    if options.json:
        areas = {
            each.name: {
                "area": each.roc.area,
                "lower": each.roc.area.lower,
                "upper": each.roc.area.upper,
                "overtraining_pvalue": each.overtraining.pvalue,
            }
            for each in trained
        }
        print(
            json.dumps(
                {
                    "classifiers": areas,
                    "n_a": len(signal),
                    "n_b": len(background),
                    "columns": signal.names,
                    "seed": seed.value,
                    "notes": notes,
                }
            ),
            flush=True,
        )
    else:
        rows = [(each.name, repr(each.roc.area)) for each in trained]
        print(
            text_table(
                "ROC areas, on held-out events", [*rows, *facts, ("report", options.report)]
            ),
            flush=True,
        )
    write_report(trained, facts, options.report)
    return 0
