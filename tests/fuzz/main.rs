//! Seeded mutations of what the core and the file readers parse. The API's and Stripe's are beside their code.

mod files;
mod logs;
mod values;
