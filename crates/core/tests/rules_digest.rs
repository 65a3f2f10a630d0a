//! The digest that has the stored books matched again after a change of rules.

#![expect(clippy::disallowed_methods, reason = "The test writes source files for the build script to read.")]

#[path = "../build.rs"]
mod build;

use std::fs;
use std::path::Path;

use settlewatch_core::matching::RULES_DIGEST;

#[test]
fn the_digest_is_that_of_the_source_as_it_stands() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    assert_eq!(RULES_DIGEST, format!("{:016x}", build::digest(&source).unwrap()));
}

#[test]
fn a_change_of_a_rule_changes_the_digest_and_a_change_of_a_test_does_not() {
    let source = tempfile::tempdir().unwrap();
    let digest_after = |file: &str, text: &str| {
        let path = source.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        build::digest(source.path()).unwrap()
    };
    let before = digest_after("matching/rules/exact.rs", "a < b");
    assert_eq!(digest_after("matching/tests/payments.rs", "assert!(a < b)"), before);
    assert_eq!(digest_after("matching/tests.rs", "assert!(a < b)"), before);
    assert_eq!(digest_after("matching/rules/exact.rs~", "a > b"), before);
    assert_ne!(digest_after("matching/rules/exact.rs", "a <= b"), before);
    assert_eq!(digest_after("matching/rules/exact.rs", "a < b"), before);
    assert_ne!(digest_after("matching/rules/new.rs", "c"), before);
}
