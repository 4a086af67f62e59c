//! Writes a profile: as tables, as JSON, or as folded stacks.

mod json;
mod table;

use std::io::{self, Write};

use crate::base::text::printable;
use crate::profile::read::profile::Profile;

/// The form in which a [`Profile`] is written.
#[derive(Clone, Copy, Debug)]
pub enum ProfileForm {
    /// A table for each event, with at most this many rows.
    Text(usize),
    /// One JSON object, as `docs/json.md` describes it.
    Json,
    /// A line for each stack, as flame graph tools read them.
    Folded,
}

impl Profile {
    /// Writes the profile. This makes many small writes, so `out` should be buffered.
    ///
    /// # Errors
    /// If writing to `out` fails.
    pub fn write(&self, out: &mut dyn Write, form: ProfileForm) -> io::Result<()> {
        match form {
            ProfileForm::Text(most_rows) => table::write(out, self, most_rows),
            ProfileForm::Json => json::write(out, self),
            ProfileForm::Folded => self.write_folded(out),
        }
    }

    /// `;` parts the frames, so one in a name, as in Rust's `[u8; 4]`, becomes `:`.
    fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        for (frames, weight) in &self.stacks {
            let frames: Vec<String> = frames.iter().map(|name| printable(name).replace(';', ":")).collect();
            writeln!(out, "{} {weight}", frames.join(";"))?;
        }
        Ok(())
    }
}
