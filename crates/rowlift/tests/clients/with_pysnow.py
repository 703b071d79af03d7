"""pysnow against a running server. `cli/clients.rs` starts both, and imports 250 incidents first."""

import os
import unittest
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pysnow
from pysnow.exceptions import NoResults

HOST = os.environ["ROWLIFT_URL"].removeprefix("http://")


class Pysnow(unittest.TestCase):
    def setUp(self):
        password = os.environ["ROWLIFT_PASSWORD"]
        self.client = pysnow.Client(host=HOST, user="admin", password=password, use_ssl=False)
        self.addCleanup(self.client.close)

    def resource(self, path="/table/incident"):
        return self.client.resource(api_path=path)

    def test_paging(self):
        query, ranks = "rank>=0^ORDERBYDESCrank", []
        for offset in range(0, 300, 100):
            page = self.resource().get(query, limit=100, offset=offset, fields=["rank"], stream=True)
            ranks += [int(record["rank"]) for record in page.all()]
        self.assertEqual(ranks, list(reversed(range(250))))

    def test_the_legacy_api_follows_links(self):
        self.client.request_params = {"sysparm_limit": 60}
        request = self.client.query("incident", query="rank>=0")
        self.assertEqual(len({record["sys_id"] for record in request.get_multiple()}), 250)

    def test_the_query_builder(self):
        now = datetime.now(UTC)
        query = pysnow.QueryBuilder().field("rank").between(10, 12).AND()
        query = query.field("sys_created_on").between(now - timedelta(days=1), now + timedelta(days=1))
        self.assertEqual([record["rank"] for record in self.resource().get(query).all()], ["10", "11", "12"])

    def test_insert_update_delete(self):
        made = self.resource().create({"short_description": "Jam", "assignment_group": "Group 2"}).one()
        group = self.client.session.get(made["assignment_group"]["link"]).json()["result"]
        self.assertEqual(group["name"], "Group 2")
        number = {"number": made["number"]}
        self.assertEqual(self.resource().update(number, {"state": 2}).one()["state"], "2")
        self.assertEqual(self.resource().get(number, display_value=True).one()["state"], "In Progress")
        self.assertEqual(self.resource().delete(number), {"status": "record deleted"})
        with self.assertRaises(NoResults):
            self.resource().get(number).one()

    def test_import(self):
        results = [self.resource("/import/u_groups").create({"name": "Night"}).one() for _ in range(2)]
        self.assertEqual([result["status"] for result in results], ["inserted", "ignored"])
        group = self.resource("/table/sys_user_group").get({"name": "Night"}).one()
        self.assertEqual({result["sys_id"] for result in results}, {group["sys_id"]})

    def test_attachments(self):
        record = self.resource().create({"short_description": "with a file"}).one()["sys_id"]
        Path("note.txt").write_text("hello\n")
        made = self.resource().attachments.upload(record, "note.txt").one()
        listed = self.resource().attachments.get(record)
        self.assertEqual([(it["file_name"], it["size_bytes"]) for it in listed], [("note.txt", "6")])
        self.assertEqual(self.client.session.get(made["download_link"]).text, "hello\n")
        self.resource().attachments.delete(made["sys_id"])
        self.assertEqual(self.resource().attachments.get(record), [])


if __name__ == "__main__":
    unittest.main()
