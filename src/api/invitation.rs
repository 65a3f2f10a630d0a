//! The sign-in link that a start shows. Its code stands for a key once, so a browser's history never holds the key.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::store::keys::{digest, secret};

pub const INVITATION_LIFETIME: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Invitation(Mutex<Option<Open>>);

struct Open {
    code_digest: String,
    token: String,
    until: Instant,
}

impl Invitation {
    /// Returns the code.
    pub fn open(&self, token: String, now: Instant) -> Result<String> {
        let code = secret()?;
        let open = Open { code_digest: digest(&code), token, until: now + INVITATION_LIFETIME };
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(open);
        Ok(code)
    }

    /// The token that the code stands for. Digests are compared, so the timing says nothing about the code.
    pub fn redeem(&self, code: &str, now: Instant) -> Option<String> {
        let mut slot = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        slot.take_if(|open| open.code_digest == digest(code)).filter(|open| now < open.until).map(|open| open.token)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_lapses() {
        let (invitation, now) = (Invitation::default(), Instant::now());
        let code = invitation.open("sw_1".into(), now).unwrap();
        assert_eq!(invitation.redeem(&code, now + INVITATION_LIFETIME), None);
    }
}
