use std::cell::RefCell;
use std::fmt;
use std::str::FromStr;

use alloy_primitives::{AddressChecksumBuffer, hex};

use super::quote;

/// An account on the chain. Read in any case, printed in EIP-55.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub [u8; 20]);

/// A transaction hash, a block hash, a log topic or an EIP-3009 nonce.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

json_as_text!(Address, "an address: 0x and 40 hex digits");
json_as_text!(Hash, "a hash: 0x and 64 hex digits");

impl Address {
    /// The first and last four hex digits: what a wallet shows, and so what a poisoner copies.
    pub fn shown_digits(self) -> [u8; 4] {
        [self.0[0], self.0[1], self.0[18], self.0[19]]
    }

    /// Zero, the precompiles and 0x…dEaD, which no key controls.
    pub fn is_burn(self) -> bool {
        self.0[..18] == [0; 18]
    }

    pub fn to_topic(self) -> Hash {
        let mut topic = [0; 32];
        topic[12..].copy_from_slice(&self.0);
        Hash(topic)
    }

    pub fn from_topic(topic: Hash) -> Option<Self> {
        let (padding, address) = topic.0.split_last_chunk::<20>()?;
        padding.iter().all(|&byte| byte == 0).then_some(Self(*address))
    }
}

fn decode_hex<const N: usize>(text: &str, what: &str) -> Result<[u8; N], String> {
    (text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")))
        .filter(|digits| digits.len() == 2 * N)
        .and_then(|digits| hex::decode_to_array(digits).ok())
        .ok_or_else(|| format!("{} is not {what}: 0x and {} hex digits", quote(text), 2 * N))
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = Self(decode_hex(text, "an address")?);
        let digits = &text[2..];
        let is_mixed = digits.bytes().any(|b| b.is_ascii_lowercase()) && digits.bytes().any(|b| b.is_ascii_uppercase());
        if is_mixed && address.to_string()[2..] != *digits {
            return Err(format!("{text} has a bad checksum; copy the address again from its source"));
        }
        Ok(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A checksum costs a hash, and a record prints the same few addresses again and again.
        thread_local!(static RECENT: RefCell<[Option<(Address, AddressChecksumBuffer)>; 64]> = const { RefCell::new([const { None }; 64]) });
        let text = RECENT.with_borrow_mut(|recent| {
            let slot = &mut recent[usize::from(self.0[9]) % 64];
            slot.take_if(|(known, _)| known != self);
            slot.get_or_insert_with(|| (*self, alloy_primitives::Address::new(self.0).to_checksum_buffer(None)))
                .1
                .clone()
        });
        f.pad(text.as_str())
    }
}

impl FromStr for Hash {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        decode_hex(text, "a hash").map(Self)
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(hex::Buffer::<32, true>::new().format(&self.0))
    }
}

named_enum! {
    /// Which of an address's transfers are read.
    Scope { Outgoing = "outgoing", All = "all" }
}

#[cfg(test)]
mod tests {
    use super::*;

    const USDC: &str = "0x833589fCD6eDb6E08f4c7C32D4f71b54bdA02913";

    #[test]
    fn any_single_case_reads_and_prints_checksummed() {
        for text in [USDC.to_owned(), USDC.to_lowercase(), USDC.to_uppercase()] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), USDC);
        }
    }

    #[test]
    fn a_mistyped_address_is_refused() {
        assert!(USDC.replace("913", "914").parse::<Address>().unwrap_err().contains("checksum"));
        assert!(USDC[..41].parse::<Address>().unwrap_err().contains("40 hex digits"));
    }
}
