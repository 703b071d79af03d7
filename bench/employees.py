"""The benchmark's HR export: day1.csv, and day2.csv with 5% of rows changed and 1% new.

Rows come in no key order, managers often appear after their reports, and some notes
need quoting.
"""

import csv
import random
import sys
from datetime import date, timedelta
from pathlib import Path

HEADER = (
    "number user_name first_name last_name email phone title department location "
    "manager status active hired_on last_login salary notes"
).split()
FIRST = "Ada Björn Chloé Dmitri Esra Farid Grace Hiro Inés Jamal Kavya Liam Mei Noor Oskar Priya".split()
LAST = "Abara Becker Costa Dubois Eriksen Fujita García Haddad Ivanov Jensen Kowalski O'Neil Müller".split()
TITLES = ["Analyst", "Engineer", "Senior Engineer", "Manager", "Director", "Technician", "Buyer"]
STATUSES = ["employed"] * 8 + ["on_leave", "contractor"]
NOTES = [""] * 6 + ["Remote", "Desk 4, east wing", 'Goes by "Sam"', "Badge reissued\nSee facilities"]
DAYS = [(date(2000, 1, 1) + timedelta(n)).isoformat() for n in range(9000)]
TITLE, LAST_LOGIN = HEADER.index("title"), HEADER.index("last_login")


def employee(n: int, managers: int, rng: random.Random) -> list[str]:
    pick, below = rng.choice, rng.randrange
    return [
        f"E{n:08}",
        f"user{n}",
        pick(FIRST),
        pick(LAST),
        f"user{n}@example.com",
        f"0{below(10**9):09}",
        pick(TITLES),
        f"Department {below(200)}",
        f"Site {below(500)}",
        f"E{below(min(n, managers)):08}" if n else "",
        pick(STATUSES),
        "true" if below(10) else "false",
        pick(DAYS),
        f"2026-{1 + below(11):02}-{1 + below(28):02} {below(24):02}:{below(60):02}:{below(60):02}",
        f"{30000 + below(150000)}.{below(100):02}",
        pick(NOTES),
    ]


def write(path: Path, rows: list[list[str]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([HEADER, *rows])


def generate(folder: Path, count: int, seed: int) -> None:
    rng = random.Random(seed)
    managers = max(1, count // 8)
    rows = [employee(n, managers, rng) for n in range(count)]
    rng.shuffle(rows)
    write(folder / "day1.csv", rows)
    for row in rng.sample(rows, count // 20):
        row[TITLE] = "Lead " + row[TITLE]
        row[LAST_LOGIN] = "2026-12" + row[LAST_LOGIN][7:]
    rows += [employee(count + n, managers, rng) for n in range(count // 100)]
    rng.shuffle(rows)
    write(folder / "day2.csv", rows)
    write(folder / "few.csv", [[*row[:-1], "Moved"] for row in rows[:100]])


if __name__ == "__main__":
    generate(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
