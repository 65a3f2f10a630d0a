//! The console, and the routes that serve it.

pub mod browser;
mod busy_month;
mod overview;
