//! Lists the console's files, so that the binary embeds them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const CONSOLE: &str = "src/console";

fn main() -> io::Result<()> {
    println!("cargo:rerun-if-changed={CONSOLE}");

    let mut files = Vec::new();
    find_files(Path::new(CONSOLE), "", &mut files)?;
    files.sort();
    let entry =
        |name| format!("({name:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{CONSOLE}/{name}\"))),\n");
    let list = format!("&[\n{}]", files.iter().map(entry).collect::<String>());
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("console_files.rs"), list)
}

fn find_files(folder: &Path, prefix: &str, found: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.file_type()?.is_dir() {
            find_files(&entry.path(), &format!("{name}/"), found)?;
        } else if [".html", ".js", ".css", ".svg"].iter().any(|ending| name.ends_with(ending)) {
            found.push(name);
        }
    }
    Ok(())
}
