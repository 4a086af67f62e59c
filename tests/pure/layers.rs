//! The folders of `src/` are layers, as `docs/architecture.md` says.

use std::fs;
use std::path::{Path, PathBuf};

/// From the lowest to the highest.
const ORDER: [&str; 10] =
    ["base", "sys", "machine", "compile", "query", "backend", "metric", "measure", "profile", "report"];

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The folders of `src/`, from the lowest layer to the highest. `bin` holds the command, which is no layer.
fn layers(source: &Path) -> Vec<&'static str> {
    for entry in fs::read_dir(source).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let name = entry.file_name().into_string().unwrap();
        assert!(name == "bin" || ORDER.contains(&&*name), "src/{name} has no place among the layers");
    }
    ORDER.into_iter().filter(|layer| source.join(layer).is_dir()).collect()
}

#[test]
fn a_layer_uses_only_earlier_ones_and_nothing_through_the_root() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layers = layers(&source);
    let mut uses = 0;
    for (position, layer) in layers.iter().enumerate() {
        for file in files(&source.join(layer)) {
            let text = fs::read_to_string(&file).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            for path in code.flat_map(|line| line.split("crate::").skip(1)) {
                let is_allowed =
                    layers[..=position].iter().any(|earlier| path.split([':', ';']).next() == Some(earlier));
                let opens_nothing = ["machine", "compile", "query"].contains(layer);
                let is_system_call = path.starts_with("sys");
                assert!(
                    is_allowed && !(opens_nothing && is_system_call),
                    "{} uses crate::{path}",
                    file.display()
                );
                uses += 1;
            }
        }
    }
    assert!(uses > 100);
}
