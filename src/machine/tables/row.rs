//! One vendor event, and its line in a `pmu-events/` file.
//!
//! The build script and the importer compile this file too, so it uses nothing else of the crate.

/// The `pmu` of an event that belongs to every core PMU.
pub(crate) const ANY_CORE: &str = "core";

/// The prefix of the `terms` of a loaded event that cannot be encoded. The reason follows it.
pub(crate) const UNUSABLE: &str = "unusable=";

/// One named event's columns. An empty string means "none".
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct EventRow<S> {
    /// In lower case.
    pub name: S,
    pub pmu: S,
    /// `field=value` pairs. The machine's `format/` files decide the bits.
    pub terms: S,
    pub period: u32,
    /// The counters that the vendor allows, such as `0,1,2,3` or `fixed1`.
    pub counters: S,
    pub scale: S,
    pub unit: S,
    pub per_package: bool,
    pub deprecated: bool,
    pub topic: S,
    /// A regular expression for the `identifier` of a system PMU.
    pub compat: S,
    /// Only a user's events directory has descriptions.
    pub description: S,
}

impl<'a> EventRow<&'a str> {
    /// The key that a file is sorted by.
    pub(crate) fn order(&self) -> (&'a str, &'a str, &'a str) {
        (self.name, self.pmu, self.compat)
    }

    #[allow(dead_code, reason = "for the build script")]
    pub(crate) fn parse(line: &'a str) -> Result<Self, String> {
        let mut cells = line.split('\t');
        let mut next = || cells.next().unwrap_or("");
        let [name, pmu, terms, period, counters, scale, unit, flags, topic, compat, extra] =
            std::array::from_fn(|_| next());
        if !extra.is_empty() {
            return Err("too many columns".into());
        }
        if let Some(flag) = flags.split(',').find(|flag| !["", "per-pkg", "deprecated"].contains(flag)) {
            return Err(format!("unknown flag `{flag}`"));
        }
        let period = if period.is_empty() { Ok(0) } else { period.parse() };
        let row = EventRow {
            name,
            pmu,
            terms,
            period: period.map_err(|_| "the period is not a number")?,
            counters,
            scale,
            unit,
            per_package: flags.contains("per-pkg"),
            deprecated: flags.contains("deprecated"),
            topic,
            compat,
            description: "",
        };
        row.validate().map(|()| row)
    }

    pub(crate) fn owned(&self) -> EventRow<String> {
        self.map(|&text| text.to_owned())
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let is_word = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_graphic());
        if !is_word(self.name) || self.name.bytes().any(|b| b.is_ascii_uppercase()) {
            return Err(format!("{:?} cannot be an event's name", self.name));
        }
        if !is_word(self.pmu) {
            return Err(format!("{:?} cannot be a PMU's name", self.pmu));
        }
        let is_value = |text: &str| text == "?" || number(text).is_some();
        let is_term =
            |term: &str| term.split_once('=').is_some_and(|(field, value)| is_word(field) && is_value(value));
        if !self.terms.starts_with(UNUSABLE)
            && let Some(term) = self.terms.split(',').find(|term| !is_term(term))
        {
            return Err(format!("{term:?} is not of the form field=number"));
        }
        if !self.scale.is_empty() && !self.scale.parse::<f64>().is_ok_and(f64::is_finite) {
            return Err(format!("the scale {:?} is not a number", self.scale));
        }
        Ok(())
    }
}

impl EventRow<String> {
    pub(crate) fn borrowed(&self) -> EventRow<&str> {
        self.map(String::as_str)
    }
}

impl<S> EventRow<S> {
    fn map<'a, T>(&'a self, convert: impl Fn(&'a S) -> T) -> EventRow<T> {
        EventRow {
            name: convert(&self.name),
            pmu: convert(&self.pmu),
            terms: convert(&self.terms),
            period: self.period,
            counters: convert(&self.counters),
            scale: convert(&self.scale),
            unit: convert(&self.unit),
            per_package: self.per_package,
            deprecated: self.deprecated,
            topic: convert(&self.topic),
            compat: convert(&self.compat),
            description: convert(&self.description),
        }
    }
}

/// Parses a number as perf writes it: decimal, or hexadecimal after `0x`. A leading zero does not mean octal.
pub(crate) fn number(text: &str) -> Option<u64> {
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, 10),
    };
    // The standard library would accept a sign.
    if digits.starts_with('+') { None } else { u64::from_str_radix(digits, radix).ok() }
}

/// Splits a `ScaleUnit` such as `100%` or `6.1e-5MiB` into its factor and its unit.
pub(crate) fn split_scale(text: &str) -> Option<(&str, &str)> {
    let is_number = |end: &usize| text.get(..*end).is_some_and(|scale| scale.parse::<f64>().is_ok());
    let end = (1..=text.len().min(64)).rev().find(is_number)?;
    Some((&text[..end], text[end..].trim()))
}
