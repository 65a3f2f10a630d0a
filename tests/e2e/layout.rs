//! Cargo keeps the crates free of cycles. This does the same for the modules of the core and of the daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

type Uses = BTreeMap<String, BTreeSet<String>>;

fn source_of(path: &Path) -> String {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_of(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|ending| ending == "rs") => std::fs::read_to_string(path).unwrap(),
        Err(_) => String::new(),
    }
}

/// The other top-level modules that each one names. `testing` serves them all.
fn uses(folder: &str) -> Uses {
    let mut uses = Uses::new();
    for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap() {
        let path = entry.unwrap().path();
        let (module, source) = (path.file_stem().unwrap().to_str().unwrap(), source_of(&path));
        let named = source.split("crate::").skip(1).flat_map(|rest| {
            let words =
                rest[..rest.find(';').unwrap_or(rest.len())].split(|next: char| !next.is_alphanumeric() && next != '_');
            // `crate::{a, b}` names several.
            words.take(if rest.starts_with('{') { usize::MAX } else { 1 })
        });
        let others = named.filter(|&other| other != module && other != "testing");
        uses.entry(module.to_owned()).or_default().extend(others.map(str::to_owned));
    }
    uses
}

/// The modules that are in a cycle, or depend on one.
fn tangled(mut uses: Uses) -> Uses {
    while let Some(leaf) = uses.keys().find(|&module| uses[module].iter().all(|used| !uses.contains_key(used))) {
        uses.remove(&leaf.clone());
    }
    uses
}

#[test]
fn no_modules_depend_on_each_other() {
    for (folder, (upper, lower)) in [("src", ("api", "store")), ("crates/core/src", ("matching", "domain"))] {
        let mut uses = uses(folder);
        assert_eq!(tangled(uses.clone()), Uses::new());
        uses.get_mut(lower).unwrap().insert(upper.to_owned());
        assert!(tangled(uses).contains_key(lower), "a cycle in {folder} would go unseen");
    }
}
