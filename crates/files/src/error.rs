//! Where a file went wrong, and why.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use settlewatch_core::domain::FieldError;
use utoipa::ToSchema;

/// Reads `FILE, line N: field: cause`. A fault of the whole file has no line.
#[derive(Debug)]
pub struct FileError {
    path: PathBuf,
    fault: Fault,
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Fault { line, field, cause } = &self.fault;
        let line = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let field = field.as_ref().map(|field| format!("{field}: ")).unwrap_or_default();
        write!(f, "{}{line}: {field}{cause}", self.path.display())
    }
}

impl std::error::Error for FileError {}

/// What is wrong with a row, or with a whole file.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = BadRow)]
pub struct Fault {
    /// In a workbook, the row's number. Null for a fault of the whole file.
    pub line: Option<usize>,
    pub field: Option<String>,
    pub cause: String,
}

impl Fault {
    pub(super) fn at(line: usize, cause: impl ToString) -> Self {
        Self { line: Some(line), ..Self::in_file(cause) }
    }

    pub fn in_field(line: usize, FieldError { field, cause }: FieldError) -> Self {
        Self { line: Some(line), field: Some(field), cause }
    }

    pub fn in_file(cause: impl ToString) -> Self {
        Self { line: None, field: None, cause: cause.to_string() }
    }

    pub fn of(self, path: &Path) -> FileError {
        FileError { path: path.to_owned(), fault: self }
    }
}
