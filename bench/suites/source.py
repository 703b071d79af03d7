"""A PostgreSQL table as the source, merged by key into another schema's table."""

from bench.employees import HEADER
from bench.measure import Bench, Timings, show

TYPES = {"active": "boolean", "hired_on": "date", "last_login": "timestamp", "salary": "numeric(12, 2)"}
PROJECT = """
store: store.db
connections: {app: {postgres: "ADDRESS"}}
flows:
  employees:
    source: {sql: {connection: app, table: employee}}
    maps: [{connection: app, table: ours.employee, coalesce: [number]}]
"""


def run(bench: Bench) -> None:
    def fill(address: str, day: str) -> None:
        bench.sql(address, "TRUNCATE employee")
        bench.sql(address, f"\\copy employee FROM '{day}' CSV HEADER")
        bench.sql(address, "VACUUM ANALYZE employee")

    def round_() -> Timings:
        bench.database("sqlite")
        address = bench.database("postgres")
        columns = ", ".join(f"{name} {TYPES.get(name, 'text')}" for name in HEADER)
        bench.sql(address, f"CREATE TABLE employee ({columns}); CREATE SCHEMA ours")
        bench.sql(address, f"CREATE TABLE ours.employee ({columns}, PRIMARY KEY (number))")
        (bench.folder / "source.yaml").write_text(PROJECT.replace("ADDRESS", address))
        timings = {}
        for task, day, check in [
            ("first load", "day1.csv", bench.first_day),
            ("re-import", "day2.csv", bench.second_day),
        ]:
            fill(address, day)
            timings[task] = check(bench.rowlift("run", "--json", "--project", "source.yaml"))
            timings[f"dlt {task}"] = bench.script("source_dlt.py", address)
        return timings

    timings = bench.medians(round_)
    for task in ["first load", "re-import"]:
        show(task, timings[task], {"dlt": timings[f"dlt {task}"]})
