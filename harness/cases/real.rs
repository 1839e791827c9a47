//! Next-token logits of two real models. real/README.md has their credit.

use half::bf16;
use safetensors::{Dtype, SafeTensors};

use super::Catalogue;
use super::aim::Filtering;
use super::rows::Dice;

const MODELS: [(&str, &[u8]); 2] = [
    ("smollm2", include_bytes!("real/smollm2.safetensors")),
    ("gpt2", include_bytes!("real/gpt2.safetensors")),
];

/// Each model's name and rows.
pub fn models() -> [(&'static str, Vec<Vec<f32>>); 2] {
    MODELS.map(|(name, file)| {
        let tensor = SafeTensors::deserialize(file)
            .and_then(|file| file.tensor("logits"))
            .expect("the embedded rows are sound");
        let logits: Vec<f32> = match tensor.dtype() {
            Dtype::BF16 => {
                tensor.data().as_chunks().0.iter().map(|&bytes| bf16::from_le_bytes(bytes).to_f32()).collect()
            }
            _ => bytemuck::pod_collect_to_vec(tensor.data()),
        };
        (name, logits.chunks(tensor.shape()[1]).map(<[f32]>::to_vec).collect())
    })
}

/// A real row is cut short, or lengthened with copies of its own unlikely half.
pub fn lengthened(dice: &mut Dice, row: &[f32]) -> Vec<f32> {
    let mut sorted = row.to_vec();
    let unlikely = sorted.select_nth_unstable_by(row.len() / 2, f32::total_cmp).0;
    dice.row(|dice, id| row.get(id).copied().unwrap_or_else(|| unlikely[dice.below(unlikely.len())]))
}

pub fn add(cases: &mut Catalogue) {
    for (model, rows) in models().into_iter().take(cases.pick_sizes([1, 2, 2, 2])) {
        for filtering in Filtering::ALL.into_iter().skip(cases.pick_sizes([2, 0, 0, 0])) {
            let (rows, count) = (rows.clone(), cases.pick([1, 2, rows.len(), 3 * rows.len()]));
            let shape = (count, rows[0].len());
            cases
                .add(
                    format!("real/{model}/{}", filtering.name()),
                    "What a model really gives.",
                    shape,
                    move |dice, row| {
                        let logits = rows[row % rows.len()].clone();
                        let params = match row / rows.len() {
                            0 => filtering.usual(),
                            1 => filtering.usual().with_temperature(0.6),
                            _ => filtering.setting(dice, &logits, row),
                        };
                        (logits, params)
                    },
                )
                .at_its_size();
        }
    }
}
