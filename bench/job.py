"""The whole job into a store, beside the same job and a bare upsert in hand-written SQL."""

from bench.measure import Bench, Timings, show


def compare(bench: Bench, kind: str, client: str) -> None:
    def round_() -> Timings:
        store = ("--json", "--store", bench.database(kind))
        timings = {
            "first load": bench.first_day(bench.rowlift("run", *store)),
            "dry run": bench.second_day(bench.rowlift("run", "--file", "day2.csv", "--dry-run", *store)),
            "re-import": bench.second_day(bench.rowlift("run", "--file", "day2.csv", *store)),
            "100 rows": bench.rowlift("run", "--file", "few.csv", *store).expect(updated=100),
        }
        bench.rowlift("undo", "4", *store)
        timings["undo of the re-import"] = bench.rowlift("undo", "3", *store).expect(
            restored=bench.rows // 20
        )
        for peer, key in [("job", []), ("upsert", ["number"])]:
            database = bench.database(kind)
            for task, day in [("first load", "day1.csv"), ("re-import", "day2.csv")]:
                timings[f"{peer} {task}"] = bench.script(f"{peer}-{client}.sh", day, *key, database)
        return timings

    timings = bench.medians(round_)
    for task in ["first load", "re-import"]:
        show(
            task,
            timings[task],
            {"whole job": timings[f"job {task}"], "bare upsert": timings[f"upsert {task}"]},
        )
    for task in ["dry run", "100 rows", "undo of the re-import"]:
        show(task, timings[task])
