//! The key that the first start makes, and the file that keeps it for its owner.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use settlewatch_files::small_file;
use tempfile::NamedTempFile;

use crate::config::Config;
use crate::store::keys::{KeyRole, TOKEN_PREFIX};
use crate::store::{self, Store};

const KEY_NAME: &str = "owner";

/// Beside an SQLite database, and else in the working directory.
pub fn path(config: &Config) -> Result<PathBuf> {
    Ok(store::location(config)?.path().unwrap_or(Path::new("settlewatch")).with_extension("key"))
}

/// `None` if there is no such file, or this user may not read it.
pub fn read(path: &Path) -> Option<String> {
    let text = String::from_utf8(small_file::read(path, 1).ok()?).ok()?;
    text.starts_with(TOKEN_PREFIX).then(|| text.trim().to_owned())
}

/// Does nothing if the database has a key.
pub async fn make_first_key(config: &Config, store: &Store) -> Result<()> {
    if store.has_keys().await? {
        return Ok(());
    }
    let path = path(config)?;
    let advice = || {
        format!(
            "the API has no key, and {} cannot keep one; make one with `settlewatch keys create NAME`",
            path.display()
        )
    };
    ensure!(!path.exists() || read(&path).is_some(), "{}: it holds something else", advice());
    // It is made first, so that no key exists which nobody holds. Only its owner can read a temporary file.
    let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    let mut file = NamedTempFile::new_in(folder).with_context(advice)?;
    let token = match store.create_key(KEY_NAME, KeyRole::Admin).await {
        // Another instance has started at the same moment.
        Err(_) if store.has_keys().await? => return Ok(()),
        made => made?,
    };
    let kept =
        writeln!(file, "{token}").and_then(|()| file.as_file().sync_all()).and_then(|()| Ok(file.persist(&path)?));
    if let Err(error) = kept {
        store.revoke_key(KEY_NAME).await?;
        return Err(error).with_context(advice);
    }
    tracing::info!("made the API key \"{KEY_NAME}\", and kept it in {}", path.display());
    Ok(())
}
