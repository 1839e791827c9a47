//! The device's global memory.

use std::sync::Arc;

use super::Region;

/// [`Memory::allocate`] starts here, and leaves 64 GiB between buffers, which no 32-bit index can span.
const FIRST_ADDRESS: u64 = 0x4000_0000_0000;
const SPACING: u64 = 1 << 36;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MemoryError {
    #[error("the {len} bytes at {address:#x} are not inside one buffer")]
    OutOfBounds { address: u64, len: usize },
    #[error("no buffer starts at {0:#x}")]
    NotABuffer(u64),
    #[error("a buffer of {len} bytes at {address:#x} would be misaligned, too large, or overlap another")]
    Unavailable { address: u64, len: usize },
}

#[derive(Clone, Debug)]
pub(crate) struct Buffer {
    pub address: u64,
    pub region: Region,
    /// A snapshot that is known to equal the start of the buffer. Any write clears it.
    pub twin: Option<Arc<Region>>,
}

impl Buffer {
    pub fn snapshot(&mut self) -> Arc<Region> {
        self.twin.take_if(|twin| twin.len != self.region.len);
        self.twin.get_or_insert_with(|| Arc::new(self.region.clone())).clone()
    }

    fn region_mut(&mut self) -> &mut Region {
        self.twin = None;
        &mut self.region
    }

    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.address) < self.region.len as u64
    }
}

/// Global memory: buffers that track which of their bytes have been written.
#[derive(Clone, Debug)]
pub struct Memory {
    /// In order of address.
    pub(crate) buffers: Vec<Buffer>,
    poison: u32,
}

impl Default for Memory {
    fn default() -> Self {
        Self { buffers: Vec::new(), poison: Self::DEFAULT_POISON }
    }
}

impl Memory {
    /// A NaN in every float format, and far out of range as an index.
    pub const DEFAULT_POISON: u32 = 0x7FF7_7FF7;
    /// Offsets into a buffer have 32 bits.
    pub const MAX_BUFFER: usize = u32::MAX as usize;

    /// The fill pattern of unwritten memory.
    pub fn poison(&self) -> u32 {
        self.poison
    }

    /// Sets the poison of later buffers, and of shared and local memory in later launches.
    pub fn set_poison(&mut self, word: u32) {
        self.poison = word;
    }

    /// A new unwritten buffer, at the lowest free one of a fixed series of addresses.
    ///
    /// # Panics
    /// If `len` is over [`MAX_BUFFER`](Self::MAX_BUFFER).
    pub fn allocate(&mut self, len: usize) -> u64 {
        assert!(len <= Self::MAX_BUFFER, "a buffer of {len} bytes is too large");
        let mut address = FIRST_ADDRESS;
        while self.allocate_at(address, len).is_err() {
            address += SPACING;
        }
        address
    }

    /// A new unwritten buffer at `address`, which must be a non-zero multiple of 4.
    pub fn allocate_at(&mut self, address: u64, len: usize) -> Result<(), MemoryError> {
        let index = self.buffers.partition_point(|buffer| buffer.address < address);
        let after =
            self.buffers[..index].last().map_or(1, |before| before.address + before.region.len as u64);
        let before = self.buffers.get(index).map_or(i64::MAX as u64, |next| next.address);
        let fits = (after..before).contains(&address) && len as u64 <= before - address;
        if !fits || !address.is_multiple_of(4) || len > Self::MAX_BUFFER {
            return Err(MemoryError::Unavailable { address, len });
        }
        self.buffers.insert(index, Buffer { address, region: Region::new(len, self.poison), twin: None });
        Ok(())
    }

    /// A new buffer that holds `bytes`.
    pub fn upload(&mut self, bytes: &[u8]) -> u64 {
        let address = self.allocate(bytes.len());
        self.write(address, bytes).expect("the buffer has this length");
        address
    }

    pub fn free(&mut self, address: u64) -> Result<(), MemoryError> {
        let index = self.buffers.binary_search_by_key(&address, |buffer| buffer.address);
        self.buffers.remove(index.map_err(|_| MemoryError::NotABuffer(address))?);
        Ok(())
    }

    /// The base address and length of the buffer that holds `address`.
    pub fn buffer_at(&self, address: u64) -> Option<(u64, usize)> {
        let buffer = &self.buffers[self.locate(address, 1).ok()?.0];
        Some((buffer.address, buffer.region.len))
    }

    pub fn read(&self, address: u64, len: usize) -> Result<Vec<u8>, MemoryError> {
        self.locate(address, len)?;
        let mut bytes = vec![0; len];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    pub fn read_into(&self, address: u64, out: &mut [u8]) -> Result<(), MemoryError> {
        let (index, offset) = self.locate(address, out.len())?;
        self.buffers[index].region.read(offset, out);
        Ok(())
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        let (index, offset) = self.locate(address, bytes.len())?;
        self.buffers[index].region_mut().write(offset, bytes);
        Ok(())
    }

    /// As [`write`](Self::write), but each whole word that holds the poison is left unwritten.
    pub fn write_all_but_poison(&mut self, address: u64, bytes: &[u8]) -> Result<(), MemoryError> {
        let (index, offset) = self.locate(address, bytes.len())?;
        let region = self.buffers[index].region_mut();
        region.write(offset, bytes);
        region.forget_poison(offset..offset + bytes.len());
        Ok(())
    }

    /// `cudaMemset`.
    pub fn fill(&mut self, address: u64, len: usize, byte: u8) -> Result<(), MemoryError> {
        let (index, offset) = self.locate(address, len)?;
        self.buffers[index].region_mut().fill(offset..offset + len, byte);
        Ok(())
    }

    /// Marks bytes unwritten, and poisons them.
    pub fn forget(&mut self, address: u64, len: usize) -> Result<(), MemoryError> {
        let (index, offset) = self.locate(address, len)?;
        let region = self.buffers[index].region_mut();
        if len == region.len {
            *region = Region::new(len, self.poison);
        } else {
            region.forget(offset..offset + len);
        }
        Ok(())
    }

    /// Whether the host or a kernel has written every one of these bytes.
    pub fn is_written(&self, address: u64, len: usize) -> Result<bool, MemoryError> {
        let (index, offset) = self.locate(address, len)?;
        Ok(self.buffers[index].region.is_written(offset..offset + len))
    }

    /// Whether a buffer starts at `address` with these contents, written and unwritten alike.
    pub(crate) fn starts_with(&mut self, address: u64, copy: &Arc<Region>) -> bool {
        let Some(buffer) = self.starting_at(address) else { return false };
        let is_twin = buffer.twin.as_ref().is_some_and(|twin| Arc::ptr_eq(twin, copy));
        let is_alike = is_twin || buffer.region.starts_with(copy);
        if is_alike {
            buffer.twin = Some(copy.clone());
        }
        is_alike
    }

    /// Overwrites the start of the buffer at `address`.
    pub(crate) fn restore(&mut self, address: u64, copy: &Arc<Region>) {
        let buffer = self.starting_at(address).expect("the buffer has been compared");
        buffer.region.words[..copy.words.len()].copy_from_slice(&copy.words);
        buffer.region.flags[..copy.flags.len()].copy_from_slice(&copy.flags);
        buffer.twin = Some(copy.clone());
    }

    fn starting_at(&mut self, address: u64) -> Option<&mut Buffer> {
        let index = self.buffers.binary_search_by_key(&address, |buffer| buffer.address).ok()?;
        Some(&mut self.buffers[index])
    }

    /// The buffer that holds all these bytes, and their offset in it.
    #[inline]
    pub(crate) fn locate(&self, address: u64, len: usize) -> Result<(usize, usize), MemoryError> {
        let index = self.buffers.partition_point(|buffer| buffer.address <= address).wrapping_sub(1);
        self.buffers
            .get(index)
            .map(|buffer| ((address - buffer.address) as usize, buffer.region.len))
            .filter(|&(offset, size)| offset <= size && len <= size - offset)
            .map(|(offset, _)| (index, offset))
            .ok_or(MemoryError::OutOfBounds { address, len })
    }
}
