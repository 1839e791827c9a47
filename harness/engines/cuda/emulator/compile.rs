//! From CUDA text to a shared object, with the system's C++ compiler.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::cleanup::Scratch;
use crate::digest::{sha256, sha256_file};
use crate::engines::cuda::{Program, kernels};
use crate::sampler::{Build, cache};

const RUNTIME: &str = concat!(include_str!("threads.h"), include_str!("builtins.h"));

const FLAGS: [&str; 13] = [
    "-std=c++17",
    "-O3",
    "-fvisibility=hidden",
    "-shared",
    "-fPIC",
    "-w",
    "-fno-strict-aliasing",
    // Integers wrap on a GPU, and fused multiply-adds would make results differ between CPUs.
    "-fwrapv",
    "-ffp-contract=off",
    "-fno-math-errno",
    // Fortified longjmp refuses to switch stacks.
    "-U_FORTIFY_SOURCE",
    "-fsanitize=bounds,alignment",
    "-fsanitize-undefined-trap-on-error",
];

/// CUDA features that the emulator rejects by name. They would otherwise misbehave, or fail with an obscure error.
const UNSUPPORTED: [(&[&str], &str); 10] = [
    (&["asm"], "inline PTX (`asm`)"),
    (&["__asm__"], "inline PTX (`__asm__`)"),
    (&["#", "include"], "`#include`: a sampler is one self-contained file"),
    (&["cooperative_groups"], "cooperative groups (`cooperative_groups`)"),
    (&["__activemask"], "`__activemask`, whose value depends on the hardware's scheduling"),
    (&["__nanosleep"], "waiting on another block (`__nanosleep`)"),
    (&["<", "<", "<"], "launches from a kernel (`<<<`)"),
    (&["__cluster_dims__"], "thread block clusters (`__cluster_dims__`)"),
    (&["__half"], "half precision (`__half`)"),
    (&["__nv_bfloat16"], "bfloat16 (`__nv_bfloat16`)"),
];

/// The C++ compiler, and the first line of its version.
pub fn compiler() -> Result<(OsString, String)> {
    let choices = std::env::var_os("CXX")
        .map_or_else(|| ["c++", "g++", "clang++"].map(Into::into).into(), |cxx| vec![cxx]);
    let version = |program: OsString| {
        let output =
            Command::new(&program).arg("--version").output().ok().filter(|output| output.status.success())?;
        Some((program, String::from_utf8_lossy(&output.stdout).lines().next()?.to_owned()))
    };
    choices
        .into_iter()
        .find_map(version)
        .context("emulation needs a C++ compiler: install g++, or set CXX to one")
}

pub fn shared_object(program: &Program) -> Result<(Vec<u8>, Build)> {
    let tokens = kernels::tokens(program.text.trim_start_matches(crate::lines::CPP_PRELUDE));
    if let Some((_, feature)) =
        UNSUPPORTED.iter().find(|(words, _)| tokens.windows(words.len()).any(|run| run == *words))
    {
        bail!("the emulator does not support {feature}");
    }
    let (compiler, version) = compiler()?;
    let mut build = Build { flags: FLAGS.map(String::from).into(), ..Build::default() };
    build.toolchain.insert("c++".into(), version.clone());
    build.adapters.insert("emulator.h".into(), sha256(RUNTIME));
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let binary = std::env::split_paths(&folders).find_map(|folder| sha256_file(&folder.join(&compiler)).ok());
    build.compiler_files.extend(binary.map(|hash| (crate::tree::file_name(compiler.as_ref()), hash)));

    let unit = translation_unit(program);
    let recipe = format!("{version}{FLAGS:?}{}{unit}", std::env::consts::ARCH);
    let object = cache::object(&program.text, &recipe, "so", &mut build, || {
        let scratch = Scratch::new()?;
        fs::write(scratch.path().join("unit.cpp"), &unit).context("cannot write to the temporary folder")?;
        let mut command = Command::new(&compiler);
        command.args(FLAGS).args(["unit.cpp", "-o", "unit.so"]).current_dir(scratch.path());
        let output = command.env("LC_ALL", "C").env("TMPDIR", scratch.path()).output()?;
        if !output.status.success() {
            bail!(explain(&String::from_utf8_lossy(&output.stderr)));
        }
        Ok(fs::read(scratch.path().join("unit.so"))?)
    })?;
    Ok((object, build))
}

fn explain(messages: &str) -> String {
    let undeclared =
        messages.lines().filter(|line| line.contains("not declared") || line.contains("undeclared"));
    let intrinsic = undeclared.filter_map(|line| line.split('\'').nth(1)).find(|name| name.starts_with("__"));
    let first_lines = messages.lines().take(30).collect::<Vec<_>>().join("\n");
    match intrinsic {
        Some(name) => format!("the emulator does not support `{name}`:\n{first_lines}"),
        None => format!("it does not compile for the emulator:\n{first_lines}"),
    }
}

fn translation_unit(program: &Program) -> String {
    let dispatch = |name: &String| {
        format!(
            "    if (!strcmp(name, \"{name}\")) samplegate_emulator::launch(name, \
             [](void** given) {{ samplegate_emulator::enter({name}, given); }}, shape, arguments, order, poison);\n"
        )
    };
    format!(
        "{RUNTIME}{}#line 1 \"launcher\"\nextern \"C\" __attribute__((visibility(\"default\"))) void samplegate_launch(const char* name, const unsigned* shape, \
         void** arguments, unsigned long long order, unsigned char poison) {{\n{}}}\n",
        program.labelled(&bind_dynamic_shared(&program.text)),
        program.kernels.keys().map(dispatch).collect::<String>(),
    )
}

/// C++ has nothing like `extern __shared__ T name[];`, so each becomes a pointer to the launch's memory.
fn bind_dynamic_shared(text: &str) -> String {
    let rewrite = |line: &str| {
        let tokens = kernels::tokens(line);
        let start = tokens.windows(2).position(|pair| pair == ["extern", "__shared__"])?;
        let end = start + tokens[start..].windows(3).position(|run| run == ["[", "]", ";"])?;
        let element = match &tokens[start + 2..end - 1] {
            ["__align__", "(", _, ")", element @ ..] | element => element.join(" "),
        };
        let (before, after) =
            (&line[..line.find("extern")?], line.split_once("];").map_or("", |(_, after)| after));
        let name = tokens[end - 1];
        Some(format!("{before}{element}*& {name} = ({element}*&)samplegate_emulator::dynamic_shared;{after}"))
    };
    text.lines().map(|line| rewrite(line).unwrap_or_else(|| line.to_owned()) + "\n").collect()
}
