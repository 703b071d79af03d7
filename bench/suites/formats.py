"""Each format: staged durably in SQLite, beside peers that only read; then the whole import."""

from dataclasses import replace
from functools import partial

from bench.measure import HERE, Bench, Timings, show

BOTH = ["duckdb", "polars"]
READERS = {"csv": BOTH, "csv.gz": BOTH, "json": BOTH, "jsonl": BOTH, "xml": [], "xlsx": ["python-calamine"]}


def round_(bench: Bench, suffix: str) -> Timings:
    flags = ("--json", "--file", f"day1.{suffix}", "--store")
    timings = {
        "staging": bench.rowlift("load", *flags, bench.database("sqlite")).expect(rows=bench.rows),
        "import": bench.first_day(bench.rowlift("run", *flags, bench.database("sqlite"))),
    }
    for reader in READERS[suffix]:
        timing = bench.script("read.py", reader, f"day1.{suffix}")
        timings[reader] = replace(timing, seconds=float(timing.output))
    return timings


def run(bench: Bench) -> None:
    bench.time("python", HERE / "resave.py", bench.folder)
    imports = {}
    for suffix, readers in READERS.items():
        timings = bench.medians(partial(round_, bench, suffix))
        show(f"{suffix}, staging", timings["staging"], {reader: timings[reader] for reader in readers})
        imports[suffix] = timings["import"]
    for suffix, timing in imports.items():
        show(f"{suffix}, whole import", timing, {"from csv": imports["csv"]})
