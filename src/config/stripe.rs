//! The `[stripe]` section.

use std::time::Duration;

use settlewatch_core::domain::Secret;

use super::section::Section;
use super::values::interval;

const MAX_SECRETS: usize = 8;

#[derive(Clone, Debug)]
pub struct StripeConfig {
    /// With none, the route is off. There are two while one is being rolled.
    pub secrets: Vec<Secret<String>>,
    /// How far a signature's time may lie from ours.
    pub tolerance: Duration,
}

pub fn read(stripe: &mut Section) -> anyhow::Result<StripeConfig> {
    let secrets = stripe.list("secrets", signing_secret)?;
    if secrets.len() > MAX_SECRETS {
        return Err(stripe.fault("secrets", &format!("has a limit of {MAX_SECRETS} entries")));
    }
    Ok(StripeConfig { secrets, tolerance: stripe.value("tolerance", "5m", interval)? })
}

/// The error never repeats the text, which may be an API key pasted by mistake.
fn signing_secret(text: &str) -> Result<Secret<String>, String> {
    match text.strip_prefix("whsec_") {
        Some(key) if key.len() >= 16 && key.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Secret(text.to_owned())),
        _ => Err("is not an endpoint's signing secret, which is whsec_ and at least 16 more characters".into()),
    }
}
