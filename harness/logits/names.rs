//! The names under which a file gives more than its logits.

/// For k, p, the temperature and min-p, as [`plain`] spells them.
const PARAMETERS: [&[&str]; 4] = [
    &["k", "topk", "topks"],
    &["p", "topp", "topps"],
    &["temperature", "temperatures", "temp", "temps"],
    &["minp", "minps"],
];

/// The name that a table's ids are given.
pub const IDS: &str = "token_ids";
const ID_NAMES: [&str; 14] = [
    "tokenids",
    "tokenid",
    "tokens",
    "ids",
    "indices",
    "vocabids",
    "tokenindices",
    "topids",
    "topindices",
    "toptokenids",
    "topkids",
    "topkindices",
    "topktokenids",
    "logprobtokenids",
];

/// Without case, punctuation and a remark in parentheses, so that `Top P (nucleus)`, `topP` and `top-p` are alike.
pub fn plain(name: &str) -> String {
    let name =
        name.split_once('(').filter(|(before, _)| !before.is_empty()).map_or(name, |(before, _)| before);
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Its place among k, p, the temperature and min-p.
pub fn parameter(name: &str) -> Option<usize> {
    let name = plain(name);
    PARAMETERS.iter().position(|names| names.contains(&name.as_str()))
}

/// Whether a dotted path leads to a parameter inside another object.
pub fn is_nested_parameter(path: &str) -> bool {
    parameter(path).is_none() && path.rsplit_once('.').is_some_and(|(_, name)| parameter(name).is_some())
}

pub fn is_ids(name: &str) -> bool {
    ID_NAMES.contains(&plain(name).as_str())
}
