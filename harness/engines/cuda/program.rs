//! A CUDA sampler's source, with its parsed directives and kernel hashes.

use anyhow::{Result, ensure};

use super::directives::Directives;
use super::kernels::Declarations;
use super::nvrtc::Needs;
use crate::source::Source;

pub struct Program {
    pub name: String,
    pub text: String,
    pub directives: Directives,
    pub kernels: std::collections::BTreeMap<String, String>,
    has_includes: bool,
}

impl Program {
    /// The file name given to NVRTC. It is constant, so that the compile cache does not depend on the file's real name.
    pub const LABEL: &str = "samplegate-source.cu";

    pub fn needs(&self, architecture: u32, driver: Option<i32>) -> Needs {
        Needs {
            architecture,
            driver,
            source: Some(crate::digest::Hasher::default().update(&self.text).bytes()),
            headers: self.has_includes,
        }
    }

    pub fn read(source: &Source) -> Result<Self> {
        let text = crate::text::decode(&source.tree[&source.entry]).replace("\r\n", "\n");
        let directives = Directives::parse(&text)?;
        let declared = Declarations::of(&text);
        let (kernels, has_includes) = (declared.kernels(), !declared.includes.is_empty());
        ensure!(
            kernels.contains_key("plan"),
            "it has no `extern \"C\" __global__ void plan(Call, Plan*)`; `samplegate init cuda` writes a sampler to start from"
        );
        Ok(Self { name: source.entry.clone(), text, directives, kernels, has_includes })
    }

    /// The text, with a name for compilers to put in their messages.
    pub fn labelled(&self, text: &str) -> String {
        format!("#line 1 \"{}\"\n{text}\n", self.name.replace(['\\', '"', '\n'], "_"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_makes_it_panic() {
        let text = "// samplegate: takes = min_p\n#define A(x) \\\n x\nnamespace n { enum { B }; int c[2] = {1, '}'}; }\n/* d */ extern \"C\" __global__ void plan(int e) { f(\"\\\"\"); }";
        crate::fuzz::survives(text.as_bytes(), |bytes| {
            _ = Program::read(&Source::single_file("cuda", "a.cu", bytes))
        });
    }
}
