//! The part of a reproducer that calls FlashInfer, as samplegate_flashinfer/routes.py does.

use crate::reproducer::Subject;

const JOINT: &str = "filter_apply_order=\"joint\"";

/// None for a route that it does not know, and for min-p after another filter.
pub fn driver(subject: Subject) -> Option<String> {
    let joint = |input: &str| format!("top_k_top_p_sampling_from_{input}({input}, k, p, {JOINT}");
    let by_filters = match (subject.has_top_k(), subject.has_top_p(), subject.has_min_p()) {
        (false, false, true) => Some("min_p_sampling_from_probs(probs, min_p".to_owned()),
        (_, _, true) => None,
        (true, true, _) => Some(joint("probs")),
        (true, false, _) => Some("top_k_sampling_from_probs(probs, k".into()),
        (false, true, _) => Some("top_p_sampling_from_probs(probs, p".into()),
        (false, false, _) => Some("sampling_from_probs(probs".into()),
    };
    let route = subject.route?;
    // Each call lacks its closing bracket, so that arguments can be added.
    let call = match route.trim_end_matches("-scalar") {
        "top-k-top-p" => "top_k_top_p_sampling_from_logits(logits, k, p".into(),
        "top-k-top-p-probs" => "top_k_top_p_sampling_from_probs(probs, k, p".into(),
        "joint" => joint("logits"),
        "top-p-draw" => "top_p_sampling_from_probs(probs, p".into(),
        "top-k-draw" => "top_k_sampling_from_probs(probs, k".into(),
        "min-p-draw" => "min_p_sampling_from_probs(probs, min_p".into(),
        "logits-draw" => "sampling_from_logits(logits".into(),
        "probs-draw" => "sampling_from_probs(probs".into(),
        "top-k-mask" => "top_k_mask_logits(logits, k".into(),
        "top-k-renorm" => "top_k_renorm_probs(probs, k".into(),
        "top-p-renorm" => "top_p_renorm_probs(probs, p".into(),
        "softmax" => "softmax(logits, temperature".into(),
        "top-k-renorm-deterministic" => "top_k_renorm_probs(probs, k, is_deterministic=True".into(),
        "top-p-renorm-deterministic" => "top_p_renorm_probs(probs, p, is_deterministic=True".into(),
        "seeds" => by_filters? + ", seed=seeds, offset=torch.full_like(seeds, 64 * step)",
        "indices" => by_filters? + ", indices=torch.arange(len(k), dtype=torch.int32, device=\"cuda\")",
        "not-deterministic" => by_filters? + ", deterministic=False",
        "scalars" => by_filters?,
        "small-k" => "top_k_top_p_sampling_from_probs(probs, k, p".into(),
        "top-k-max" => "top_k_top_p_sampling_from_logits(logits, k, p, top_k_max=int(k.max())".into(),
        _ => return None,
    };
    let takes_scalars = matches!(route, "scalars" | "small-k") || route.ends_with("-scalar");
    if takes_scalars && subject.batch.params.iter().any(|params| *params != subject.batch.params[0]) {
        return None;
    }
    let (padding, dtype) = (subject.without_padding(), subject.dtype());
    let steps = [
        Some("given = (logits, k, p, temperature, min_p, seeds.view(np.int64))".into()),
        Some("logits, k, p, temperature, min_p, seeds = (torch.tensor(one, device=\"cuda\") for one in given)".into()),
        Some(format!("logits = logits{padding}.to(torch.{dtype}).contiguous()")),
        takes_scalars.then(|| "k, p, temperature, min_p = (one[0].item() for one in (k, p, temperature, min_p))".into()),
        matches!(route, "small-k" | "top-k-max").then(|| {
            "logits = torch.nn.functional.pad(logits, (0, max(65536 - logits.shape[1], 0)), value=-np.inf)".into()
        }),
        call.contains("(probs").then(|| "probs = logits.softmax(-1, dtype=torch.float32)".into()),
        Some(match subject.draws() {
            true => format!("return torch.stack([sampling.{call}) for step in range(n)], 1).cpu().numpy()"),
            false => format!("return sampling.{call}).float().cpu().numpy()"),
        }),
    ];
    let body: String = steps.into_iter().flatten().map(|step: String| format!("    {step}\n")).collect();
    Some(format!(
        "import torch\nfrom flashinfer import sampling\n\n\ndef call(logits, k, p, temperature, min_p, seeds, n):\n{body}"
    ))
}
