//! Runs lane loops with the widest vectors that this CPU has.
//!
//! The binary is built for the baseline of its architecture, so on x86-64 each loop is compiled three times.
//! A closure passed here must be `#[inline(always)]`, or it keeps the baseline's instructions. Every level
//! gives the same bits: Rust neither fuses nor reorders floating-point operations.
//!
//! The `unsafe` here is for calls to functions with more target features than their callers, and for a few
//! intrinsics that the compiler does not generate by itself.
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

/// A bit for each flag, which must be 0 or 0xFF.
#[inline(always)]
pub fn to_bits(flags: [u8; 32]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE2, and any bytes are a valid vector.
    return unsafe {
        use std::arch::x86_64::{__m128i, _mm_movemask_epi8};
        let [low, high] = std::mem::transmute::<[u8; 32], [__m128i; 2]>(flags);
        _mm_movemask_epi8(low) as u32 | (_mm_movemask_epi8(high) as u32) << 16
    };
    #[cfg(not(target_arch = "x86_64"))]
    (0..32).fold(0, |bits, index| bits | u32::from(flags[index] & 1) << index)
}

/// `words[indices[i] % 32]` for each `i`.
#[inline(always)]
pub fn permute(words: &[u32; 32], indices: &[u32; 32]) -> [u32; 32] {
    #[cfg(target_arch = "x86_64")]
    if let x86::Level::Avx512 = *x86::LEVEL {
        // SAFETY: the CPU has AVX-512, and vectors and arrays of one size are both valid with any bits.
        return unsafe {
            use std::arch::x86_64::{__m512i, _mm512_permutex2var_epi32};
            let [[low, high], [first, second]] =
                std::mem::transmute::<[[u32; 32]; 2], [[__m512i; 2]; 2]>([*words, *indices]);
            let halves =
                [_mm512_permutex2var_epi32(low, first, high), _mm512_permutex2var_epi32(low, second, high)];
            std::mem::transmute::<[__m512i; 2], [u32; 32]>(halves)
        };
    }
    std::array::from_fn(|index| words[indices[index] as usize % 32])
}

/// Packs each pair of adjacent words into a `u64`, with the first in the low half.
#[inline(always)]
pub fn to_pairs(words: [u32; 32]) -> [u64; 16] {
    const { assert!(cfg!(target_endian = "little")) };
    // SAFETY: the arrays have one size, and are valid with any bits.
    unsafe { std::mem::transmute(words) }
}

#[inline(always)]
pub fn from_pairs(pairs: [u64; 16]) -> [u32; 32] {
    // SAFETY: as above.
    unsafe { std::mem::transmute(pairs) }
}

/// Prefetches a word's cache line. `index` may be out of bounds.
#[inline(always)]
pub fn prefetch(words: &[u32], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has SSE, and a prefetch faults at no address.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(words.as_ptr().wrapping_add(index).cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (words, index);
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
                use crate::simd::Compiled;

                pub fn detected() -> bool {
                    $(is_x86_feature_detected!($feature))&&*
                }

                // A closure inherits the target features of the function that it is written in.
                $(#[target_feature(enable = $feature)])*
                pub fn compile<R>(body: impl Fn(&mut R, u32) + Send + Sync + 'static) -> Compiled<R> {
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
    level!(avx512: "avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl",
        "bmi1", "bmi2", "lzcnt", "popcnt");
}
