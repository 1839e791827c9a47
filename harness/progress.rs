/// Hears of each step: how many are done, how many there are, and what comes next.
pub type Progress<'p> = &'p dyn Fn(usize, usize, &str);
