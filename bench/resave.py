"""resave.py FOLDER: writes day1.csv again in the other formats, a row at a time."""

import csv
import gzip
import json
import shutil
import sys
from pathlib import Path
from xml.sax.saxutils import escape

import xlsxwriter

folder = Path(sys.argv[1])
with (folder / "day1.csv").open("rb") as plain, gzip.open(folder / "day1.csv.gz", "wb", 6) as packed:
    shutil.copyfileobj(plain, packed)
with (
    (folder / "day1.csv").open(newline="", encoding="utf-8") as source,
    (folder / "day1.json").open("w", encoding="utf-8") as as_json,
    (folder / "day1.jsonl").open("w", encoding="utf-8") as as_lines,
    (folder / "day1.xml").open("w", encoding="utf-8") as as_xml,
    # With shared strings, as Excel saves it.
    xlsxwriter.Workbook(folder / "day1.xlsx", {"strings_to_urls": False}) as workbook,
):
    rows, sheet = csv.DictReader(source), workbook.add_worksheet()
    sheet.write_row(0, 0, rows.fieldnames)
    as_xml.write("<rows>\n")
    for number, row in enumerate(rows, 1):
        line = json.dumps(row, ensure_ascii=False, separators=(",", ":"))
        as_json.write(("[" if number == 1 else ",\n") + line)
        as_lines.write(line + "\n")
        as_xml.write(
            f"<row>{''.join(f'<{name}>{escape(value)}</{name}>' for name, value in row.items())}</row>\n"
        )
        sheet.write_row(number, 0, row.values())
    as_json.write("]\n")
    as_xml.write("</rows>\n")
