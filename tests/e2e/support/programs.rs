//! Other people's programs, which a machine may lack.

use std::process::Command;

use super::skip_outside_ci;

/// The first of these programs that runs with `probe`. Outside CI, a machine with none skips the test.
pub fn installed(programs: &[&str], probe: &[&str]) -> Option<Command> {
    let runs = |program: &&&str| Command::new(program).args(probe).output().is_ok_and(|output| output.status.success());
    let found = programs.iter().find(runs);
    if found.is_none() {
        skip_outside_ci(&format!("`{} {}` does not run here", programs[0], probe.join(" ")));
    }
    found.map(Command::new)
}

#[track_caller]
pub fn assert_passes(check: &mut Command) {
    let output = check.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
}
