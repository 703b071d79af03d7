"""The whole job into the SQLite store."""

from bench.job import compare
from bench.measure import Bench


def run(bench: Bench) -> None:
    compare(bench, "sqlite", "sqlite3")
