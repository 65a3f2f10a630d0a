#[macro_use]
mod domain;
mod files;
mod matching;
mod report;
