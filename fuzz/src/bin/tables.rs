#![no_main]

use std::fs;

// The input is an events file, optionally followed by a zero byte and a mapfile.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    for (name, bytes) in ["events.json", "mapfile.csv"].into_iter().zip(input.split(|&byte| byte == 0)) {
        // A mapfile names folders, which must stay inside the temporary folder.
        let bytes: Vec<u8> =
            bytes.iter().copied().filter(|&byte| name != "mapfile.csv" || !b"/.".contains(&byte)).collect();
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    match evc::Machine::model("biglittle").unwrap().with_events_dir(folder.path()) {
        Ok(machine) => drop((evc_fuzz::exercise(machine.compile("a")), machine.list("a"))),
        Err(error) => drop(error.to_string()),
    }
});
