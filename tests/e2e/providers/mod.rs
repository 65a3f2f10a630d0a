//! The real binary on each provider's profile. The simulation has the times and the costs.

mod checks;
mod pace;
pub mod server;

use std::collections::BTreeSet;

use settlewatch_testkit::providers::profiles::*;
use settlewatch_testkit::providers::real_week::{self, Payment};

use crate::support::records::*;
use crate::support::runtime::eventually;
use server::{KEY, Providers, Tls};

/// These read a week within a minute or so. The others must say what would.
fn is_quick(profiles: &[Profile]) -> bool {
    let scans_widely =
        |profile: &Profile| profile.log_blocks.is_none_or(|(most, _)| most >= 10_000) && profile.rate.is_none();
    profiles.iter().any(|profile| {
        profile.is_explorer || profile.has_asset_transfers || (scans_widely(profile) && !profile.keeps_no_history)
    })
}

fn run_a_week(profiles: &[Profile], tls: Option<&Tls>, payments: &[Payment]) {
    let providers = Providers::start(profiles, tls, 0).with_payments(payments);
    let install = providers.install();
    let install = if is_quick(profiles) { install.set("chain.requests_per_second", 200) } else { install };
    let daemon = providers.watch_the_seller(&install);
    let name = profiles[0].name;
    if is_quick(profiles) {
        eventually(name, || {
            let paid = BTreeSet::from_iter(
                daemon.list("/v1/orders?status=paid").iter().map(|order| bytes::<32>(&order["tx_hash"])),
            );
            (paid == payments.iter().map(|payment| payment.tx_hash).collect())
                .then_some(())
                .ok_or(format!("{} paid", paid.len()))
        });
    } else {
        let says_what_is_needed =
            |text: &str| ["eth_getLogs", "free key", "--rpc-url"].iter().all(|words| text.contains(words));
        daemon.wait_until("/v1/status", name, |status| status["trouble"].as_str().is_some_and(says_what_is_needed));
        eventually(name, || {
            Some(daemon.process.output()).filter(|log| says_what_is_needed(log)).ok_or(daemon.process.output())
        });
    }
    let shown = ["/v1/status", "/v1/nodes", "/metrics"].map(|path| daemon.try_get(path).text).concat();
    assert!(!(shown + &daemon.stop().output()).contains(KEY), "{name}");
}

fn run_a_week_on_each_profile(tls: Option<&Tls>) {
    let Some(payments) = real_week::payments(0) else { return };
    let lists = Vec::from_iter(NODES.chunks(1).chain([&DEFAULT_LIST[..], &[BASE_PUBLIC, BLOCKSCOUT_FREE]]));
    // They mostly wait for their rate limits.
    for some in lists.chunks(5) {
        std::thread::scope(|scope| {
            some.iter().for_each(|profiles| _ = scope.spawn(|| run_a_week(profiles, tls, &payments)))
        });
    }
}

#[test]
fn each_profile_lists_a_real_sellers_week_or_says_what_is_needed() {
    run_a_week_on_each_profile(None);
}

#[test]
fn so_does_each_over_tls() {
    let Some(tls) = Tls::new() else { return };
    run_a_week_on_each_profile(Some(&tls));
}
