"""read.py READER FILE: reads every cell into memory, and prints the seconds taken after start-up."""

import sys
import time

import duckdb
import polars
import python_calamine

reader, path = sys.argv[1:]
suffix = path.split(".")[1]
start = time.perf_counter()
if reader == "duckdb":
    call = "read_csv(?, all_varchar = true)" if suffix == "csv" else "read_json(?)"
    duckdb.connect(config={"autoinstall_known_extensions": False}).execute(
        f"FROM {call}", [path]
    ).to_arrow_table()
elif reader == "python-calamine":
    python_calamine.CalamineWorkbook.from_path(path).get_sheet_by_index(0).to_python()
elif suffix == "csv":
    polars.read_csv(path, infer_schema=False)
else:
    (polars.read_ndjson if suffix == "jsonl" else polars.read_json)(path)
print(time.perf_counter() - start)
