use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use settlewatch_chain::Pool;
use settlewatch_files::report::wrapped;
use settlewatch_files::{decode_text, small_file};

use crate::config::Config;
use crate::evidence::Received;

const MAX_FILE_MIB: u64 = 64;
const COLUMNS: usize = 116;

#[derive(Args)]
pub struct VerifyEvidence {
    /// The JSON from GET /v1/orders/{id}/evidence
    file: PathBuf,
    /// A node that you trust, http(s) or ws(s). May be repeated, in order of preference
    #[arg(long = "rpc-url", value_name = "URL", required = true)]
    rpc_urls: Vec<String>,
}

impl VerifyEvidence {
    pub async fn run(self) -> Result<bool> {
        let place = || self.file.display().to_string();
        let package = read(&self.file).with_context(place)?;
        let mut config = Config::parse(&format!("chain.chain_id = {}", package.chain_id()), []).with_context(place)?;
        config.use_nodes(&self.rpc_urls)?;
        let findings = package.check(&Pool::new(&config.chain)?).await?;

        if !findings.faults.is_empty() {
            list("FAILED. Do not rely on this package:", &findings.faults);
            return Ok(false);
        }
        list("The package says:", &[package.summary()]);
        match &findings.confirmed[..] {
            [] => say!("It names no transfer, so the chain vouches for none of it.\n"),
            confirmed => list(&format!("{} confirms:", config.chain.network.name), confirmed),
        }
        list("Only the issuer's word:", &findings.only_our_word);
        say!("PASSED. Its transfers are on the chain, its sums add up, and it fits its digest.");
        Ok(true)
    }
}

fn read(path: &Path) -> Result<Received> {
    let bytes = small_file::read(path, MAX_FILE_MIB)?;
    Received::read(&decode_text(&bytes).ok().context("is not text; give the package's JSON, not a print of its page")?)
}

fn list(heading: &str, sentences: &[String]) {
    say!("{heading}");
    for sentence in sentences {
        say!("  - {}", wrapped(sentence, COLUMNS).join("\n    "));
    }
    say!();
}
