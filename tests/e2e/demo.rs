//! `settlewatch demo`.

use std::process::Command;

use tempfile::TempDir;

use crate::support::daemon::Daemon;
use crate::support::install::BINARY;
use crate::support::process::Process;

#[test]
fn it_tells_its_story_and_leaves_nothing_behind() {
    let folder = TempDir::new().unwrap();
    let args = ["demo", "--listen", "127.0.0.1:0", "--exit"];
    let story = Process::spawn(Command::new(BINARY).current_dir(&folder).args(args)).wait().expect_code(0).output();
    for kind in [
        "refund_stale_wallet",
        "refund_missing",
        "payment_duplicate",
        "match_reorged",
        "probable successor is 0x",
        "told \"stop\"",
    ] {
        assert!(story.contains(kind), "{kind} is not in the story:\n{story}");
    }
    let way_out = story.split_once("\n7. ").unwrap().1;
    assert!(way_out.contains("refund-6 is settled") && way_out.contains("told \"found\""), "{way_out}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn it_serves_the_api_until_it_is_stopped() {
    let daemon = Daemon::demo();
    daemon.wait_for_alert("match_reorged");
    assert!(!daemon.list("/v1/refunds?status=settled").is_empty());
    daemon.stop();
}
