//! One JSON object of a vendor's file, read without regard to the letter case of keys or the types of values.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::row::number;

/// The members of a JSON object, as they are written.
pub(crate) type Members<'a> = BTreeMap<String, &'a RawValue>;

/// An event or a metric. Its keys are in lower case, and its values are non-empty text.
#[derive(Debug, Default)]
pub(crate) struct VendorObject(Vec<(String, String)>);

impl VendorObject {
    pub(crate) fn parse(json: &str) -> Result<Self, String> {
        let no_object = |_| "each entry of the list must be a JSON object";
        let mut object = VendorObject::default();
        for (key, value) in &serde_json::from_str::<Members<'_>>(json).map_err(no_object)? {
            match value.get() {
                "null" => {}
                "true" => object.set(key, "1"),
                "false" => object.set(key, "0"),
                text if text.starts_with('"') => {
                    object.set(key, &serde_json::from_str::<String>(text).map_err(no_object)?)
                }
                other => object.set(key, other),
            }
        }
        Ok(object)
    }

    pub(crate) fn set(&mut self, key: &str, text: &str) {
        if !text.trim().is_empty() {
            self.0.push((key.trim().to_ascii_lowercase(), text.trim().to_owned()));
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| key.as_str())
    }

    /// The value of `key`. If the key is repeated, the last value applies.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|(known, _)| known == key).map(|(_, text)| text.as_str())
    }

    pub(crate) fn is(&self, key: &str, word: &str) -> bool {
        self.text(key).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    /// The value of `key` as a number. Where Intel lists alternatives, as in `0xB7, 0xBB`, this is the first; the
    /// kernel switches to the others by itself.
    pub(crate) fn number(&self, key: &str) -> Result<Option<u64>, String> {
        let Some(text) = self.text(key) else { return Ok(None) };
        let has_alternatives = ["eventcode", "umask", "msrindex"].contains(&key);
        let first = if has_alternatives { text.split(',').next().unwrap_or(text) } else { text };
        number(first.trim()).map(Some).ok_or_else(|| format!("the value {text:?} of {key} is not a number"))
    }

    /// A field's value, which is 0 if it is missing.
    pub(crate) fn field(&self, key: &str) -> Result<u64, String> {
        Ok(self.number(key)?.unwrap_or(0))
    }

    pub(crate) fn description(&self) -> Option<&str> {
        self.text("briefdescription").or(self.text("publicdescription"))
    }
}
