"""pysnc against a running server over TLS. `cli/clients.rs` starts both, and imports 250 incidents first."""

import hashlib
import os
import unittest

from pysnc import ServiceNowClient
from pysnc.exceptions import AuthenticationException, RequestException, RoleException

URL, PASSWORD = os.environ["ROWLIFT_URL"], os.environ["ROWLIFT_PASSWORD"]


def connect(auth):
    return ServiceNowClient(URL, auth, verify="cert.pem")


class Pysnc(unittest.TestCase):
    def setUp(self):
        self.client = connect(("admin", PASSWORD))
        self.addCleanup(self.client.session.close)

    def incidents(self, query, **options):
        records = self.client.GlideRecord("incident", **options)
        records.add_encoded_query(query)
        records.query()
        return records

    def insert(self, description):
        record = self.client.GlideRecord("incident")
        record.initialize()
        record.short_description = description
        self.assertTrue(record.insert())
        return record

    def test_paging(self):
        records = self.incidents("rank>=0", batch_size=40)
        self.assertEqual(records.get_row_count(), 250)
        self.assertEqual([int(record.rank.get_value()) for record in records], list(range(250)))

    def test_display_values_and_dot_walks(self):
        record = self.client.GlideRecord("incident")
        record.fields = ["number", "state", "assignment_group", "assignment_group.name"]
        self.assertTrue(record.get("rank", 1))
        self.assertEqual((record.get_value("state"), record.get_display_value("state")), ("1", "New"))
        self.assertEqual(record.get_display_value("assignment_group"), "Group 1")
        self.assertEqual(record.assignment_group.name, "Group 1")

    def test_subqueries(self):
        groups = self.client.GlideRecord("sys_user_group")
        groups.add_join_query("incident", "sys_id", "assignment_group").add_query("rank", "2")
        groups.query()
        self.assertEqual([group.name.get_value() for group in groups], ["Group 2"])

    def test_insert_update_delete(self):
        record = self.insert("Drucker brennt \N{FIRE}")
        self.assertRegex(record.number.get_value(), r"^INC\d{7}$")
        record.state = "2"
        record.active = False
        self.assertTrue(record.update())
        again = self.client.GlideRecord("incident")
        self.assertTrue(again.get(record.sys_id))
        self.assertEqual(again.short_description, "Drucker brennt \N{FIRE}")
        self.assertEqual(again.get_display_value("state"), "In Progress")
        self.assertEqual((again.get_value("active"), again.get_value("sys_mod_count")), ("false", "1"))
        self.assertTrue(again.delete())
        self.assertFalse(self.client.GlideRecord("incident").get(record.sys_id))

    def test_batch(self):
        for number in range(5):
            self.insert(f"batch {number}")
        records = self.incidents("short_descriptionSTARTSWITHbatch")
        for record in records:
            record.state = "7"
        self.assertTrue(records.update_multiple())
        closed = self.incidents("short_descriptionSTARTSWITHbatch^state=7")
        self.assertEqual(len(closed), 5)
        self.assertTrue(closed.delete_multiple())
        self.assertEqual(len(self.incidents("short_descriptionSTARTSWITHbatch")), 0)

    def test_a_long_query_goes_through_the_batch_api(self):
        ranks = ",".join(str(rank) for rank in range(100, 4000))
        self.assertEqual(len(list(self.incidents(f"rankIN{ranks}"))), 150)

    def test_attachments(self):
        record, data = self.insert("with a file"), bytes(range(256)) * 40
        location = record.add_attachment("r\u00e9sum\u00e9.bin", data)
        attachments = record.get_attachments()
        self.assertEqual(len(attachments), 1)
        self.assertTrue(attachments.next())
        self.assertEqual(location, f"{URL}/api/now/v1/attachment/{attachments.sys_id}/file")
        self.assertEqual(attachments.file_name, "r\u00e9sum\u00e9.bin")
        self.assertEqual(attachments.hash, hashlib.sha256(data).hexdigest())
        self.assertEqual(attachments.read(), data)
        attachments.delete()
        self.assertEqual(len(record.get_attachments()), 0)

    def test_import(self):
        # pysnc has no call for the Import Set API; its users post through its session.
        body = {"records": [{"name": name, "note": "pushed"} for name in ["Night", "Group 1", ""]]}
        reply = self.client.session.post(
            f"{URL}/api/now/import/u_groups/insertMultiple", json=body, verify="cert.pem"
        )
        rows = self.client.GlideRecord("u_groups")
        rows.add_query("sys_import_set", reply.json()["import_set_id"])
        rows.query()
        self.assertEqual(
            [row.get_value("sys_import_state") for row in rows], ["inserted", "unchanged", "error"]
        )
        self.assertTrue(self.client.GlideRecord("sys_user_group").get("name", "Night"))

    def test_refusals(self):
        with self.assertRaisesRegex(RequestException, "no field `rnak`"):
            self.incidents("rnak=1")
        with self.assertRaisesRegex(RoleException, "required"):
            self.insert("")
        with self.assertRaises(AuthenticationException):
            connect(("nobody", "wrong")).GlideRecord("incident").query()


if __name__ == "__main__":
    unittest.main()
