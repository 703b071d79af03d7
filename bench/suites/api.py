"""Reads through the Table API, beside Datasette on the same file, with wrk over 32 connections."""

import base64
import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median

from bench.measure import Bench

PASSWORD = "only for the benchmark"
AUTHORIZATION = "Basic " + base64.b64encode(f"bench:{PASSWORD}".encode()).decode()
SECONDS = 5
# Each request takes the next of many paths, so that no one record or page stays in a cache.
SCRIPT = """
local paths, next = {}, 0
for line in io.lines("paths.txt") do paths[#paths + 1] = line end
request = function() next = next % #paths + 1 return wrk.format(nil, paths[next]) end
"""


@contextmanager
def serving(bench: Bench, *command: str) -> Iterator[str]:
    """`PORT` in the command stands for a free one."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = [argument.replace("PORT", str(port)) for argument in command]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(arguments, cwd=bench.folder, stdout=quiet, stderr=quiet) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            else:
                sys.exit(f"{command} did not start")
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def first_id(url: str, records: int) -> str:
    """A fast wrong answer is no figure."""
    request = urllib.request.Request(url, headers={"Authorization": AUTHORIZATION})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        body = json.load(reply)
    found = body.get("result", body.get("rows"))
    found = found if isinstance(found, list) else [found]
    if len(found) != records:
        sys.exit(f"{url} gave {len(found)} records")
    return str(found[0]["sys_id"])


def rate(folder: Path, url: str, paths: list[str]) -> float:
    (folder / "paths.txt").write_text("\n".join(paths))
    return wrk(folder, url, SCRIPT)[0]


def wrk(folder: Path, url: str, script: str) -> tuple[float, str]:
    """The requests a second, and all that wrk said."""
    (folder / "wrk.lua").write_text(script)
    options = ["-t1", "-c32", f"-d{SECONDS}s", "--timeout=30s", "-swrk.lua"]
    command = ["wrk", *options, "-H", f"Authorization: {AUTHORIZATION}", url]
    said = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
    found = re.search(r"Requests/sec:\s*(\S+)", said)
    if found is None or "Non-2xx" in said or "Socket errors" in said:
        sys.exit(said)
    return float(found[1]), said


def run(bench: Bench) -> None:
    store, rowlift = bench.database("sqlite"), os.environ["ROWLIFT"]
    bench.first_day(bench.rowlift("run", "--json", "--store", store))
    add = [rowlift, "user", "add", "bench", "--role", "reader", "--password-stdin", "--store", store]
    subprocess.run(add, cwd=bench.folder, input=PASSWORD, text=True, check=True, capture_output=True)
    with closing(sqlite3.connect(store)) as database:
        every = f"SELECT sys_id FROM employee WHERE rowid % {max(bench.rows // 10_000, 1)} = 0 ORDER BY 1"
        ids = [sys_id for (sys_id,) in database.execute(every)]
    deep = ids[len(ids) * 8 // 10 : len(ids) * 9 // 10]

    table, peer = "/api/now/table/employee", f"/{Path(store).stem}/employee"
    page = f"{table}?sysparm_limit=100&sysparm_query="
    # Datasette at its quickest: with neither a count nor suggested facets.
    peer_page = f"{peer}.json?_shape=objects&_size=100&_nocount=1&_nofacet=1&_nosuggest=1"
    tasks = {
        "record by key": (1, [f"{table}/{i}" for i in ids], [f"{peer}/{i}.json?_shape=objects" for i in ids]),
        "first page": (100, [f"{page}ORDERBYsys_id"], [peer_page]),
        "deep page by cursor": (
            100,
            [f"{page}sys_id%3E{i}%5EORDERBYsys_id" for i in deep],
            [f"{peer_page}&_next={i}" for i in deep],
        ),
    }
    with (
        serving(bench, rowlift, "serve", "--listen", "127.0.0.1:PORT", "--store", store) as ours,
        serving(bench, "datasette", store, "--host", "127.0.0.1", "--port", "PORT") as theirs,
    ):
        for task, (records, our_paths, their_paths) in tasks.items():
            if first_id(ours + our_paths[0], records) != first_id(theirs + their_paths[0], records):
                sys.exit(f"the two answers for {task} differ")
            rounds = [
                (rate(bench.folder, ours, our_paths), rate(bench.folder, theirs, their_paths))
                for _ in range(bench.runs)
            ]
            fast, slow = (median(rates) for rates in zip(*rounds, strict=True))
            print(
                f"  {task:24}{fast:7,.0f} a second   Datasette {slow:,.0f} = {fast / slow:.1f}x", flush=True
            )
