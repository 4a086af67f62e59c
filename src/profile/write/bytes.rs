//! Builds the records and sections of a `perf.data`, in this machine's byte order.

/// The most bytes that follow a record's header, whose size has 16 bits.
pub(super) const LONGEST_BODY: u64 = u16::MAX as u64 - 8;

#[derive(Clone, Default)]
pub(super) struct Bytes(pub Vec<u8>);

impl Bytes {
    pub(super) fn new() -> Self {
        Self::default()
    }

    pub(super) fn len(&self) -> u64 {
        self.0.len() as u64
    }

    pub(super) fn raw(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.extend_from_slice(bytes.as_ref());
        self
    }

    pub(super) fn u32(&mut self, value: u32) -> &mut Self {
        self.raw(value.to_ne_bytes())
    }

    pub(super) fn u64(&mut self, value: u64) -> &mut Self {
        self.raw(value.to_ne_bytes())
    }

    /// Appends a 32-bit count.
    pub(super) fn count(&mut self, items: usize) -> &mut Self {
        self.u32(items as u32)
    }

    /// `text`, a zero, and more zeros up to a multiple of `align` bytes.
    pub(super) fn padded(&mut self, text: impl AsRef<[u8]>, align: usize) -> &mut Self {
        let end = self.0.len() + (text.as_ref().len() + 1).next_multiple_of(align);
        self.raw(text).0.resize(end, 0);
        self
    }

    /// `bytes`, and zeros up to a multiple of eight of them.
    pub(super) fn aligned(&mut self, bytes: &[u8]) -> &mut Self {
        self.raw(bytes).raw(&[0; 8][..bytes.len().next_multiple_of(8) - bytes.len()])
    }

    /// A string of a feature section: its padded length, and then itself.
    pub(super) fn string(&mut self, text: &str) -> &mut Self {
        self.count((text.len() + 1).next_multiple_of(64)).padded(text, 64)
    }

    /// A list of strings in a feature section: their number, and then each.
    pub(super) fn strings(&mut self, texts: &[String]) -> &mut Self {
        self.count(texts.len());
        for text in texts {
            self.string(text);
        }
        self
    }

    /// Appends a record header and `body`. The size must fit in 16 bits.
    pub(super) fn record(&mut self, kind: u32, misc: u16, body: &Bytes) -> &mut Self {
        let size = 8 + body.len() as u16;
        self.u32(kind).raw(misc.to_ne_bytes()).raw(size.to_ne_bytes()).raw(&body.0)
    }

    /// Takes the bytes, at the end of a chain of calls.
    pub(super) fn done(&mut self) -> Bytes {
        std::mem::take(self)
    }
}
