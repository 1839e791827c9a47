fn main() -> std::process::ExitCode {
    samplegate::main()
}
