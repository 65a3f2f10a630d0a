//! Real Base receipts give the same books by every road.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::case::{Case, report_of, shared_folder};
use crate::support::install::Install;
use crate::support::recorded::RecordedNode;
use crate::support::records::milliseconds;

struct RealBase {
    case: Case,
    receipts: PathBuf,
    node: RecordedNode,
    install: Install,
}

impl RealBase {
    /// The node's chain ends that many days after the case's `as_of`.
    fn load(days_later: u64) -> Option<Self> {
        let shared = shared_folder()?;
        let case = Case::read(&shared.join("cases/real-base.json"));
        let until_ms = milliseconds(&case.json["as_of"]) + days_later * 86_400_000;
        let node = RecordedNode::start(&shared.join("data"), until_ms);
        let install = Install::new(&node.server.url()).set("chain.start_block", node.first_recorded_block - 1);
        Some(Self { case, receipts: shared.join("data/receipts.jsonl"), node, install })
    }

    fn reconcile(&self, source: [&str; 2]) -> Value {
        let mut files = Vec::new();
        for (kind, records) in self.case.records() {
            self.install.write(&format!("{kind}.json"), &records.to_string());
            files.push(format!("--{kind}={kind}.json"));
        }
        let mut args = vec!["reconcile", "--format", "json", "--as-of", self.case.json["as_of"].as_str().unwrap()];
        args.extend(files.iter().map(String::as_str).chain(source));
        serde_json::from_str(&self.install.run(&args).expect_code(0).stdout).unwrap()
    }

    fn reconcile_file(&self) -> Value {
        self.reconcile(["--transfers", self.receipts.to_str().unwrap()])
    }

    /// The case lists statuses and sums. The file's report adds each match's hash, log index and time.
    #[track_caller]
    fn assert_books(&self, report: &Value) {
        self.case.assert_books(report);
        let from_file = self.reconcile_file();
        for kind in ["orders", "refunds"] {
            for expected in from_file[kind].as_array().unwrap() {
                let record = report[kind].as_array().unwrap().iter().find(|record| record["id"] == expected["id"]);
                assert_eq!(record.unwrap()["matches"], expected["matches"], "{}", expected["id"]);
            }
        }
    }
}

#[test]
fn through_reconcile_on_the_file() {
    let Some(base) = RealBase::load(0) else { return };
    base.case.assert_books(&base.reconcile_file());
}

#[test]
fn through_reconcile_on_a_node() {
    let Some(base) = RealBase::load(30) else { return };
    base.assert_books(&base.reconcile(["--rpc-url", &base.node.server.url()]));
}

#[test]
fn through_the_daemon() {
    let Some(base) = RealBase::load(0) else { return };
    let daemon = base.install.start();
    base.case.post_records(&daemon);
    daemon.wait_for_final(base.node.head);
    base.assert_books(&report_of(&daemon));
}
