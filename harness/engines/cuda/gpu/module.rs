//! Loading kernels on the card, and launching them.

use std::ffi::{CString, c_void};

use cudarc::driver::result::{self as driver, DriverError};
use cudarc::driver::sys::{self, CUfunction_attribute as Attribute};
use evidence::FaultKind;
use samplegate_ptx::Card;

use super::Gpu;
use crate::call::Fault;
use crate::engines::cuda::backend::Attempt;

/// A module is never unloaded: it lives as long as the process.
pub struct Module(sys::CUmodule);

pub struct Function {
    name: String,
    handle: sys::CUfunction,
    static_shared: u32,
    /// The dynamic shared memory that a launch may have without opting in to more.
    dynamic_shared: u32,
}

pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
}

impl Gpu {
    /// A cubin, or PTX for the driver to compile.
    pub fn module(&self, image: &[u8]) -> Result<Module, DriverError> {
        let image = [image, &[0]].concat();
        // SAFETY: the context is current, and the image is a whole file with a NUL after it.
        unsafe { driver::module::load_data(image.as_ptr().cast()) }.map(Module)
    }
}

impl Module {
    pub fn function(&self, name: &str) -> Result<Function, DriverError> {
        // SAFETY: the module is loaded.
        let (handle, static_shared) = unsafe {
            let handle = driver::module::get_function(self.0, CString::new(name).unwrap_or_default())?;
            let bytes = Attribute::CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES;
            (handle, driver::function::get_function_attribute(handle, bytes)? as u32)
        };
        let dynamic_shared = Card::SHARED_PER_BLOCK.saturating_sub(static_shared);
        Ok(Function { name: name.into(), handle, static_shared, dynamic_shared })
    }
}

impl Function {
    /// `arguments` has the bytes of at least the parameters that the kernel declares.
    pub fn launch(&mut self, queue: Queue, shape: &Shape, arguments: &[&[u8]]) -> Attempt {
        let asked = u64::from(self.static_shared) + u64::from(shape.shared_bytes);
        if asked > queue.shared_per_block.into() {
            let (name, limit) = (&self.name, queue.shared_per_block);
            let cause = format!("a block asks for {asked} bytes of shared memory, and may have {limit}");
            return Err(Fault::new(FaultKind::Exception, format!("{name} cannot be launched: {cause}")));
        }
        let mut pointers: Vec<*mut c_void> =
            arguments.iter().map(|bytes| bytes.as_ptr().cast_mut().cast()).collect();
        let (grid, block) = (shape.grid.into(), shape.block.into());
        // SAFETY: the driver only reads the arguments, and copies them before it returns. What the kernel then does
        // to device memory is what is under test.
        unsafe {
            // The limit is never lowered, since a graph may hold an earlier launch that needs it.
            if shape.shared_bytes > self.dynamic_shared {
                let limit = Attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
                driver::function::set_function_attribute(self.handle, limit, shape.shared_bytes as i32)?;
                self.dynamic_shared = shape.shared_bytes;
            }
            Ok(driver::launch_kernel(
                self.handle,
                grid,
                block,
                shape.shared_bytes,
                queue.stream,
                &mut pointers,
            )?)
        }
    }
}

/// The stream that launches go to, and its card's limit on shared memory.
#[derive(Clone, Copy)]
pub struct Queue {
    pub(super) stream: sys::CUstream,
    /// The opt-in limit on a block's shared memory, static plus dynamic.
    pub(super) shared_per_block: u32,
}
