//! What can go wrong with a node, sorted by what to do about it.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("is rate-limiting us")]
    RateLimited { retry_after: Option<Duration> },
    #[error("has spent its plan's allowance: {0}")]
    Spent(String),
    #[error("does not serve {0}")]
    Unserved(String),
    #[error("does not have that block yet")]
    Behind,
    #[error("does not have the logs of old blocks")]
    Pruned,
    #[error("does not have the state of old blocks")]
    NoState,
    #[error("did not answer in time")]
    Timeout,
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    /// Any other error. From a log query, it may only mean that the query was too large.
    #[error("refused: {0}")]
    Refused(String),
    #[error("gave an answer that cannot be right: {0}")]
    Unbelievable(String),
    /// A block that we rely on is not on this node's chain.
    #[error("is on another branch of the chain")]
    OtherBranch,
    #[error("is on chain {found}, not {wanted}")]
    WrongChain { found: u64, wanted: u64 },
    /// The range has more logs than the reader said that it would hold. The node is not at fault.
    #[error("has more logs in those blocks than are read at once")]
    Flooded,
    #[error("is being left alone after a failure")]
    Resting,
}

impl Fault {
    /// Sorts a JSON-RPC error. Size limits are not listed: their wording differs everywhere, so a
    /// smaller query is tried for anything that is not known to be something else.
    pub fn from_error(code: i64, message: &str) -> Self {
        let lower = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let is_for_a_period =
            says(&["daily", "monthly", "per day", "per month"]) && says(&["limit", "exceed", "quota"]);
        if code == 402 || is_for_a_period || says(&["payment required", "usage limit", "out of credits"]) {
            Self::Spent(message.to_owned())
        } else if code == -32601 || says(&["method not found", "unsupported method", "method not allowed"]) {
            Self::Unserved(message.to_owned())
        } else if says(&["batch"]) {
            Self::Refused(message.to_owned())
        } else if code == 429
            || says(&[
                "rate limit",
                "rate-limit",
                "too many requests",
                "per second",
                "request count",
                "quota",
                "request limit",
            ])
        {
            Self::RateLimited { retry_after: None }
        } else if says(&[
            "missing trie node",
            "historical state",
            "state is not available",
            "state at block",
            "no state",
            "outofrange",
        ]) {
            Self::NoState
        } else if code == 4444 || says(&["pruned", "history unavailable", "history has expired", "archive"]) {
            Self::Pruned
        } else if says(&[
            "beyond current head",
            "invalid block range params",
            "header not found",
            "unknown block",
            "block not found",
        ]) {
            Self::Behind
        } else {
            Self::Refused(message.to_owned())
        }
    }

    pub fn may_be_size(&self) -> bool {
        matches!(self, Self::Refused(_) | Self::Timeout)
    }

    pub fn is_about_the_batch(&self) -> bool {
        matches!(self, Self::Refused(text) if text.to_lowercase().contains("batch"))
    }

    /// Whether asking the same node again later would give the same.
    pub fn is_lasting(&self) -> bool {
        matches!(self, Self::Pruned | Self::NoState | Self::Unserved(_) | Self::WrongChain { .. })
    }

    pub fn metric_label(&self) -> &'static str {
        match self {
            Self::RateLimited { .. } => "rate_limited",
            Self::Spent(_) => "allowance_spent",
            Self::Timeout => "timeout",
            Self::Unreachable(_) => "unreachable",
            _ => "error",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spent_allowance_is_told_from_a_rate_limit_and_from_a_range_limit() {
        for (code, words) in [
            (402, "Payment Required"),
            (429, "Monthly capacity limit exceeded."),
            (-32005, "daily request count exceeded, request rate limited"),
            (0, "Max daily rate limit reached"),
        ] {
            assert_eq!(Fault::from_error(code, words), Fault::Spent(words.into()));
        }
        for (code, words) in
            [(429, "Your app has exceeded its compute units per second capacity."), (-32011, "request limit reached")]
        {
            assert_eq!(Fault::from_error(code, words), Fault::RateLimited { retry_after: None });
        }
        assert!(Fault::from_error(35, "ranges over 10000 blocks are not supported on freetier").may_be_size());
        assert!(Fault::from_error(-32005, "too many requests in one batch").is_about_the_batch());
    }
}
