"""The whole job into a user's own tables, with serial ids and foreign keys."""

from functools import partial

from bench.measure import Bench, Timings, show

SCHEMA = """
CREATE TABLE department (id {serial}, name varchar(80));
CREATE TABLE location (id {serial}, name varchar(80));
CREATE TABLE employee (id {serial}, number varchar(20) UNIQUE, user_name text, first_name text,
  last_name text, email text, phone text, title text, department int, location int, manager int,
  status text, active boolean, hired_on date, last_login {moment}, salary decimal(12, 2), notes text,
  FOREIGN KEY (department) REFERENCES department (id), FOREIGN KEY (location) REFERENCES location (id),
  FOREIGN KEY (manager) REFERENCES employee (id));
"""
TYPES = {
    "sqlite": {"serial": "integer PRIMARY KEY", "moment": "datetime"},
    "postgres": {"serial": "serial PRIMARY KEY", "moment": "timestamp"},
    "mysql": {"serial": "int AUTO_INCREMENT PRIMARY KEY", "moment": "datetime"},
}
PROJECT = """
store: store.db
connections: {app: {KIND: "ADDRESS"}}
flows:
  employees:
    source: {file: day1.csv}
    maps:
      - connection: app
        table: employee
        coalesce: [number]
        automap: true
        fields:
          department.name: {from: department, missing: create}
          location.name: {from: location, missing: create}
          manager.number: {from: manager, missing: ignore}
"""
PEERS = {"sqlite": "job-sqlite3.sh", "postgres": "job-psql.sh"}
DAYS = {"first load": "day1.csv", "re-import": "day2.csv"}


def round_(bench: Bench, kind: str) -> Timings:
    bench.database("sqlite")
    address = bench.database(kind)
    bench.sql(address, SCHEMA.format(**TYPES[kind]))
    (bench.folder / "own.yaml").write_text(PROJECT.replace("KIND", kind).replace("ADDRESS", address))
    run = partial(bench.rowlift, "run", "--json", "--project", "own.yaml")
    timings = {"first load": bench.first_day(run()), "re-import": bench.second_day(run("--file", "day2.csv"))}
    if kind in PEERS:
        address = bench.database(kind)
        timings |= {f"peer {task}": bench.script(PEERS[kind], day, address) for task, day in DAYS.items()}
    return timings


def run(bench: Bench) -> None:
    for kind in TYPES:
        timings = bench.medians(partial(round_, bench, kind))
        for task in DAYS:
            peers = {"whole job without foreign keys": timings[f"peer {task}"]} if kind in PEERS else {}
            show(f"{kind}, {task}", timings[task], peers)
