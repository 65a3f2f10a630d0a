//! Runs the commands in the README and the guides as they are written, and follows the manual's links.

use std::collections::BTreeSet;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use crate::support::install::{BINARY, Install};
use crate::support::node::Node;
use crate::support::process::Process;
use crate::support::records::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// A daemon goes to the background, where a reader would open a second terminal. `scripts/test-install` runs the
/// install, and this test is a part of `scripts/test`.
const PRELUDE: &str = r#"
set -euo pipefail
daemon=
stop() { if [[ $daemon ]]; then kill "$daemon"; wait "$daemon"; daemon=; fi; }
trap stop EXIT
serve() {
  stop
  : >daemon.log
  "$BINARY" "${@:2}" >>daemon.log 2>&1 &
  daemon=$!
  until grep -q "$1" daemon.log; do kill -0 "$daemon" || { cat daemon.log; exit 1; }; sleep 0.1; done
}
settlewatch() {
  case $1 in
    demo) serve 'still serving' "$@" --listen "$SETTLEWATCH__API__LISTEN" ;;
    run) serve 'listening on' "$@" ;;
    *) "$BINARY" "$@" ;;
  esac
}
cargo() { [[ $1 == install ]]; }
scripts/test() { :; }
curl() { command curl --silent --show-error --fail-with-body "$@"; }
"#;

/// The page's prose, and its shell commands.
fn parts(page: &Path) -> (String, String) {
    let text = std::fs::read_to_string(page).unwrap();
    let blocks = text.split("```").skip(1).step_by(2);
    (text.split("```").step_by(2).collect(), blocks.filter_map(|block| block.strip_prefix("sh\n")).collect())
}

/// Returns what the commands print. Each `"field":value` that the prose quotes must be in that, in the same order.
fn follow(page: &str) -> String {
    let (node, (prose, commands)) = (Node::start(), parts(&Path::new(ROOT).join(page)));
    node.pass(jiff::Timestamp::now().as_second().unsigned_abs().saturating_sub(node.now()));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let script = format!("{PRELUDE}\nln -s {ROOT}/examples\n{}", commands.replace(":8402", &format!(":{port}")));
    let install = Install::offline();
    let mut bash = install.command("bash");
    bash.args(["-c", &script]).env("BINARY", BINARY).env("NO_PROXY", "127.0.0.1,localhost");
    // No command may reach the default endpoints.
    bash.env("RPC_URL", node.url()).env("SETTLEWATCH__CHAIN__RPC_URLS", node.url());
    bash.env("SETTLEWATCH__API__LISTEN", format!("127.0.0.1:{port}"));
    let output = Process::spawn(&mut bash).wait().expect_code(0).output();
    let mut rest = &*output;
    for quoted in prose.split('`').skip(1).step_by(2).filter(|code| code.starts_with('"') && code.contains("\":")) {
        rest = rest.split_once(quoted).unwrap_or_else(|| panic!("{page} promises {quoted}, but got:\n{output}")).1;
    }
    output
}

#[test]
fn the_readmes_commands_give_findings() {
    let output = follow("README.md");
    for finding in ["POSSIBLE DUPLICATES", "LARGEST CUSTOMERS", "refund_stale_wallet"] {
        assert!(output.contains(finding), "{finding} is not in {output}");
    }
}

#[test]
fn the_developers_guide_gets_the_answers_that_it_promises() {
    assert!(follow("docs/guide-developer.md").contains(r#""verdict":"found""#));
}

#[test]
fn the_operators_guide_sets_up_an_installation() {
    let output = follow("docs/guide-operator.md");
    assert!(output.contains("sw_") && output.contains("settlewatch_"), "{output}");
}

#[test]
fn a_real_sellers_file_alone_gives_books() {
    let Ok(all) = std::fs::read_to_string(format!("{ROOT}/../shared/data/x402/transfers.csv")) else {
        assert!(!Path::new(ROOT).join("../shared").exists());
        return eprintln!("SKIPPED: there is no ../shared folder");
    };
    // Most of its 240 payments are below a cent.
    let seller = "0xdd5fcea81ca6f1eb39fed5b973de794293b81ba6";
    let rows = Vec::from_iter(all.lines().filter(|row| row.split(',').nth(3) == Some(seller)));
    let install = Install::offline();
    install.write("export.csv", &format!("{}\n{}", all.lines().next().unwrap(), rows.join("\n")));
    let run = |watched: &str, more: &[&str]| {
        install.run(&[&["reconcile", "--transfers", "export.csv", "--watch", watched], more].concat())
    };
    let table = run(seller, &["--adopt", "sales"]).expect_code(0).output();
    for finding in ["240 (240 paid)", "Customers: 60. Came back after a day or more: 5.", "POSSIBLE DUPLICATES"] {
        assert!(table.contains(finding), "{finding}: {table}");
    }
    let nothing = run(&hex(SHOP), &["--adopt", "sales"]).expect_code(0).output();
    assert!(nothing.contains("No transfer was matched") && !nothing.contains("Nothing"), "{nothing}");
    assert!(run(seller, &[]).expect_code(2).output().contains("--adopt sales"));
}

/// As GitHub makes them.
fn anchors(page: &Path) -> BTreeSet<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().to_lowercase();
        kept.replace(|mark: char| !(mark.is_alphanumeric() || " -_".contains(mark)), "").replace(' ', "-")
    };
    parts(page).0.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let root = PathBuf::from(ROOT);
    let docs = root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().unwrap() == "md")
        .chain(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));
    let (mut broken, mut count) = (Vec::new(), 0);
    for page in pages {
        for link in parts(&page).0.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            count += 1;
            if !(link.starts_with("http")
                || target.exists() && (anchor.is_empty() || anchors(&target).contains(anchor)))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert_eq!((broken, count > 100), (Vec::new(), true));
}
