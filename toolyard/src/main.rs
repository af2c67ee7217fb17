//! The `toolyard` program.

fn main() -> std::process::ExitCode {
    toolyard::main()
}
