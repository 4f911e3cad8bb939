//! The `splitmap` command. ARCHITECTURE.md is the map of the code behind it.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    splitmap::cli::main()
}
