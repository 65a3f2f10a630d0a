// With the system's allocator a backfill takes a quarter longer, and keeps more memory afterwards.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    settlewatch::run()
}
