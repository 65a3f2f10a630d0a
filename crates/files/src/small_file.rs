//! Reads a file that belongs in memory whole: a config, a secret, a certificate or an evidence package.

use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};

/// Goes by what it reads, since a pipe or a device has no size to ask for.
pub fn read(path: &Path, max_mib: u64) -> Result<Vec<u8>> {
    let (mut bytes, max_bytes) = (Vec::new(), max_mib << 20);
    std::fs::File::open(path)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, "is over the limit of {max_mib} MiB");
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_byte_past_the_limit_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 20).unwrap();
        assert_eq!(read(file.path(), 1).unwrap().len(), 1 << 20);
        file.as_file().set_len((1 << 20) + 1).unwrap();
        assert_eq!(read(file.path(), 1).unwrap_err().to_string(), "is over the limit of 1 MiB");
    }
}
