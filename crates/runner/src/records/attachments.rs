//! Files attached to records. `sys_attachment` lists them.

use rowlift_model::{Error, Mint, Result, SYS_ATTACHMENT};

use crate::runner::{Runner, now};

/// A file to attach.
#[derive(Debug, Clone, Copy)]
pub struct Attachment<'a> {
    pub file_name: &'a str,
    pub content_type: &'a str,
    pub data: &'a [u8],
}

const LONGEST_LABEL: usize = 255;

impl Runner {
    /// Returns the attachment's `sys_id`; none if there is no such record.
    pub fn attach(&self, table: &str, record: &str, file: Attachment<'_>) -> Result<Option<String>> {
        for (what, label) in [("file name", file.file_name), ("content type", file.content_type)] {
            if label.trim().is_empty() || label.len() > LONGEST_LABEL || label.contains(char::is_control) {
                return Err(Error::usage(format!("the attachment's {what} cannot be stored"))
                    .help(format!("use 1 to {LONGEST_LABEL} bytes, without control characters")));
            }
        }
        let hash = const_hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, file.data));
        let size = file.data.len().to_string();
        self.writing(table, |table| {
            if self.stored(table, record)?.is_none() {
                return Ok(None);
            }
            let values = [
                ("file_name", file.file_name),
                ("content_type", file.content_type),
                ("size_bytes", &size),
                ("size_compressed", &size),
                ("compressed", "false"),
                ("table_name", &table.name),
                ("table_sys_id", record),
                ("hash", &hash),
                ("state", "available"),
            ];
            let (id, values) =
                (Mint::default().sys_id(), values.map(|(name, value)| (name, Some(value.into()))));
            self.store.record(SYS_ATTACHMENT, &id, (&now(), &self.user), &values)?;
            self.store.put_attachment(&id, file.data)?;
            Ok(Some(id))
        })
    }

    pub fn attachment_data(&self, id: &str) -> Result<Option<Vec<u8>>> {
        self.store.attachment_data(id)
    }

    pub fn remove_attachment(&self, id: &str) -> Result<()> {
        self.store.transaction(|| self.store.remove_attachment(id))
    }
}
