//! New records' ids.

use std::time::{SystemTime, UNIX_EPOCH};

/// Makes `sys_id`s: the time in microseconds, 40 random bits and a counter. They ascend, so an index on
/// them grows at its end.
#[derive(Debug)]
pub struct Mint(u128);

impl Default for Mint {
    fn default() -> Self {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros();
        Self(now << 72 | u128::from(rand::random::<u64>() >> 24) << 32)
    }
}

impl Mint {
    pub fn advance(&mut self) -> [u8; 16] {
        self.0 += 1;
        self.0.to_be_bytes()
    }

    pub fn sys_id(&mut self) -> String {
        const_hex::encode(self.advance())
    }
}
