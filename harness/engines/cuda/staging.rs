//! One call's buffers on the device, and its plan.

use bytemuck::{Pod, Zeroable, bytes_of_mut, cast_slice, cast_slice_mut};
use evidence::{FaultKind, Options};
use samplegate_reference::Params;

use super::abi::{Address, Arguments, Launch, LaunchPlan, RECEIPT_FIELDS, RECEIPT_ROWS};
use super::backend::{Attempt, Backend, Buffer};
use crate::call::{Batch, Fault, Output};
use crate::limits;
use crate::sampler::executor::Size;

/// Fills the guard regions. As a float it is huge, so an out-of-bounds read also corrupts the answer visibly.
const CANARY: u8 = 0x7e;

pub struct Staging {
    pub call: Arguments,
    pub launches: Vec<Launch>,
    pub logits: Buffer,
    pub scratch_bytes: u64,
    buffers: Vec<(&'static str, Buffer)>,
    read_only: Vec<(&'static str, Address, Vec<u8>)>,
}

impl Staging {
    /// Uploads a batch and runs `plan`, after freeing the previous call's buffers.
    pub fn new(device: &mut dyn Backend, batch: &Batch, draws: usize, options: &Options) -> Attempt<Self> {
        device.release();
        device.begin(
            options,
            Size { rows: batch.rows() as u64, vocab: batch.vocab as u64, draws: draws as u64 },
        );
        let logits = device.allocate_rows(batch.rows(), 4 * batch.width(), 4 * batch.stride)?;
        let mut staging = Self {
            call: Arguments::zeroed(),
            launches: Vec::new(),
            logits,
            scratch_bytes: 0,
            buffers: Vec::new(),
            read_only: Vec::new(),
        };
        staging.guard(device, "logits", logits)?;
        for (offset, run) in runs(batch) {
            device.upload(logits.address + offset, cast_slice(&batch.logits[run]))?;
        }
        let column = |field: fn(&Params) -> u32| batch.params.iter().map(field).collect::<Vec<_>>();
        let uses = |bit, test: &dyn Fn(&Params) -> bool| if batch.params.iter().any(test) { bit } else { 0 };
        staging.call = Arguments {
            logits: logits.address,
            k: staging.constant(device, "k", &column(|p| p.top_k))?,
            p: staging.constant(device, "p", &column(|p| p.top_p.to_bits()))?,
            temperature: staging.constant(device, "temperature", &column(|p| p.temperature.to_bits()))?,
            min_p: staging.constant(device, "min_p", &column(|p| p.min_p.to_bits()))?,
            seeds: staging.constant(device, "seeds", &batch.seeds)?,
            // An id that is never written reads as -1, which is out of range.
            ids: staging.filled(device, "ids", 4 * batch.rows() * draws, 0xff)?,
            scratch: 0,
            receipts: match options.receipts {
                true => staging.filled(
                    device,
                    "receipts",
                    4 * RECEIPT_FIELDS * RECEIPT_ROWS.min(batch.rows()),
                    0xff,
                )?,
                false => 0,
            },
            stride: batch.stride as i64,
            batch: batch.rows() as i32,
            vocab: batch.vocab as i32,
            draws: draws as i32,
            multiprocessors: device.multiprocessors(options.multiprocessors) as i32,
            filters: uses(1, &|p| (p.top_k as usize) < batch.vocab)
                | uses(2, &|p| p.top_p < 1.0)
                | uses(4, &|p| p.min_p > 0.0)
                | uses(8, &|p| p.temperature != 1.0),
            step: 0,
        };
        staging.plan(device, options)?;
        Ok(staging)
    }

    fn plan(&mut self, device: &mut dyn Backend, options: &Options) -> Attempt {
        let refuse = |detail: String| Fault::new(FaultKind::Exception, detail);
        let address = self.filled(device, "plan", size_of::<LaunchPlan>(), 0)?;
        device.launch(&Launch::of_plan(), self.call, address, options.thread_order)?;
        let mut plan = LaunchPlan::zeroed();
        device.download(address, bytes_of_mut(&mut plan))?;
        let launches = plan.launches.get(..plan.count as usize);
        self.launches =
            launches.ok_or_else(|| refuse(format!("the plan has {} launches", plan.count)))?.to_vec();
        self.launches.iter().try_for_each(Launch::check).map_err(refuse)?;
        if plan.scratch_bytes > limits::SCRATCH_BYTES {
            return Err(refuse(format!("the plan asks for {} bytes of scratch", plan.scratch_bytes)));
        }
        self.scratch_bytes = plan.scratch_bytes;
        let scratch = device.allocate(plan.scratch_bytes as usize)?;
        self.guard(device, "scratch", scratch)?;
        device.poison(scratch, options.thread_order)?;
        self.call.scratch = scratch.address;
        Ok(())
    }

    fn guard(&mut self, device: &mut dyn Backend, name: &'static str, buffer: Buffer) -> Attempt {
        self.buffers.push((name, buffer));
        margins(buffer).into_iter().try_for_each(|(_, address, bytes)| device.fill(address, CANARY, bytes))
    }

    fn filled(
        &mut self,
        device: &mut dyn Backend,
        name: &'static str,
        bytes: usize,
        value: u8,
    ) -> Attempt<Address> {
        let buffer = device.allocate(bytes)?;
        self.guard(device, name, buffer)?;
        device.fill(buffer.address, value, bytes)?;
        Ok(buffer.address)
    }

    fn constant<T: Pod>(
        &mut self,
        device: &mut dyn Backend,
        name: &'static str,
        values: &[T],
    ) -> Attempt<Address> {
        let address = self.filled(device, name, size_of_val(values), 0)?;
        device.upload(address, cast_slice(values))?;
        self.read_only.push((name, address, cast_slice(values).to_vec()));
        Ok(address)
    }

    /// What a launch may change: the logits, the ids and the scratch.
    pub fn writable(&self) -> impl Iterator<Item = Buffer> {
        let is_writable = |name| ["logits", "ids", "scratch"].contains(&name);
        self.buffers
            .iter()
            .filter(move |(name, buffer)| is_writable(*name) && buffer.bytes > 0)
            .map(|&(_, buffer)| buffer)
    }

    /// Copies the logits on the device, so that they can be restored without synchronising with the host.
    pub fn keep_pristine(&self, device: &mut dyn Backend) -> Attempt<Address> {
        let copy = device.allocate(self.logits.bytes)?;
        device.copy(copy.address, self.logits.address, self.logits.bytes)?;
        Ok(copy.address)
    }

    /// Returns a fault if a guard region or a read-only parameter was written.
    pub fn check_untouched(&self, device: &mut dyn Backend) -> Attempt {
        for &(name, buffer) in &self.buffers {
            for (side, address, bytes) in margins(buffer) {
                if read::<u8>(device, address, bytes)?.iter().any(|&byte| byte != CANARY) {
                    return Err(Fault::new(FaultKind::Bounds, format!("a write {side} of `{name}`")));
                }
            }
        }
        for (name, address, bytes) in &self.read_only {
            if read::<u8>(device, *address, bytes.len())? != *bytes {
                return Err(Fault::new(FaultKind::Parameters, format!("`{name}` was overwritten")));
            }
        }
        Ok(())
    }

    /// The ids if the call draws, and else the masked logits.
    pub fn read_output(&self, device: &mut dyn Backend, batch: &Batch) -> Attempt<Output> {
        if self.call.draws > 0 {
            let ids = read::<i32>(device, self.call.ids, batch.rows() * self.call.draws as usize)?;
            return Ok(Output::Ids(ids.into_iter().map(i64::from).collect()));
        }
        let mut logits = vec![0.0_f32; batch.logits.len()];
        for (offset, run) in runs(batch) {
            device.download(self.logits.address + offset, cast_slice_mut(&mut logits[run]))?;
        }
        Ok(Output::Floats(logits))
    }
}

pub fn read<T: Pod>(device: &mut dyn Backend, from: Address, count: usize) -> Attempt<Vec<T>> {
    let mut values = bytemuck::zeroed_vec(count);
    device.download(from, cast_slice_mut(&mut values))?;
    Ok(values)
}

fn margins(buffer: Buffer) -> [(&'static str, Address, usize); 2] {
    [
        ("before the start", buffer.address - buffer.before as u64, buffer.before),
        ("past the end", buffer.address + buffer.bytes as u64, buffer.after),
    ]
}

/// The stretches of `batch.logits` that are contiguous on the device, each with its offset there in bytes.
fn runs(batch: &Batch) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> {
    let length = if batch.stride == batch.width() { batch.logits.len() } else { batch.width() };
    (0..batch.logits.len() / length)
        .map(move |run| (4 * (run * batch.stride) as u64, run * length..(run + 1) * length))
}
