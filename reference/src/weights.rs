/// Writes exp(logit - max) for each logit, and returns the sum.
pub fn weights(logits: &[f32], max: f32, out: &mut [f64]) -> f64 {
    assert_eq!(logits.len(), out.len(), "one weight for each logit");
    for (weight, &logit) in out.iter_mut().zip(logits) {
        *weight = libm::exp(f64::from(logit) - f64::from(max));
    }
    out.iter().sum()
}
