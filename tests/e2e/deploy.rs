//! What ships beside the binary. `scripts/test-deploy` has the checks that do not need it.

use std::path::Path;

use crate::support::install::{BINARY, Install};
use crate::support::node::Node;
use crate::support::process::Process;
use crate::support::programs::installed;

#[test]
fn each_shell_completes_from_its_script() {
    let by_bash = "source ./script; COMP_WORDS=(settlewatch run --ado); COMP_CWORD=2; \
                   _settlewatch settlewatch --ado run; echo ${COMPREPLY[@]}";
    // zsh completes only at a terminal, so it is asked what it has registered.
    let by_zsh = "autoload compinit; compinit -uD; source ./script; echo $_comps[settlewatch]";
    let by_fish = "source ./script; complete --do-complete 'settlewatch run --ado'";
    let a_role = "source ./script; complete --do-complete 'settlewatch keys create --role op'";
    for (shell, question, answer) in [
        ("bash", by_bash, "--adopt"),
        ("zsh", by_zsh, "_settlewatch"),
        ("fish", by_fish, "--adopt"),
        ("fish", a_role, "operator"),
    ] {
        if installed(&[shell], &["--version"]).is_none() {
            continue;
        }
        let install = Install::offline();
        let script = Process::spawn(install.command(BINARY).args(["completions", shell])).wait().expect_code(0);
        install.write("script", &script.stdout);
        let said = Process::spawn(install.command(shell).args(["-c", question])).wait().expect_code(0);
        assert_eq!(said.stdout.split_whitespace().next(), Some(answer), "{}", said.output());
    }
}

#[test]
fn the_shipped_config_files_pass_the_check_with_their_secrets_in_files() {
    let node = Node::start();
    for (folder, manifest) in [("compose", "compose.yaml"), ("kubernetes", "deployment.yaml")] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(folder);
        let install = Install::new(&node.url());
        let mut check = install.command(BINARY);
        for (variable, secret) in [
            ("SETTLEWATCH__CHAIN__RPC_URLS_FILE", node.url()),
            ("SETTLEWATCH__DATABASE__URL_FILE", "sqlite://settlewatch.db".to_owned()),
        ] {
            assert!(std::fs::read_to_string(folder.join(manifest)).unwrap().contains(variable), "{variable}");
            install.write(variable, &secret);
            check.env(variable, variable);
        }
        // Should the file go unread, the flag still keeps the check off the public endpoint.
        check.args(["check", "--rpc-url", &node.url(), "--config"]).arg(folder.join("config.toml"));
        Process::spawn(&mut check).wait().expect_code(0);
    }
}
