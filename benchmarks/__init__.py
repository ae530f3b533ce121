"""Benchmarks that run dimwise and its peers side by side. See `python -m benchmarks --help`."""
