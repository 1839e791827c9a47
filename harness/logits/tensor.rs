//! A strided array in a file.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use half::{bf16, f16};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F16,
    Bf16,
    F32,
    F64,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::F16 | Self::Bf16 | Self::Int16 => 2,
            Self::F32 | Self::Int32 => 4,
            Self::F64 | Self::Int64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    /// From little-endian bytes.
    fn decode(self, bytes: &[u8], out: &mut [f32]) {
        fn each<const N: usize>(bytes: &[u8], out: &mut [f32], convert: impl Fn([u8; N]) -> f32) {
            out.iter_mut().zip(bytes.as_chunks().0).for_each(|(out, &element)| *out = convert(element));
        }
        match self {
            Self::F16 => each(bytes, out, |element| f16::from_le_bytes(element).to_f32()),
            Self::Bf16 => each(bytes, out, |element| bf16::from_le_bytes(element).to_f32()),
            Self::F32 => each(bytes, out, f32::from_le_bytes),
            Self::F64 => each(bytes, out, |element| f64::from_le_bytes(element) as f32),
            Self::Int8 => each(bytes, out, |element| i8::from_le_bytes(element).into()),
            Self::Uint8 => each(bytes, out, |element| u8::from_le_bytes(element).into()),
            Self::Int16 => each(bytes, out, |element| i16::from_le_bytes(element).into()),
            Self::Int32 => each(bytes, out, |element| i32::from_le_bytes(element) as f32),
            Self::Int64 => each(bytes, out, |element| i64::from_le_bytes(element) as f32),
        }
    }
}

/// A stretch of a file.
#[derive(Clone)]
pub struct Extent {
    pub file: Arc<File>,
    pub start: u64,
    pub bytes: u64,
}

impl Extent {
    pub fn whole(file: Arc<File>) -> Result<Self> {
        Ok(Self { start: 0, bytes: file.metadata()?.len(), file })
    }

    pub fn after(&self, skipped: u64) -> Self {
        Self {
            file: self.file.clone(),
            start: self.start.saturating_add(skipped),
            bytes: self.bytes.saturating_sub(skipped),
        }
    }

    pub fn head(&self, bytes: usize) -> Result<Vec<u8>> {
        ensure!(bytes as u64 <= self.bytes, "it is cut short");
        let mut head = vec![0; bytes];
        self.file.read_exact_at(&mut head, self.start)?;
        Ok(head)
    }
}

pub struct Tensor {
    data: Extent,
    pub element: Element,
    pub big_endian: bool,
    pub shape: Vec<usize>,
    /// In elements.
    strides: Vec<usize>,
}

impl Tensor {
    /// Without `strides`, the last axis is the fastest.
    pub fn new(
        data: Extent,
        element: Element,
        shape: Vec<usize>,
        strides: Option<Vec<usize>>,
    ) -> Result<Self> {
        let too_large = || format!("its shape, {shape:?}, is too large");
        let unfolded = shape
            .iter()
            .try_fold(element.bytes(), |bytes, &size| bytes.checked_mul(size.max(1)))
            .with_context(too_large)?;
        let strides =
            strides.unwrap_or_else(|| (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect());
        ensure!(strides.len() == shape.len(), "its strides do not fit its shape");
        let reach = |last: usize, (&size, &stride): (&usize, &usize)| {
            last.checked_add(stride.checked_mul(size.max(1) - 1)?)
        };
        let needed =
            shape.iter().zip(&strides).try_fold(1, reach).and_then(|span| span.checked_mul(element.bytes()));
        let needed = if shape.contains(&0) { 0 } else { needed.with_context(too_large)? };
        ensure!(
            needed as u64 <= data.bytes,
            "it is cut short: a shape of {shape:?} needs {needed} bytes, and there are {}",
            data.bytes
        );
        // A stride of 0 repeats what is stored.
        ensure!(needed == 0 || unfolded as u64 <= data.bytes.max(crate::limits::UNPACKED_BYTES), too_large());
        Ok(Self { data, element, big_endian: false, shape, strides })
    }

    pub fn rows(&self) -> usize {
        self.shape.iter().rev().skip(1).product()
    }

    fn row_offset(&self, mut row: usize) -> usize {
        let step = |(&size, &stride): (&usize, &usize)| {
            let index = row % size;
            row /= size;
            index * stride
        };
        self.shape.iter().zip(&self.strides).rev().skip(1).map(step).sum()
    }

    fn read_run(&self, offset: usize, out: &mut [f32]) -> Result<()> {
        let (size, file) = (self.element.bytes(), &self.data.file);
        let position = self.data.start + (offset * size) as u64;
        if self.element == Element::F32 && !self.big_endian {
            return Ok(file.read_exact_at(bytemuck::cast_slice_mut(out), position)?);
        }
        let mut bytes = vec![0; out.len() * size];
        file.read_exact_at(&mut bytes, position)?;
        if self.big_endian {
            bytes.chunks_mut(size).for_each(<[u8]>::reverse);
        }
        self.element.decode(&bytes, out);
        Ok(())
    }

    /// Fills `out` with whole rows, from `first` on.
    pub fn read_into(&self, first: usize, out: &mut [f32]) -> Result<()> {
        /// Elements that are worth one read, though only some of them are wanted.
        const WINDOW: usize = 1 << 16;
        let (length, step) =
            (self.shape.last().copied().unwrap_or(1), self.strides.last().copied().unwrap_or(1));
        let offsets: Vec<_> = (0..out.len() / length).map(|row| self.row_offset(first + row)).collect();
        if step == 1 || length == 1 {
            return out
                .chunks_mut(length)
                .zip(offsets)
                .try_for_each(|(row, offset)| self.read_run(offset, row));
        }
        // A transposed array, which is read a few columns at a time.
        let low = offsets.iter().copied().min().unwrap_or(0);
        let span = offsets.iter().max().map_or(0, |high| high - low + 1);
        if span > WINDOW {
            let (early, late) = out.split_at_mut(offsets.len() / 2 * length);
            return self
                .read_into(first, early)
                .and_then(|()| self.read_into(first + offsets.len() / 2, late));
        }
        let columns = if step > span + 1024 { 1 } else { (WINDOW / step.max(1)).max(1) };
        let mut window = Vec::new();
        for start in (0..length).step_by(columns) {
            let count = columns.min(length - start);
            window.resize((count - 1) * step + span, 0.0);
            self.read_run(low + start * step, &mut window)?;
            for (row, offset) in out.chunks_mut(length).zip(&offsets) {
                (0..count).for_each(|column| row[start + column] = window[offset - low + column * step]);
            }
        }
        Ok(())
    }

    pub fn is_transposed(&self) -> bool {
        self.strides.last() != Some(&1)
    }
}
