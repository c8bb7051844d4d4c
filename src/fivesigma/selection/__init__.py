"""Signal and background: cuts, identification, classifiers and event weights."""
