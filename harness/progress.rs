/// A progress callback: the steps done, the total, and the name of the next step.
pub type Progress<'p> = &'p dyn Fn(usize, usize, &str);
