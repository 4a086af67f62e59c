//! Writes each model's sorted paths and contents as one string, with the offsets between them.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs;
use std::path::Path;

use crate::{Result, files};

pub fn pack(out: &Path) -> Result<()> {
    let mut code = String::from("&[\n");
    for path in files(Path::new("machines"), "json")? {
        let model: serde_json::Value = serde_json::from_str(&fs::read_to_string(&path)?)?;
        let tree: BTreeMap<String, String> = serde_json::from_value(model["files"].clone())?;
        let (mut text, mut bounds) = (String::new(), vec![0]);
        for piece in tree.iter().flat_map(|(path, content)| [path, content]) {
            text.push_str(piece);
            bounds.push(text.len());
        }
        writeln!(
            code,
            "ModelMachine {{ name: {:?}, description: {}, arch: {}, cpuid: {:?}, text: {text:?}, bounds: &{bounds:?} }},",
            path.file_stem().unwrap_or_default(),
            model["description"],
            model["arch"],
            model["cpuid"].as_str(),
        )?;
    }
    Ok(fs::write(out.join("machines.rs"), code + "]")?)
}
