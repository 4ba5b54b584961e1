fn main() -> std::process::ExitCode {
    informlet::cli::main()
}
