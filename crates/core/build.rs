//! Computes a digest of the rules' source, so that a build with other rules matches the stored books again.

#![expect(clippy::disallowed_methods, reason = "This script runs at build time, and is no part of the core.")]

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

#[cfg(not(test))]
fn main() -> io::Result<()> {
    println!("cargo:rerun-if-changed=src");
    println!("cargo:rustc-env=RULES_DIGEST={:016x}", digest(Path::new("src"))?);
    Ok(())
}

/// Tests are left out, as they are from a package, so that a package and its checkout agree.
pub fn digest(path: &Path) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    if path.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.retain(|entry| is_source(entry) && entry.file_stem().is_some_and(|name| name != "tests"));
        entries.sort();
        for entry in entries {
            hasher.write_u64(digest(&entry)?);
        }
    } else {
        hasher.write(&fs::read(path)?);
    }
    Ok(hasher.finish())
}

/// Editors leave backups and dangling links beside the source.
fn is_source(path: &Path) -> bool {
    path.is_dir() || (path.is_file() && path.extension().is_some_and(|ending| ending == "rs"))
}
