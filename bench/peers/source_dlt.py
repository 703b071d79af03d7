"""source_dlt.py URL: merges `employee` into another schema with dlt, by Arrow and Parquet."""

import os
import sys
import tempfile

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt  # noqa: E402
from dlt.sources.sql_database import sql_table  # noqa: E402

url = sys.argv[1].replace("postgres://", "postgresql://")
table = sql_table(url.replace("postgresql://", "postgresql+psycopg2://"), "employee", backend="pyarrow")
merge = {"disposition": "merge", "strategy": "upsert", "skip_unchanged_rows": True}
with tempfile.TemporaryDirectory() as state:
    destination = dlt.destinations.postgres(url)
    pipeline = dlt.pipeline("bench", pipelines_dir=state, destination=destination, dataset_name="theirs")
    pipeline.run(table, write_disposition=merge, primary_key="number", loader_file_format="parquet")
