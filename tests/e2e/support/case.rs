//! The matching cases that are kept beside the repository, in `../shared/cases`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::daemon::Daemon;
use super::records::units;

/// The shared folder. Where there is none, the test is reported as skipped.
pub fn shared_folder() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    if !folder.exists() {
        super::skip("there is no ../shared folder");
        return None;
    }
    Some(folder)
}

pub struct Case {
    pub name: String,
    pub json: Value,
}

impl Case {
    pub fn read(path: &Path) -> Self {
        let json = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        Self { name: path.file_stem().unwrap().to_string_lossy().into_owned(), json }
    }

    /// Each kind of record that it has, in an order in which they can be posted.
    pub fn records(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        let kinds = ["wallets", "orders", "refunds"].into_iter().map(|kind| (kind, &self.json[kind]));
        kinds.filter(|(_, records)| !records.as_array().unwrap().is_empty())
    }

    pub fn post_records(&self, daemon: &Daemon) {
        for (kind, records) in self.records() {
            daemon.post(&format!("/v1/{kind}"), records);
        }
    }

    /// Compares the fields that the case lists, and all open alerts, with a report.
    #[track_caller]
    pub fn assert_books(&self, report: &Value) {
        let mut faults = self.record_faults("orders", report);
        faults.extend(self.record_faults("refunds", report));
        let mut spare: Vec<_> = report["alerts"].as_array().unwrap().iter().collect();
        for wanted in self.json["expect"]["alerts"].as_array().unwrap() {
            let fields = wanted.as_object().unwrap();
            match spare.iter().position(|alert| fields.iter().all(|(field, value)| alert[field] == *value)) {
                Some(found) => _ = spare.remove(found),
                None => faults.push(format!("no alert {wanted}")),
            }
        }
        faults.extend(spare.iter().map(|alert| format!("unexpected {}: {}", alert["kind"], alert["message"])));
        assert!(faults.is_empty(), "{}: {}\n  {}", self.name, self.json["about"], faults.join("\n  "));
    }

    fn record_faults(&self, kind: &str, report: &Value) -> Vec<String> {
        let mut faults = Vec::new();
        for (id, fields) in self.json["expect"][kind].as_object().unwrap() {
            let record = report[kind].as_array().unwrap().iter().find(|record| record["id"] == *id);
            let mut record = record.unwrap_or_else(|| panic!("{}: {id} is not among the {kind}", self.name)).clone();
            let matches = record["matches"].as_array().unwrap();
            record["rules"] = json!(matches.iter().map(|found| found["rule"].as_str()).collect::<BTreeSet<_>>());
            for (field, wanted) in fields.as_object().unwrap() {
                let got = &record[field];
                let is_amount = ["paid", "refunded", "received", "loss"].contains(&field.as_str());
                if if is_amount { units(got) != units(wanted) } else { got != wanted } {
                    faults.push(format!("{id}.{field} is {got}, not {wanted}"));
                }
            }
        }
        faults
    }
}

/// The daemon's books, in the shape of `reconcile`'s report.
pub fn report_of(daemon: &Daemon) -> Value {
    json!({"orders": daemon.list("/v1/orders"), "refunds": daemon.list("/v1/refunds"), "alerts": daemon.list("/v1/alerts")})
}
