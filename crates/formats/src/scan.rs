//! Searching short runs of bytes. Most cells end within 16 bytes, where a call to `memchr` costs more than
//! its search.

use wide::u8x16;

/// The index of the first of `wanted` at or after `from`.
#[inline(always)]
pub fn find<const N: usize>(bytes: &[u8], from: usize, wanted: [u8; N]) -> Option<usize> {
    let mut at = from;
    while let Some(chunk) = bytes.get(at..)?.first_chunk::<16>() {
        let chunk = u8x16::from(*chunk);
        let hits =
            wanted.iter().fold(u8x16::splat(0), |hits, byte| hits | chunk.simd_eq(u8x16::splat(*byte)));
        match hits.to_bitmask() {
            0 => at += 16,
            mask => return Some(at + mask.trailing_zeros() as usize),
        }
    }
    bytes[at..].iter().position(|byte| wanted.contains(byte)).map(|index| at + index)
}

/// Compares short names without a call to `memcmp`.
#[inline(always)]
pub fn same(a: &[u8], b: &[u8]) -> bool {
    if a.len() <= 2 { a.len() == b.len() && a.first() == b.first() && a.last() == b.last() } else { a == b }
}

/// Counts CR, LF and CRLF as one each.
pub fn line_breaks(bytes: &[u8]) -> u32 {
    let ends_line = |at: &usize| bytes[*at] == b'\r' || *at == 0 || bytes[at - 1] != b'\r';
    memchr::memchr2_iter(b'\r', b'\n', bytes).filter(ends_line).count() as u32
}
