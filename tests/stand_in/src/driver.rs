//! The functions of cuda.h that samplegate calls. Any other is missing, which stops its caller.

use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use samplegate_ptx::{Card, Launch};

use crate::device::{self, Error, Event, Function, Work, add, card, destroy, get, in_context, require};
use crate::{NAME, image, setting, write_text};

const CONTEXT: usize = 0xc0;
const STREAM: usize = 0x57;
static IS_INITIALISED: AtomicBool = AtomicBool::new(false);

fn give<T>(to: &mut T, value: T) -> i32 {
    *to = value;
    if IS_INITIALISED.load(Relaxed) { 0 } else { Error::NotInitialized as i32 }
}

fn on_stream(stream: usize, call: impl FnOnce(&mut device::Context) -> device::Outcome) -> i32 {
    in_context(|context| if stream == STREAM { call(context) } else { Err(Error::InvalidHandle) })
}

/// Exports each function under its own name.
macro_rules! export {
    ($(fn $name:ident($($argument:tt: $kind:ty),* $(,)?) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> i32 $body
    )*};
}
pub(crate) use export;

export! {
    fn cuInit(_: u32) {
        let error = setting("INIT_ERROR", 0) as i32;
        IS_INITIALISED.store(error == 0, Relaxed);
        error
    }
    fn cuDriverGetVersion(version: &mut i32) { give(version, device::driver_version()) }
    fn cuGetErrorString(_: i32, text: &mut *const c_char) { give(text, c"an error of the stand-in".as_ptr()) }
    fn cuDeviceGetCount(count: &mut i32) { give(count, 1) }
    fn cuDeviceGet(device: &mut i32, _: i32) { give(device, 0) }
    fn cuDeviceGetName(name: *mut c_char, room: i32, _: i32) {
        // SAFETY: the caller gives the room.
        unsafe { write_text(NAME, name, room as usize) };
        0
    }
    fn cuDeviceGetAttribute(value: &mut u32, attribute: i32, _: i32) {
        let card = card();
        give(value, match attribute {
            1 => Card::THREADS_PER_BLOCK,
            8 => Card::SHARED_PER_BLOCK,
            16 => card.sm_count,
            // The PCI address.
            33 | 34 | 50 => 0,
            // The L2 cache, small so that a sweep of it is quick.
            38 => 1 << 16,
            39 => card.threads_per_sm,
            75 => card.compute_capability.0,
            76 => card.compute_capability.1,
            81 => card.shared_per_sm,
            82 => Card::REGISTERS_PER_SM,
            97 => card.shared_per_block_opt_in,
            106 => card.blocks_per_sm,
            111 => Card::SHARED_RESERVED_PER_BLOCK,
            _ => return Error::InvalidValue as i32,
        })
    }
    fn cuDevicePrimaryCtxRetain(context: &mut usize, _: i32) {
        // A context takes memory too.
        if crate::memory_mib() == 0 { Error::OutOfMemory as i32 } else { give(context, CONTEXT) }
    }
    fn cuCtxSetCurrent(context: usize) {
        if context != CONTEXT {
            return Error::InvalidContext as i32;
        }
        device::make_current();
        0
    }
    fn cuStreamCreate(stream: &mut usize, flags: u32) {
        *stream = STREAM;
        in_context(|_| require(flags == 1))
    }
    fn cuStreamSynchronize(stream: usize) { on_stream(stream, device::Context::synchronize) }

    fn cuModuleLoadData(module: &mut usize, image: *const u8) {
        // SAFETY: the caller gives a whole image.
        let image = unsafe { image::load(image) };
        in_context(|context| image.map(|image| *module = add(&mut context.modules, image)))
    }
    fn cuModuleGetFunction(function: &mut usize, module: usize, name: *const c_char) {
        // SAFETY: the caller gives a C string.
        let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
        in_context(|context| {
            let kernel = get(&mut context.modules, module)?.kernel(&name).map_err(|error| match error {
                samplegate_ptx::Error::NoSuchKernel(_) => Error::NotFound,
                _ => Error::InvalidPtx,
            })?;
            let most_dynamic_shared = Card::SHARED_PER_BLOCK.saturating_sub(kernel.signature().static_shared);
            *function = add(&mut context.functions, Function { kernel, most_dynamic_shared });
            Ok(())
        })
    }
    fn cuFuncGetAttribute(value: &mut u32, attribute: i32, function: usize) {
        in_context(|context| {
            *value = get(&mut context.functions, function)?.kernel.signature().static_shared;
            require(attribute == 1)
        })
    }
    fn cuFuncSetAttribute(function: usize, attribute: i32, bytes: u32) {
        in_context(|context| {
            let function = get(&mut context.functions, function)?;
            let room = card().shared_per_block_opt_in - function.kernel.signature().static_shared;
            require(attribute == 8 && bytes <= room).map(|()| function.most_dynamic_shared = bytes)
        })
    }

    fn cuMemAlloc_v2(address: &mut u64, bytes: usize) {
        in_context(|context| context.allocate(bytes).map(|start| *address = start))
    }
    fn cuMemFree_v2(address: u64) { in_context(|context| context.free(address)) }
    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const u8, bytes: usize, stream: usize) {
        // SAFETY: the caller gives that many bytes. As pageable memory is, they are staged before the call returns.
        let staged = unsafe { slice::from_raw_parts(from, bytes) }.to_vec();
        on_stream(stream, |context| context.submit(Work::Upload(to, staged)))
    }
    fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize) {
        // SAFETY: the caller gives room for that many bytes.
        let to = unsafe { slice::from_raw_parts_mut(to, bytes) };
        in_context(|context| context.read(from, to))
    }
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: usize) {
        on_stream(stream, |context| context.submit(Work::Copy { to, from, bytes }))
    }
    fn cuMemsetD8Async(to: u64, value: u8, bytes: usize, stream: usize) {
        on_stream(stream, |context| context.submit(Work::Fill { to, value, bytes }))
    }

    fn cuLaunchKernel(
        function: usize, x: u32, y: u32, z: u32, width: u32, height: u32, depth: u32, shared: u32,
        stream: usize, arguments: *const *const u8, _: usize,
    ) {
        on_stream(stream, |context| {
            let Function { kernel, most_dynamic_shared } = get(&mut context.functions, function)?;
            let (grid, block, signature) = ([x, y, z], [width, height, depth], kernel.signature());
            let threads = |extents: [u32; 3]| extents.map(u64::from).iter().product::<u64>();
            let within = |extents: [u32; 3], most: [u32; 3]| (0..3).all(|axis| (1..=most[axis]).contains(&extents[axis]));
            require(within(grid, Card::MAX_GRID) && within(block, Card::MAX_BLOCK))?;
            require(threads(block) <= signature.max_block.map_or(Card::THREADS_PER_BLOCK.into(), threads))?;
            require(shared <= *most_dynamic_shared)?;
            let params = signature.params.iter().enumerate().map(|(index, param)| {
                // SAFETY: the caller gives a pointer for each parameter that the kernel declares.
                unsafe { slice::from_raw_parts(*arguments.add(index), param.size) }.to_vec()
            });
            let launch = Launch {
                dynamic_shared: shared,
                max_dynamic_shared: Some(shared),
                params: params.collect(),
                ..Launch::new(grid, block)
            };
            let work = Work::Launch(kernel.clone(), launch);
            context.submit(work)
        })
    }

    fn cuStreamBeginCapture_v2(stream: usize, _: i32) {
        on_stream(stream, |context| context.capture.replace(Vec::new()).map_or(Ok(()), |_| Err(Error::IllegalState)))
    }
    fn cuStreamEndCapture(stream: usize, graph: &mut usize) {
        on_stream(stream, |context| {
            let captured = context.capture.take().ok_or(Error::IllegalState)?;
            *graph = add(&mut context.graphs, captured);
            Ok(())
        })
    }
    fn cuGraphInstantiateWithFlags(ready: &mut usize, graph: usize, _: u64) {
        in_context(|context| {
            let nodes = get(&mut context.graphs, graph)?.clone();
            // A node is held to its function's limit as it is now.
            for node in &nodes {
                let Work::Launch(kernel, launch) = node else { continue };
                let mut functions = context.functions.iter().flatten();
                let function = functions.rfind(|function| function.kernel.name() == kernel.name());
                require(function.is_some_and(|function| launch.dynamic_shared <= function.most_dynamic_shared))?;
            }
            *ready = add(&mut context.graphs, nodes);
            Ok(())
        })
    }
    fn cuGraphLaunch(graph: usize, stream: usize) {
        on_stream(stream, |context| {
            get(&mut context.graphs, graph)?.clone().into_iter().try_for_each(|work| context.submit(work))
        })
    }
    fn cuGraphDestroy(graph: usize) { in_context(|context| destroy(&mut context.graphs, graph)) }
    fn cuGraphExecDestroy(graph: usize) { in_context(|context| destroy(&mut context.graphs, graph)) }

    fn cuEventCreate(event: &mut usize, flags: u32) {
        in_context(|context| {
            *event = add(&mut context.events, if flags & 2 == 0 { Event::New } else { Event::Untimed });
            Ok(())
        })
    }
    fn cuEventRecord(handle: usize, stream: usize) {
        on_stream(stream, |context| match get(&mut context.events, handle)? {
            Event::Untimed => Ok(()),
            event => {
                *event = Event::Queued;
                context.submit(Work::Record(handle))
            }
        })
    }
    fn cuEventSynchronize(event: usize) {
        in_context(|context| get(&mut context.events, event).map(drop).and_then(|()| context.synchronize()))
    }
    fn cuEventElapsedTime(milliseconds: &mut f32, start: usize, stop: usize) {
        // Tests look for these digits, which must never be shown.
        *milliseconds = 0.777;
        in_context(|context| {
            [start, stop].into_iter().try_for_each(|event| match get(&mut context.events, event)? {
                Event::Done => Ok(()),
                Event::Queued => Err(Error::NotReady),
                Event::New | Event::Untimed => Err(Error::InvalidHandle),
            })
        })
    }
    fn cuEventDestroy_v2(event: usize) { in_context(|context| destroy(&mut context.events, event)) }
}
