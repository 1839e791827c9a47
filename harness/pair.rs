//! A value for the candidate and, in a gate, one for the baseline.

use anyhow::Result;

/// `baseline` is None in an audit.
#[derive(Clone, Copy, Debug)]
pub struct Pair<T> {
    pub baseline: Option<T>,
    pub candidate: T,
}

impl<T> Pair<T> {
    pub fn as_ref(&self) -> Pair<&T> {
        Pair { baseline: self.baseline.as_ref(), candidate: &self.candidate }
    }

    pub fn as_mut(&mut self) -> Pair<&mut T> {
        Pair { baseline: self.baseline.as_mut(), candidate: &mut self.candidate }
    }

    /// The baseline first, if there is one.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.baseline.iter().chain([&self.candidate])
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Pair<U> {
        Pair { baseline: self.baseline.map(&mut convert), candidate: convert(self.candidate) }
    }

    pub fn zip<U>(self, other: Pair<U>) -> Pair<(T, U)> {
        Pair { baseline: self.baseline.zip(other.baseline), candidate: (self.candidate, other.candidate) }
    }

    /// Runs `work` on both sides concurrently, since each sampler has its own worker process.
    pub fn in_parallel<U: Send>(self, work: impl Fn(T) -> Result<U> + Sync) -> Result<Pair<U>>
    where
        T: Send,
    {
        std::thread::scope(|scope| {
            let baseline = self.baseline.map(|item| scope.spawn(|| work(item)));
            let candidate = work(self.candidate);
            let baseline =
                baseline.map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            Ok(Pair { baseline: baseline.transpose()?, candidate: candidate? })
        })
    }
}
