//! The part of a reproducer that calls vLLM: its own kernels, in the order in which its `Sampler` runs them.

use askama::Template;

use crate::reproducer::Subject;

#[derive(Template)]
#[template(path = "engines/vllm/reproducer.py.j2", escape = "none")]
struct Driver<'d> {
    subject: Subject<'d>,
    by_flashinfer: bool,
    by_gumbel: bool,
    /// The arguments for k and p. vLLM passes None for a filter that no row uses.
    filters: String,
    multiprocessors: Option<usize>,
}

/// None for a call with optional inputs, such as penalties, which only the whole `Sampler` can take.
pub fn driver(subject: Subject) -> Option<String> {
    if !subject.batch.features().is_empty() {
        return None;
    }
    let (batch, by_flashinfer) = (subject.batch, subject.route == Some("flashinfer"));
    let has_greedy = batch.params.iter().any(|params| params.temperature == 0.0);
    let [k, p] = [("k", subject.has_top_k()), ("p", subject.has_top_p())]
        .map(|(name, is_used)| if is_used { name } else { "None" });
    // As samplegate_vllm/machine.py claims them.
    let usual = (batch.vocab <= 1 << 16 && batch.rows() <= 64).then_some(2 * batch.rows());
    let driver = Driver {
        subject,
        by_flashinfer,
        by_gumbel: !by_flashinfer && (subject.draws() || has_greedy),
        filters: format!("{k}, {p}"),
        multiprocessors: subject.options.multiprocessors.map(|count| count as usize).or(usual),
    };
    driver.render().ok()
}
