"""Calibration and power studies. Run `python -m validation`."""
