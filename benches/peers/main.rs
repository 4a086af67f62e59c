//! Measures evc beside libpfm4 and perf in one run, and skips a peer that is not installed. `cargo bench -- NAME...`
//! runs only those parts. `docs/speed.md` has the method and the figures.

mod cgroups;
mod commands;
mod comparing;
mod floors;
mod library;
mod recorder;
mod report;
mod timing;
mod weight;

const PARTS: &[(&str, fn())] = &[
    ("strings", library::strings),
    ("parse", commands::parse),
    ("stat", commands::stat),
    ("list", commands::list),
    ("topdown", commands::topdown),
    ("metrics", library::metrics),
    ("cgroups", cgroups::fixed),
    ("containers", cgroups::coming_and_going),
    ("alarms", comparing::false_alarms),
    ("hyperfine", comparing::beside_hyperfine),
    ("intervals", commands::intervals),
    ("record", recorder::record),
    ("report", report::report),
    ("split", commands::split),
    ("scaling", library::scaling),
    ("reading", library::reading),
    ("size", weight::size),
    ("build", weight::build),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["compile", expression] => library::compile_short(expression),
        ["compile", piece, count] => library::compile_long(piece, count.parse().unwrap()),
        ["memory-of", program, rest @ ..] => commands::memory_of(program, rest),
        // `cargo test --all-targets` runs this program too, without `--bench`.
        words if words.contains(&"--bench") => {
            timing::write_model();
            let chosen = PARTS.iter().filter(|(name, _)| words.len() == 1 || words.contains(name));
            chosen.for_each(|(_, part)| part());
        }
        _ => {}
    }
}
