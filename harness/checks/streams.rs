//! Whether draws that must be independent are the same.

use std::collections::BTreeMap;

use super::tolerance::SURPRISE;

/// Whether two independent runs of draws would all but never agree as these do.
///
/// Every order of the same draws is equally likely, so whatever the distribution, the chance is at most one over
/// the number of orders.
pub fn are_one_stream(first: &[i64], second: &[i64]) -> bool {
    if first != second {
        return false;
    }
    let mut times = BTreeMap::new();
    first.iter().for_each(|id| *times.entry(id).or_insert(0) += 1);
    let ln_factorial = |count: usize| libm::lgamma(count as f64 + 1.0);
    ln_factorial(first.len()) - times.into_values().map(ln_factorial).sum::<f64>() > SURPRISE
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_draws_count_only_where_chance_cannot_explain_them() {
        let varied: Vec<i64> = (0..32).map(|draw| draw % 8).collect();
        assert!(are_one_stream(&varied, &varied));
        assert!(!are_one_stream(&varied[1..], &varied[..31]));
        assert!(!are_one_stream(&varied[..8], &varied[..8]));
        let peaked: Vec<i64> = (0..4096).map(|draw| i64::from(draw == 9)).collect();
        assert!(!are_one_stream(&peaked, &peaked));
    }
}
