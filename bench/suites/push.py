"""Durable single-row pushes into the employee table, with wrk over 32 connections."""

import base64
import itertools
import json
import os
import subprocess
import sys
from statistics import median

from bench.measure import Bench
from bench.suites.api import PASSWORD, serving, wrk

# Half of the pushes add a record and half change one anywhere in the table. Each has three references.
SCRIPT = """
local sent, round, rows, bad_every, callers = 0, ROUND, ROWS, BAD_EVERY, { CALLERS }
local row = '{"number":"%s","user_name":"pushed%d_%d","first_name":"Ada","last_name":"Costa",' ..
  '"email":"a@example.com","phone":"0123456789","title":"Buyer","department":"Department %d",' ..
  '"location":"Site %d","manager":"E%08d","status":"employed","active":true,"hired_on":"2024-03-01",' ..
  '"last_login":"2026-03-01 13:45:00","salary":"%s","notes":"Remote"}'
local threads = {}
written, failed = 0, 0
math.randomseed(round)
setup = function(thread) threads[#threads + 1] = thread end
request = function()
  sent = sent + 1
  local new, old = string.format("P%d_%d", round, sent), string.format("E%08d", math.random(rows) - 1)
  local salary = bad_every > 0 and sent % bad_every == 0 and "much" or "52000.50"
  local number = sent % 2 == 0 and new or old
  local body = row:format(number, round, sent, sent % 200, sent % 500, sent % 100, salary)
  local headers = { ["Content-Type"] = "application/json", Authorization = callers[sent % #callers + 1] }
  return wrk.format("POST", "/api/now/import/u_employees", headers, body)
end
response = function(_, _, body)
  if body:find('"status":"inserted"', 1, true) or body:find('"status":"updated"', 1, true) then
    written = written + 1
  else
    failed = failed + 1
  end
end
done = function(_, latency)
  local said = '{"written":%d,"failed":%d,"p99":%d}'
  print(said:format(threads[1]:get("written"), threads[1]:get("failed"), latency:percentile(99)))
end
"""
USERS = [f"feed{number}" for number in range(8)]
# The number of callers, and one row in how many is bad.
TASKS = {"one caller": (1, 0), "1% bad rows": (1, 100), "eight callers": (8, 0)}
ROUNDS = itertools.count(1)


def round_(bench: Bench, url: str, callers: int, bad_every: int) -> tuple[float, int]:
    """The pushes a second, and the 99th percentile of their latency in microseconds."""
    tokens = (base64.b64encode(f"{user}:{PASSWORD}".encode()).decode() for user in USERS[:callers])
    script = SCRIPT.replace("CALLERS", ", ".join(f'"Basic {token}"' for token in tokens))
    for name, value in {"ROUND": next(ROUNDS), "ROWS": bench.rows, "BAD_EVERY": bad_every}.items():
        script = script.replace(name, str(value))
    rate, said = wrk(bench.folder, url, script)
    counts = json.loads(said.splitlines()[-1])
    # A fast wrong answer is no figure.
    expected = (counts["written"] + counts["failed"]) / bad_every if bad_every else 0
    if abs(counts["failed"] - expected) > (2 if bad_every else 0):
        sys.exit(f"unexpected outcomes: {said}")
    return rate, counts["p99"]


def run(bench: Bench) -> None:
    project = (bench.folder / "rowlift.yaml").read_text()
    (bench.folder / "push.yaml").write_text(project.replace("file: { path: day1.csv }", "push"))
    for kind in ("sqlite", "postgres"):
        rowlift, store = os.environ["ROWLIFT"], bench.database(kind)
        bench.first_day(bench.rowlift("run", "--json", "--store", store))
        for user in USERS:
            add = [rowlift, "user", "add", user, "--role", "import_transformer", "--password-stdin"]
            add += ["--store", store]
            subprocess.run(add, cwd=bench.folder, input=PASSWORD, text=True, check=True, capture_output=True)
        serve = ["serve", "--listen", "127.0.0.1:PORT", "--project", "push.yaml", "--store", store]
        with serving(bench, rowlift, *serve) as url:
            for task, (callers, bad_every) in TASKS.items():
                rounds = [round_(bench, url, callers, bad_every) for _ in range(bench.runs)]
                rate, slowest = (median(figures) for figures in zip(*rounds, strict=True))
                label = f"{kind}, {task}"
                print(f"  {label:24}{rate:7,.0f} a second   99% within {slowest / 1000:.0f} ms", flush=True)
