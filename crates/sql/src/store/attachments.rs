//! The files attached to records: `sys_attachment` describes them, and `rowlift_attachment` holds their bytes.

use rowlift_model::{Kind, Referrer, Result, SYS_ATTACHMENT, SYS_ID};

use crate::database::Database;
use crate::statement::{Param, Statement};

/// Attachments count as references, so that neither undo nor `absent` removes a record from under them.
pub(crate) fn attachment_referrer() -> Referrer {
    Referrer { table: SYS_ATTACHMENT.into(), columns: vec![("table_sys_id".into(), SYS_ID.into())] }
}

impl Database {
    pub fn put_attachment(&self, id: &str, data: &[u8]) -> Result<()> {
        self.execute(
            "INSERT INTO rowlift_attachment (sys_id, data) VALUES (?, ?)",
            &[id.into(), Param::Blob(data)],
        )
    }

    pub fn attachment_data(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let select = "SELECT data FROM rowlift_attachment WHERE sys_id = ?";
        self.driver().blob(&Statement::with(self.dialect, select, &[id.into()]))
    }

    /// The ids of a record's attachments.
    pub fn attachments_of(&self, table: &str, record: &str) -> Result<Vec<String>> {
        let select = "SELECT sys_id FROM sys_attachment WHERE table_sys_id = ? AND table_name = ?";
        let select = Statement::with(self.dialect, select, &[record.into(), table.into()]);
        let rows = self.rows(&select, &[Kind::Text])?;
        Ok((0..rows.len()).map(|row| rows.get(row, 0).as_str().to_owned()).collect())
    }

    pub fn remove_attachment(&self, id: &str) -> Result<()> {
        self.execute("DELETE FROM rowlift_attachment WHERE sys_id = ?", &[id.into()])?;
        self.execute("DELETE FROM sys_attachment WHERE sys_id = ?", &[id.into()])
    }
}
