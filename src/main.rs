//! The `scenelog` command.

/// `append` allocates on one thread and frees on another, which the system allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    scenelog::cli::run(std::env::args_os()).into()
}
