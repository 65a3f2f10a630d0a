fn main() -> std::process::ExitCode {
    settlewatch::run()
}
