// With the system's allocator a backfill takes a quarter longer, and keeps more memory afterwards.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// By default it keeps freed memory for a second, which adds about 40 MB to the peak of a burst.
const PURGE_DELAY_MS: std::ffi::c_long = 10;

fn main() -> std::process::ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    settlewatch::run()
}
