fn main() -> std::process::ExitCode {
    samplegate::cli::main()
}
