//! The part of a reproducer that calls a module with the functions of the sampler contract.

use std::collections::BTreeSet;

use askama::Template;
use evidence::{Feature, Features};
use samplegate_reference::Edits;

use crate::call::RowState;
use crate::reproducer::{Subject, array, floats, quoted};
use crate::source::Source;

#[derive(Template)]
#[template(path = "engines/python/reproducer.py.j2", escape = "none")]
struct Driver<'d> {
    subject: Subject<'d>,
    function: &'static str,
    file: String,
    /// Its dotted name, if it is imported through its package.
    module: Option<String>,
    /// How many folders lie between it and the root of its imports.
    depth: usize,
    /// Where the other modules of its project are imported from.
    folders: BTreeSet<String>,
    /// The attributes of the argument `requests`.
    requests: Vec<(&'static str, String)>,
    admits: bool,
}

pub fn driver(source: &Source, subject: Subject) -> Option<String> {
    let import_path = |file: &str| super::files::import_path(source.home.as_ref()?, file);
    let is_in_package = source.home.as_ref().is_some_and(|home| home.package.is_some());
    let own_path = import_path(&source.entry).filter(|_| is_in_package);
    let dotted =
        |path: &String| quoted(&path.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', "."));
    let folder = |file: &String| {
        Some(quoted(&format!("{}/{}", subject.sources, file.strip_suffix(&import_path(file)?)?)))
    };
    let takes = subject.abilities.takes(subject.function);
    let driver = Driver {
        subject,
        function: subject.function.name(),
        file: quoted(&format!("{}/{}", subject.sources, source.entry)),
        module: own_path.as_ref().map(dotted),
        depth: own_path.as_ref().unwrap_or(&source.entry).matches('/').count(),
        folders: source.tree.keys().filter_map(folder).collect(),
        requests: requests(subject, takes),
        admits: takes.has(Feature::Slots) && !(takes & Features::EDITS).is_empty(),
    };
    driver.render().ok()
}

/// As samplegate_worker/features.py makes them.
fn requests(Subject { batch, .. }: Subject, takes: Features) -> Vec<(&'static str, String)> {
    let states: Vec<&RowState> = (0..batch.rows()).map(|row| batch.state(row)).collect();
    let column = |values: Vec<String>, dtype| format!("given(np.resize({}, len(k)))", array(&values, dtype));
    let each = |field: fn(&RowState) -> String, dtype| {
        column(states.iter().map(|state| field(state)).collect(), dtype)
    };
    let penalty =
        |field: fn(&Edits) -> f32| column(floats(states.iter().map(|state| field(&state.edits))), "float32");
    let table = |lists: Vec<Vec<String>>, fill: &str, dtype: &str| {
        let width = lists.iter().map(Vec::len).fold(1, usize::max);
        let padded = |mut list: Vec<String>| {
            list.resize(width, fill.into());
            format!("[{}]", list.join(", "))
        };
        format!(
            "given(np.resize({}, (len(k), {width})))",
            array(&Vec::from_iter(lists.into_iter().map(padded)), dtype)
        )
    };
    let ids = |field: fn(&Edits) -> Vec<u32>| {
        let list = |state: &&RowState| field(&state.edits).iter().map(u32::to_string).collect();
        table(states.iter().map(list).collect(), "-1", "int32")
    };
    let mut tables = Vec::new();
    if !(takes & Features::EDITS).is_empty() {
        tables.extend([
            ("prompt", ids(|edits| edits.prompt.clone())),
            ("output", ids(|edits| edits.output.clone())),
        ]);
    }
    for feature in Vec::from(takes) {
        match feature {
            Feature::Bfloat16 | Feature::Float16 => {}
            Feature::Repetition => tables.push(("repetition", penalty(|edits| edits.repetition))),
            Feature::Frequency => tables.push(("frequency", penalty(|edits| edits.frequency))),
            Feature::Presence => tables.push(("presence", penalty(|edits| edits.presence))),
            Feature::Bias => {
                let biases =
                    states.iter().map(|state| floats(state.edits.bias.iter().map(|pair| pair.1))).collect();
                tables.push(("bias_ids", ids(|edits| edits.bias.iter().map(|pair| pair.0).collect())));
                tables.push(("bias", table(biases, "0", "float32")));
            }
            Feature::Allowed => {
                tables.push(("allowed", ids(|edits| edits.allowed.clone().unwrap_or_default())))
            }
            Feature::BadWords => {
                let length =
                    states.iter().flat_map(|state| &state.edits.bad_words).map(Vec::len).fold(1, usize::max);
                let padded = |word: &Vec<u32>| {
                    Vec::from_iter((0..length).map(|at| word.get(at).map_or("-1".into(), u32::to_string)))
                };
                let flat = |state: &&RowState| state.edits.bad_words.iter().flat_map(padded).collect();
                let words = table(states.iter().map(flat).collect(), "-1", "int32");
                tables.push(("bad_words", format!("{words}.reshape(len(k), -1, {length})")));
            }
            Feature::MinTokens => {
                tables.push(("min_tokens", each(|state| state.edits.min_tokens.to_string(), "int32")));
                tables.push(("stop_ids", ids(|edits| edits.stop_ids.clone())));
            }
            Feature::Unseeded => {
                tables.push(("seeded", each(|state| u8::from(!state.unseeded).to_string(), "bool_")))
            }
            Feature::Positions => {
                tables.push(("positions", each(|state| state.position.to_string(), "int64")))
            }
            Feature::Slots => tables.push(("slots", "given(np.arange(len(k), dtype=np.int32))".into())),
            Feature::PaddingRows => tables.push(("rows", "len(k)".into())),
        }
    }
    tables
}
