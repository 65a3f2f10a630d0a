//! Reads an event into what it says of one charge or refund.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use settlewatch_core::domain::{Amount, BASE, FieldError, Network, Timestamp, quote};

use super::objects::{Charge, Object, Progress, Refund};

const CHARGE_EVENTS: &[&str] = &["charge.succeeded", "charge.captured", "charge.updated", "charge.refunded"];
const REFUND_EVENTS: &[&str] = &["refund.created", "refund.updated", "refund.failed", "charge.refund.updated"];
const UNITS_PER_CENT: u128 = 10_000;
const MAX_WORD_BYTES: usize = 255;

pub enum News {
    Of(Object),
    /// Why it is none of our business.
    Ignored(String),
}

type Read<T> = Result<T, FieldError>;

/// An event's fields, by their dotted paths.
struct Event(Value);

impl Event {
    fn optional<T: DeserializeOwned>(&self, path: &str) -> Read<Option<T>> {
        let Some(value) = self.0.pointer(&format!("/{}", path.replace('.', "/"))) else { return Ok(None) };
        if value.as_str().is_some_and(|text| text.len() > MAX_WORD_BYTES || text.contains(char::is_control)) {
            return Err(FieldError::new(path, format!("must be one line of at most {MAX_WORD_BYTES} bytes")));
        }
        let value = if *value == "" { &Value::Null } else { value };
        Option::deserialize(value).map_err(|error| FieldError::new(path, error.to_string()))
    }

    fn required<T: DeserializeOwned>(&self, path: &str) -> Read<T> {
        self.optional(path)?.ok_or_else(|| FieldError::new(path, "is required"))
    }

    fn time(&self, path: &str) -> Read<Timestamp> {
        Timestamp::from_seconds(self.required(path)?).ok_or_else(|| FieldError::new(path, "is not a time in seconds"))
    }

    fn cents(&self, path: &str) -> Read<Amount> {
        let amount = Amount::from_units(u128::from(self.required::<u64>(path)?) * UNITS_PER_CENT);
        amount.filter(|amount| !amount.is_zero()).ok_or_else(|| FieldError::new(path, "must be above zero"))
    }

    /// Why the event is not for us, if one of these fields is given and is not what we follow.
    fn other_than(&self, followed: &[(&str, &str)]) -> Read<Option<News>> {
        for (path, wanted) in followed {
            if let Some(found) = self.optional::<String>(path)?.filter(|found| found != wanted) {
                return Ok(Some(News::Ignored(format!("{path} is {}, not {wanted}", quote(&found)))));
            }
        }
        Ok(None)
    }

    fn charge(&self) -> Read<News> {
        const METHOD: &str = "data.object.payment_method_details.type";
        let [network, token, buyer, transaction] = ["network", "token_currency", "buyer_address", "transaction_hash"]
            .map(|field| format!("data.object.payment_method_details.crypto.{field}"));
        let followed = [
            (METHOD, "crypto"),
            ("data.object.status", "succeeded"),
            ("data.object.currency", "usd"),
            (&network, "base"),
            (&token, "usdc"),
        ];
        if let Some(ignored) = self.other_than(&followed)? {
            return Ok(ignored);
        }
        if self.optional::<String>(METHOD)?.is_none() || self.optional("data.object.captured")? == Some(false) {
            return Ok(News::Ignored("the charge is no captured stablecoin payment".into()));
        }
        // With no network named, an address or a hash may be any chain's.
        let is_on_base = self.optional::<String>(&network)?.is_some();
        Ok(News::Of(Object::Charge(Charge {
            id: self.required("data.object.id")?,
            payment_intent: self.optional("data.object.payment_intent")?,
            amount: self.cents("data.object.amount")?,
            created: self.time("data.object.created")?,
            buyer: if is_on_base { self.optional(&buyer)? } else { None },
            tx_hash: if is_on_base { self.optional(&transaction)? } else { None },
            told_at: self.time("created")?,
        })))
    }

    fn refund(&self) -> Read<News> {
        let followed = [("data.object.destination_details.type", "crypto"), ("data.object.currency", "usd")];
        if let Some(ignored) = self.other_than(&followed)? {
            return Ok(ignored);
        }
        let Some(charge_id) = self.optional("data.object.charge")? else {
            return Ok(News::Ignored("the refund is of no charge".into()));
        };
        // A refund names no network, and another chain's reference is no hash of ours.
        let reference: Option<String> = self.optional("data.object.destination_details.crypto.reference")?;
        Ok(News::Of(Object::Refund(Refund {
            id: self.required("data.object.id")?,
            charge_id,
            amount: self.cents("data.object.amount")?,
            created: self.time("data.object.created")?,
            reason: self.optional("data.object.reason")?,
            progress: match self.optional::<String>("data.object.status")?.as_deref() {
                Some("succeeded") => Progress::Succeeded,
                Some("failed") => Progress::Failed,
                Some("canceled") => Progress::Canceled,
                _ => Progress::Pending,
            },
            progress_at: self.time("created")?,
            tx_hash: reference.and_then(|hash| hash.parse().ok()),
            told_at: self.time("created")?,
        })))
    }
}

pub fn read(event: Value, network: &Network) -> Read<News> {
    let event = Event(event);
    let kind: String = event.required("type")?;
    let is_charge = CHARGE_EVENTS.contains(&&*kind);
    if !is_charge && !REFUND_EVENTS.contains(&&*kind) {
        return Ok(News::Ignored(format!("events of type {} are not used", quote(&kind))));
    }
    // Test money must never enter real books.
    let is_live: bool = event.required("livemode")?;
    if is_live != (network.chain_id == BASE.chain_id) {
        return Ok(News::Ignored(format!("livemode is {is_live}, and this settlewatch follows {}", network.name)));
    }
    if is_charge { event.charge() } else { event.refund() }
}
