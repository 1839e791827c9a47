//! The card, its one context and its one stream.

use std::cell::RefCell;

use samplegate_ptx::{self as ptx, Card, FaultKind, HazardKind, Kernel, Launch, Memory, Module, Options};

use crate::{memory_mib, setting};

/// Of `CUresult`.
#[derive(Clone, Copy, Debug)]
pub enum Error {
    InvalidValue = 1,
    OutOfMemory = 2,
    NotInitialized = 3,
    InvalidImage = 200,
    InvalidContext = 201,
    NoBinaryForGpu = 209,
    InvalidPtx = 218,
    UnsupportedPtxVersion = 222,
    InvalidHandle = 400,
    IllegalState = 401,
    NotFound = 500,
    NotReady = 600,
    IllegalAddress = 700,
    LaunchTimeout = 702,
    MisalignedAddress = 716,
    LaunchFailed = 719,
    CaptureUnsupported = 900,
}

pub type Outcome<T = ()> = Result<T, Error>;

pub fn card() -> Card {
    Card { sm_count: setting("SMS", 12) as u32, ..Card::RTX_PRO_6000 }
}

pub fn driver_version() -> i32 {
    setting("DRIVER", 13_000) as i32
}

#[derive(Clone)]
pub enum Work {
    Upload(u64, Vec<u8>),
    Copy { to: u64, from: u64, bytes: usize },
    Fill { to: u64, value: u8, bytes: usize },
    Launch(Kernel, Launch),
    Record(usize),
}

pub struct Function {
    pub kernel: Kernel,
    /// `CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES`
    pub most_dynamic_shared: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// It was made with flags that turn timing off.
    Untimed,
    New,
    Queued,
    Done,
}

/// A handle is an index into one of these lists, plus one.
pub struct Context {
    device: ptx::Device,
    allocated: u64,
    /// The stream's queued work. It runs only on synchronisation, so a missing wait reads stale memory.
    queue: Vec<Work>,
    /// A kernel fault is a sticky error, as in CUDA.
    sticky: Option<Error>,
    pub capture: Option<Vec<Work>>,
    pub modules: Vec<Option<Module>>,
    pub functions: Vec<Option<Function>>,
    pub graphs: Vec<Option<Vec<Work>>>,
    pub events: Vec<Option<Event>>,
}

thread_local! {
    /// A context is current in one thread.
    static CURRENT: RefCell<Option<Context>> = const { RefCell::new(None) };
}

pub fn make_current() {
    CURRENT.with_borrow_mut(|current| {
        current.get_or_insert_with(|| Context {
            device: ptx::Device::new(card()),
            allocated: 0,
            queue: Vec::new(),
            sticky: None,
            capture: None,
            modules: Vec::new(),
            functions: Vec::new(),
            graphs: Vec::new(),
            events: Vec::new(),
        });
    });
}

/// Gives a `CUresult`.
pub fn in_context(call: impl FnOnce(&mut Context) -> Outcome) -> i32 {
    let outcome = CURRENT.with_borrow_mut(|current| {
        let context = current.as_mut().ok_or(Error::InvalidContext)?;
        context.sticky.map_or_else(|| call(context), Err)
    });
    outcome.map_or_else(|error| error as i32, |()| 0)
}

pub fn add<T>(list: &mut Vec<Option<T>>, item: T) -> usize {
    list.push(Some(item));
    list.len()
}

pub fn get<T>(list: &mut [Option<T>], handle: usize) -> Outcome<&mut T> {
    list.get_mut(handle.wrapping_sub(1)).and_then(Option::as_mut).ok_or(Error::InvalidHandle)
}

pub fn destroy<T>(list: &mut [Option<T>], handle: usize) -> Outcome {
    get(list, handle)?;
    list[handle - 1] = None;
    Ok(())
}

pub fn require(holds: bool) -> Outcome {
    if holds { Ok(()) } else { Err(Error::InvalidValue) }
}

impl Context {
    pub fn allocate(&mut self, bytes: usize) -> Outcome<u64> {
        require(bytes > 0)?;
        if self.allocated + bytes as u64 > memory_mib() << 20 || bytes > Memory::MAX_BUFFER {
            return Err(Error::OutOfMemory);
        }
        self.allocated += bytes as u64;
        Ok(self.device.memory.allocate(bytes))
    }

    pub fn free(&mut self, address: u64) -> Outcome {
        self.synchronize()?;
        let (_, bytes) = self.device.memory.buffer_at(address).ok_or(Error::InvalidValue)?;
        self.allocated -= bytes as u64;
        self.device.memory.free(address).or(Err(Error::InvalidValue))
    }

    /// It does not wait for the stream, which is non-blocking.
    pub fn read(&self, from: u64, to: &mut [u8]) -> Outcome {
        self.device.memory.read_into(from, to).or(Err(Error::InvalidValue))
    }

    pub fn submit(&mut self, work: Work) -> Outcome {
        let holds = |address: u64, bytes: usize| {
            let buffer = self.device.memory.buffer_at(address);
            require(buffer.is_some_and(|(start, length)| (address - start) as usize + bytes <= length))
        };
        match work {
            Work::Upload(to, ref bytes) => holds(to, bytes.len())?,
            Work::Copy { to, from, bytes } => holds(to, bytes).and(holds(from, bytes))?,
            Work::Fill { to, bytes, .. } => holds(to, bytes)?,
            Work::Launch(..) | Work::Record(_) => {}
        }
        self.capture.as_mut().unwrap_or(&mut self.queue).push(work);
        Ok(())
    }

    pub fn synchronize(&mut self) -> Outcome {
        if self.capture.is_some() {
            return Err(Error::CaptureUnsupported);
        }
        self.sticky = std::mem::take(&mut self.queue).into_iter().try_for_each(|work| self.run(work)).err();
        self.sticky.map_or(Ok(()), Err)
    }

    fn run(&mut self, work: Work) -> Outcome {
        let memory = &mut self.device.memory;
        match work {
            Work::Upload(to, bytes) => memory.write(to, &bytes),
            Work::Copy { to, from, bytes } => {
                memory.read(from, bytes).and_then(|bytes| memory.write(to, &bytes))
            }
            Work::Fill { to, value, bytes } => memory.fill(to, bytes, value),
            Work::Launch(kernel, launch) => return self.launch(&kernel, &launch),
            Work::Record(event) => return get(&mut self.events, event).map(|event| *event = Event::Done),
        }
        .or(Err(Error::IllegalAddress))
    }

    fn launch(&mut self, kernel: &Kernel, launch: &Launch) -> Outcome {
        // A card does not look for races.
        let options = Options { check: false, ..Options::default() };
        let report = self.device.launch(kernel, launch, &options).or(Err(Error::LaunchFailed))?;
        let has = |kind| report.hazards.iter().any(|hazard| hazard.kind == kind);
        match report.fault.as_ref().map(|fault| &fault.kind) {
            _ if has(HazardKind::Stray) => Err(Error::IllegalAddress),
            _ if has(HazardKind::Misaligned) => Err(Error::MisalignedAddress),
            Some(FaultKind::Trap | FaultKind::Assertion) => Err(Error::LaunchFailed),
            Some(_) => Err(Error::LaunchTimeout),
            None => Ok(()),
        }
    }
}
