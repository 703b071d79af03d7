"""The whole job into the PostgreSQL store."""

from bench.job import compare
from bench.measure import Bench


def run(bench: Bench) -> None:
    compare(bench, "postgres", "psql")
