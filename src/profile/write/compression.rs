//! Packs records into `COMPRESSED` records.
//!
//! Each call makes one whole zstd frame, so the file never ends inside a frame, and a failed write spoils no later one.
//! The frame is flushed at the end of each record, because perf refuses a record that gives it no bytes.

use std::io;

use zstd::zstd_safe::zstd_sys::ZSTD_EndDirective::{ZSTD_e_end, ZSTD_e_flush};
use zstd::zstd_safe::{CCtx, CParameter, InBuffer, OutBuffer, ResetDirective, get_error_name};

use super::bytes::{Bytes, LONGEST_BODY};
use super::kind;

/// The bytes that go into one record. They fit there even if they grow.
const PIECE: usize = 60 << 10;
/// The room that a reader must make for the contents of one record.
const READER_BUFFER: u32 = 64 << 10;

pub(super) struct Compressor {
    context: CCtx<'static>,
    level: u8,
    body: Bytes,
    bytes_in: u64,
    bytes_out: u64,
}

fn failure(code: usize) -> io::Error {
    io::Error::other(format!("zstd failed: {}", get_error_name(code)))
}

impl Compressor {
    pub(super) fn new(level: u8) -> Self {
        let body = Bytes(Vec::with_capacity(LONGEST_BODY as usize));
        Compressor { context: CCtx::create(), level, body, bytes_in: 0, bytes_out: 0 }
    }

    /// Appends `records` to `out`, compressed.
    pub(super) fn compress(&mut self, records: &[u8], out: &mut Bytes) -> io::Result<()> {
        self.context.reset(ResetDirective::SessionOnly).map_err(failure)?;
        self.context.set_parameter(CParameter::CompressionLevel(self.level.into())).map_err(failure)?;
        // Knowing the size, zstd makes its tables no larger than they need be.
        self.context.set_pledged_src_size(Some(records.len() as u64)).map_err(failure)?;
        let mut pieces = records.chunks(PIECE).peekable();
        while let Some(piece) = pieces.next() {
            let directive = if pieces.peek().is_some() { ZSTD_e_flush } else { ZSTD_e_end };
            self.body.0.clear();
            let (mut input, mut output) = (InBuffer::around(piece), OutBuffer::around(&mut self.body.0));
            if self.context.compress_stream2(&mut output, &mut input, directive).map_err(failure)? != 0 {
                return Err(io::Error::other("zstd made more bytes than fit in a record"));
            }
            out.record(kind::COMPRESSED, 0, &self.body);
            self.bytes_out += self.body.len();
        }
        self.bytes_in += records.len() as u64;
        Ok(())
    }

    /// The feature section, with the ratio so far.
    pub(super) fn feature(&self) -> Bytes {
        const VERSION: u32 = 0;
        const ZSTD: u32 = 1;
        let ratio = self.bytes_in.checked_div(self.bytes_out).unwrap_or(0).max(1) as u32;
        Bytes::new().u32(VERSION).u32(ZSTD).u32(self.level.into()).u32(ratio).u32(READER_BUFFER).done()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_fits_in_its_records_and_comes_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(3 * PIECE).collect();
        let mut out = Bytes::new();
        Compressor::new(3).compress(&noise, &mut out).unwrap();
        let (mut rest, mut bodies) = (&out.0[..], Vec::new());
        while let [_, _, _, _, _, _, a, b, ..] = *rest {
            bodies.push(&rest.split_off(..u16::from_ne_bytes([a, b]).into()).unwrap()[8..]);
        }
        assert_eq!(bodies.len(), 3);
        assert!(zstd::decode_all(&bodies.concat()[..]).unwrap() == noise);
    }
}
