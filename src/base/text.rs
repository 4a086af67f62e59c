//! Decodes text files, and escapes text for terminals.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

/// The size past which a snapshot, an event table or any other file is refused.
pub(crate) const FILE_BYTES: u64 = 64 << 20;

/// Reads all of `reader` as UTF-8, or as UTF-16 if it starts with a byte-order mark.
pub(crate) fn decode(reader: impl Read) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(512);
    reader.take(FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > FILE_BYTES {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", FILE_BYTES >> 20)));
    }
    Ok(decode_bytes(&bytes))
}

pub(crate) fn decode_bytes(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into_owned()
}

pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    decode(std::fs::File::open(path)?)
}

/// Whether a terminal would act on `c` instead of showing it.
pub(crate) fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with control characters written as escapes, so that it is safe to show on a terminal.
///
/// evc's own messages are already safe. Use this on names and descriptions, which come from users and files.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Nearly all text is plain ASCII, which this loop finds many bytes at a time.
    let is_plain = text.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~'));
    if is_plain || !text.contains(is_unprintable) {
        return text.into();
    }
    let mut safe = String::new();
    for c in text.chars() {
        if is_unprintable(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe.into()
}

#[cfg(test)]
mod tests {
    use super::{is_unprintable, printable};

    #[test]
    fn text_is_changed_exactly_if_it_has_an_unprintable_character() {
        for c in '\0'..'\u{2100}' {
            let text = format!("plain text, and then {c}");
            assert_eq!(printable(&text) != text, is_unprintable(c), "{c:?}");
        }
    }
}
