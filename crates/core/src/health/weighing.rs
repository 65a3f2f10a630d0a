//! From signals to a verdict. People sleep and hold, so silence alone is not enough.

use super::reading::Reading;
use super::{Assessment, DAY, Inquiry, SignalCode, WalletVerdict};
use crate::domain::Timestamp;

/// A person makes a purchase or two. This many sends in one run are a program's.
const SENDS_OF_A_PROGRAM: u64 = 3;
/// With this many sends, its rests show what silence is usual for it.
const SENDS_OF_A_HABIT: u64 = 10;
/// A silence is unusual when it is this many times its longest rest.
const UNUSUAL_SILENCE: u32 = 3;
/// A wallet that has paid so many addresses may be an exchange's, and so many days of its past are read to find out.
const DAYS_BY_RECIPIENTS: [(usize, u32); 2] = [(200, 7), (20, 1)];

pub fn assess(inquiry: &Inquiry<'_>) -> Assessment {
    let reading = Reading::new(inquiry);
    let (probable_successor, forwarded) = reading.forwarded().unzip();
    let signals = [
        reading.blacklisted(),
        reading.not_a_wallet(),
        reading.unknown_contract(),
        forwarded,
        reading.owners_changed(),
        reading.swept(),
        reading.single_use(),
        reading.dormant(),
    ];
    let signals: Vec<_> = signals.into_iter().flatten().collect();
    let strongest = signals.iter().map(|signal| signal.code).find(|&code| is_telling(code, &reading));
    let verdict = match strongest {
        Some(SignalCode::Blacklisted | SignalCode::NotAWallet) => WalletVerdict::Stale,
        Some(_) => WalletVerdict::AtRisk,
        None => WalletVerdict::Active,
    };
    Assessment {
        verdict,
        signals,
        probable_successor,
        needs_since: needs_since(strongest, &reading),
        heir: reading.sweep().map(|sweep| (sweep.other, sweep.at.time)),
        changes_at: reading.changes_at.get(),
    }
}

/// Whether a signal, if it holds, is reason enough for a warning.
fn is_telling(code: SignalCode, reading: &Reading<'_>) -> bool {
    let sends = reading.course.sends;
    match code {
        SignalCode::Blacklisted | SignalCode::NotAWallet | SignalCode::UnknownContract | SignalCode::Forwarded => true,
        SignalCode::OwnersChanged => !reading.has_paid_under_new_control(),
        SignalCode::Swept => !reading.has_come_back_from_a_sweep(),
        SignalCode::SingleUse => sends >= SENDS_OF_A_PROGRAM || reading.is_quiet_for(reading.inquiry.dormant_after / 2),
        // It ran dry, and nobody filled it.
        SignalCode::Dormant => {
            sends >= SENDS_OF_A_HABIT
                && reading.is_spent()
                && !reading.has_come_back_from_a_sweep()
                && reading.is_quiet_for(reading.longest_rest() * UNUSUAL_SILENCE)
        }
    }
}

/// History is dear, so it is asked for only where it could change the answer.
fn needs_since(strongest: Option<SignalCode>, reading: &Reading<'_>) -> Option<Timestamp> {
    let Inquiry { activity, paid_at, dormant_after, .. } = *reading.inquiry;
    let span = match strongest {
        Some(SignalCode::Blacklisted | SignalCode::NotAWallet | SignalCode::UnknownContract) => return None,
        // It may have come back from this before.
        Some(SignalCode::Swept | SignalCode::SingleUse | SignalCode::Dormant) => dormant_after,
        None if reading.may_be_single_use() && is_telling(SignalCode::SingleUse, reading) => dormant_after,
        _ => match DAYS_BY_RECIPIENTS.iter().find(|(recipients, _)| activity.recipients() >= *recipients) {
            Some(&(_, days)) => DAY * days,
            // The verdict stands either way, but the signal needs its funding.
            None if reading.may_be_single_use() => DAY,
            None => return None,
        },
    };
    Some(paid_at - span.min(dormant_after))
}
