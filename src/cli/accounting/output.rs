use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use crate::accounting::export::ExportFormat;

const ENDINGS_OF_FORMATS: &[&str] =
    &["csv", "tsv", "json", "jsonl", "xls", "xlsb", "xlsm", "xlsx", "ods", "xml", "pdf", "iif", "qbo", "gz", "zip"];

#[derive(Args)]
pub struct Output {
    /// Write to this file, which appears only once it is whole [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Output {
    /// The format that the file's name promises, where that is one of ours.
    pub fn named_format(&self) -> Option<ExportFormat> {
        self.ending()?.parse().ok()
    }

    /// A file whose name promises another format would be taken for a damaged one.
    pub fn refuse_other_ending(&self, format: ExportFormat) -> Result<()> {
        let Some(ending) = self.ending().filter(|ending| ENDINGS_OF_FORMATS.contains(&ending.as_str())) else {
            return Ok(());
        };
        ensure!(ending == format.name(), "--output ends in .{ending}, but it would hold {format}; end it in .{format}");
        Ok(())
    }

    fn ending(&self) -> Option<String> {
        Some(self.output.as_ref()?.extension()?.to_str()?.to_ascii_lowercase())
    }

    pub fn refuse_terminal(&self) -> Result<()> {
        ensure!(
            self.output.is_some() || !io::stdout().is_terminal(),
            "a workbook is not text; name a file with --output"
        );
        Ok(())
    }

    pub async fn write(&self, write: impl AsyncFnOnce(&mut (dyn Write + Send)) -> Result<()>) -> Result<()> {
        let Some(path) = &self.output else {
            return match write_all(io::stdout(), write).await {
                // The reader has all that it wanted, as with `| head`.
                Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => Ok(()),
                outcome => outcome,
            };
        };
        let written = async {
            // A device or a pipe is written to, never replaced.
            if path.metadata().is_ok_and(|found| !found.is_file()) {
                return write_all(std::fs::File::create(path)?, write).await;
            }
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let mut draft = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
            write_all(&mut draft, write).await?;
            Ok(draft.persist(path).map(drop)?)
        };
        written.await.with_context(|| format!("{} was not written", path.display()))
    }
}

async fn write_all(
    out: impl Write + Send,
    write: impl AsyncFnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 * 1024, out);
    write(&mut out).await?;
    Ok(out.flush()?)
}
