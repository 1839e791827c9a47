//! Runs lane loops with the widest vectors that this CPU has.
//!
//! The binary is built for the baseline of its architecture, so on x86-64 each loop is compiled three times.
//! A closure passed here must be `#[inline(always)]`, or it keeps the baseline's instructions. Every level
//! gives the same bits: Rust neither fuses nor reorders floating-point operations.
//!
//! This is the crate's only `unsafe`: a call to a function with more target features than its caller.
#![allow(unsafe_code)]

/// A function of a warp's registers `R` and a lane mask.
pub type Compiled<R> = Box<dyn Fn(&mut R, u32) + Send + Sync>;

/// Boxes `body` as compiled for this CPU.
pub fn compile<R>(body: impl Fn(&mut R, u32) + Send + Sync + 'static) -> Compiled<R> {
    #[cfg(target_arch = "x86_64")]
    match *x86::LEVEL {
        // SAFETY: `LEVEL` is `Avx512` only where the CPU has every feature that the module enables.
        x86::Level::Avx512 => return unsafe { x86::avx512::compile(body) },
        // SAFETY: likewise for `Avx2`.
        x86::Level::Avx2 => return unsafe { x86::avx2::compile(body) },
        x86::Level::Baseline => {}
    }
    Box::new(body)
}

/// Runs `body` as compiled for this CPU.
#[inline(always)]
pub fn run<T>(body: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    match *x86::LEVEL {
        // SAFETY: `LEVEL` is `Avx512` only where the CPU has every feature that the module enables.
        x86::Level::Avx512 => return unsafe { x86::avx512::run(body) },
        // SAFETY: likewise for `Avx2`.
        x86::Level::Avx2 => return unsafe { x86::avx2::run(body) },
        x86::Level::Baseline => {}
    }
    baseline(body)
}

#[inline(never)]
fn baseline<T>(body: impl FnOnce() -> T) -> T {
    body()
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::sync::LazyLock;

    #[derive(Clone, Copy)]
    pub enum Level {
        Baseline,
        Avx2,
        Avx512,
    }

    pub static LEVEL: LazyLock<Level> = LazyLock::new(|| match (avx2::detected(), avx512::detected()) {
        (true, true) => Level::Avx512,
        (true, false) => Level::Avx2,
        (false, _) => Level::Baseline,
    });

    /// One list of features serves to detect and to enable, so that the two cannot drift apart.
    macro_rules! level {
        ($name:ident: $($feature:tt),*) => {
            pub mod $name {
                pub fn detected() -> bool {
                    $(is_x86_feature_detected!($feature))&&*
                }

                // A closure inherits the target features of the function that it is written in.
                $(#[target_feature(enable = $feature)])*
                pub fn compile<R>(body: impl Fn(&mut R, u32) + Send + Sync + 'static) -> crate::simd::Compiled<R> {
                    Box::new(move |registers, mask| body(registers, mask))
                }

                $(#[target_feature(enable = $feature)])*
                pub fn run<T>(body: impl FnOnce() -> T) -> T {
                    body()
                }
            }
        };
    }

    level!(avx2: "avx2", "fma", "bmi1", "bmi2", "lzcnt", "popcnt");
    level!(avx512: "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "bmi1", "bmi2", "lzcnt", "popcnt");
}
