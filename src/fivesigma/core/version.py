"""The release, for the build and for results."""

__version__ = "0.1.0.dev0"
