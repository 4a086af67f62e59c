//! Writes JSON that is safe to show on a terminal, with one list item on each line.

use std::fmt::Write as _;
use std::io::{self, Write};

use serde::Serialize;

use crate::base::text::is_unprintable;

/// The version of every document that `docs/json.md` describes.
const VERSION: u32 = 1;

/// `value` as JSON. Control characters are escaped even where JSON does not require it.
pub(crate) fn text(value: &(impl Serialize + ?Sized)) -> io::Result<String> {
    let text = serde_json::to_string(value)?;
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            write!(safe, "\\u{:04x}", u32::from(c)).map_err(io::Error::other)?;
        } else {
            safe.push(c);
        }
    }
    Ok(safe)
}

/// Streams a document's top-level object, key by key.
pub(crate) struct JsonWriter<'a>(&'a mut dyn Write);

impl<'a> JsonWriter<'a> {
    pub(crate) fn start(out: &'a mut dyn Write) -> io::Result<Self> {
        write!(out, "{{\n  \"version\": {VERSION}")?;
        Ok(JsonWriter(out))
    }

    pub(crate) fn value(&mut self, key: &str, value: &(impl Serialize + ?Sized)) -> io::Result<()> {
        write!(self.0, ",\n  \"{key}\": {}", text(value)?)
    }

    pub(crate) fn list(
        &mut self,
        key: &str,
        items: impl IntoIterator<Item = impl Serialize>,
    ) -> io::Result<()> {
        write!(self.0, ",\n  \"{key}\": [")?;
        let mut separator = "";
        for item in items {
            write!(self.0, "{separator}\n    {}", text(&item)?)?;
            separator = ",";
        }
        self.0.write_all(if separator.is_empty() { b"]" } else { b"\n  ]" })
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        writeln!(self.0, "\n}}")
    }
}
