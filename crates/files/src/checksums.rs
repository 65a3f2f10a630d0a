//! Checks each address's checksum once. A file repeats a few addresses, and a check costs a Keccak hash.

use std::cell::RefCell;

use foldhash::HashSet;
use settlewatch_core::domain::Address;

const MAX_REMEMBERED: usize = 50_000;

/// `0x` and 40 digits.
type Spelling = [u8; 42];

#[derive(Default)]
pub(super) struct Checksums(RefCell<HashSet<Spelling>>);

impl Checksums {
    /// If `text` is a sound address in mixed case, the same in lower case, which parses with no check.
    pub fn checked(&self, text: &str) -> Option<String> {
        let spelling = Spelling::try_from(text.as_bytes()).ok()?;
        if !spelling.iter().any(u8::is_ascii_uppercase) {
            return None;
        }
        let mut sound = self.0.borrow_mut();
        if !sound.contains(&spelling) {
            text.parse::<Address>().ok()?;
            if sound.len() == MAX_REMEMBERED {
                sound.clear();
            }
            sound.insert(spelling);
        }
        Some(text.to_ascii_lowercase())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sound_spelling_does_not_vouch_for_another() {
        let (checksums, usdc) = (Checksums::default(), "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913");
        for _ in 0..2 {
            assert_eq!(checksums.checked(usdc), Some(usdc.to_lowercase()));
            assert_eq!(checksums.checked(&usdc.replace("fCD", "fcD")), None);
        }
    }
}
