//! The rules of `pmu-events/event-corrections.txt`.
//!
//! The build script compiles this file too, so it uses nothing else of the crate.

const RULES: &str = include_str!("../../../pmu-events/event-corrections.txt");

/// One event's wrong terms, and the right ones.
pub(crate) struct EventCorrection {
    pub name: &'static str,
    pub pmu: &'static str,
    pub old: &'static str,
    pub new: &'static str,
}

/// The corrections of the table `name`, such as `x86/arrowlake`.
pub(crate) fn of_table(name: &str) -> impl Iterator<Item = EventCorrection> {
    RULES.lines().filter_map(move |line| match line.split('\t').collect::<Vec<_>>()[..] {
        [table, event, pmu, old, new] if table == name => {
            Some(EventCorrection { name: event, pmu, old, new })
        }
        _ => None,
    })
}

/// Corrects `text`, which is the `.tsv` file of `table`.
#[allow(dead_code, reason = "for the build script")]
pub(crate) fn apply(table: &str, mut text: String) -> Result<String, String> {
    for EventCorrection { name, pmu, old, new } in of_table(table) {
        let [old, new] = [old, new].map(|terms| format!("\n{name}\t{pmu}\t{terms}\t"));
        if !text.contains(&old) {
            return Err(format!("the correction of {name} in {table} no longer matches its table"));
        }
        text = text.replace(&old, &new);
    }
    Ok(text)
}
