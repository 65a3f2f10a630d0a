//! Where a file went wrong, and why.

use std::fmt;
use std::path::{Path, PathBuf};

/// Reads `FILE, line N: field: cause`. A fault of the whole file has no line.
#[derive(Debug)]
pub struct FileError {
    path: PathBuf,
    fault: Fault,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.fault.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.path.display(), self.fault.cause),
            None => write!(f, "{}: {}", self.path.display(), self.fault.cause),
        }
    }
}

impl std::error::Error for FileError {}

/// An error that does not know its file yet.
#[derive(Debug)]
pub(super) struct Fault {
    line: Option<usize>,
    cause: String,
}

impl Fault {
    pub fn at(line: usize, cause: impl ToString) -> Self {
        Self { line: Some(line), cause: cause.to_string() }
    }

    pub fn in_file(cause: impl ToString) -> Self {
        Self { line: None, cause: cause.to_string() }
    }

    pub fn of(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), fault: self }
    }
}
