//! One copy of NVRTC, loaded by its path, so that several can be compared in one process.
//!
//! `unsafe` here: NVRTC is a C library. Each function is called with the signature that nvrtc.h gives it.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::engines::cuda::Program;

type Handle = *mut c_void;

pub struct Library {
    /// NVRTC itself comes last.
    loaded: Vec<libloading::Library>,
}

#[derive(Clone, Copy)]
pub enum Product {
    Ptx,
    Cubin,
}

impl Product {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Ptx => "ptx",
            Self::Cubin => "cubin",
        }
    }
}

/// Calls a function of the library, and gives its status.
macro_rules! call {
    ($library:expr, $name:expr, fn($($kind:ty),*), $($argument:expr),*) => {{
        let (nvrtc, name): (_, &str) = ($library.loaded.last().context("no NVRTC is loaded")?, $name);
        // SAFETY: the signature is the header's, and each pointer is to a live value or buffer of the size due.
        unsafe { nvrtc.get::<unsafe extern "C" fn($($kind),*) -> c_int>(name)?($($argument),*) }
    }};
}

impl Library {
    pub fn load(files: &[PathBuf]) -> Result<Self> {
        let load = |file: &PathBuf| {
            // SAFETY: NVIDIA's libraries are safe to load.
            unsafe { libloading::Library::new(file) }
                .with_context(|| format!("cannot load {}", file.display()))
        };
        Ok(Self { loaded: files.iter().map(load).collect::<Result<_>>()? })
    }

    /// Major and minor.
    pub fn version(&self) -> Result<(i32, i32)> {
        let (mut major, mut minor) = (0, 0);
        call!(self, "nvrtcVersion", fn(*mut c_int, *mut c_int), &raw mut major, &raw mut minor);
        Ok((major, minor))
    }

    /// The supported SM versions, such as 90 and 120.
    pub fn architectures(&self) -> Result<Vec<u32>> {
        let mut count = 0;
        call!(self, "nvrtcGetNumSupportedArchs", fn(*mut u32), &raw mut count);
        let mut architectures = vec![0; count as usize];
        call!(self, "nvrtcGetSupportedArchs", fn(*mut u32), architectures.as_mut_ptr());
        Ok(architectures)
    }

    /// The product, and the compiler's log.
    pub fn compile(&self, text: &str, flags: &[String], product: Product) -> Result<(Vec<u8>, String)> {
        let (text, name) =
            (CString::new(text).context("the source holds a NUL byte")?, CString::new(Program::LABEL)?);
        let flags = flags.iter().map(|flag| CString::new(flag.as_str())).collect::<Result<Vec<_>, _>>()?;
        let pointers: Vec<_> = flags.iter().map(|flag| flag.as_ptr()).collect();
        let (mut program, none) = (std::ptr::null_mut(), std::ptr::null());
        let status = call!(
            self,
            "nvrtcCreateProgram",
            fn(*mut Handle, *const c_char, *const c_char, c_int, *const c_void, *const c_void),
            &raw mut program,
            text.as_ptr(),
            name.as_ptr(),
            0,
            none,
            none
        );
        ensure!(status == 0, "NVRTC cannot start (error {status})");
        let status = call!(
            self,
            "nvrtcCompileProgram",
            fn(Handle, c_int, *const *const c_char),
            program,
            pointers.len() as c_int,
            pointers.as_ptr()
        );
        let log = String::from_utf8_lossy(&self.text(program, "ProgramLog")?).into_owned();
        let object = match product {
            Product::Ptx => self.text(program, "PTX")?,
            Product::Cubin => self.bytes(program, "CUBIN")?,
        };
        call!(self, "nvrtcDestroyProgram", fn(*mut Handle), &raw mut program);
        if status != 0 {
            bail!("NVRTC does not compile it:\n{}", log.lines().take(30).collect::<Vec<_>>().join("\n"));
        }
        Ok((object, log))
    }

    fn bytes(&self, program: Handle, what: &str) -> Result<Vec<u8>> {
        let (mut size, [get_size, get]) = (0, [format!("nvrtcGet{what}Size"), format!("nvrtcGet{what}")]);
        call!(self, &get_size, fn(Handle, *mut usize), program, &raw mut size);
        let mut bytes = vec![0; size];
        if size > 0 {
            call!(self, &get, fn(Handle, *mut u8), program, bytes.as_mut_ptr());
        }
        Ok(bytes)
    }

    /// One of the program's text outputs, without its final NUL.
    fn text(&self, program: Handle, what: &str) -> Result<Vec<u8>> {
        let mut bytes = self.bytes(program, what)?;
        bytes.pop();
        Ok(bytes)
    }
}
