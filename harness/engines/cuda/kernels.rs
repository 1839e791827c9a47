//! Which kernels a `.cu` file has, and which code each one depends on.

use std::collections::{BTreeMap, BTreeSet};

use crate::digest::Hasher;

/// Words that take parentheses without being the name of a function.
const ATTRIBUTES: [&str; 7] = [
    "__launch_bounds__",
    "__cluster_dims__",
    "__align__",
    "alignas",
    "__attribute__",
    "__maxnreg__",
    "decltype",
];

/// Splits C++ into identifiers, literals and punctuation, without comments. A directive ends in a `"\n"` token.
pub fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest, mut in_directive) = (Vec::new(), text, false);
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let through = |end: &str| rest[2..].find(end).map_or(rest.len(), |at| at + 2 + end.len());
        let (length, keep) = match first {
            '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
            '/' if rest.starts_with("/*") => (through("*/"), false),
            '\\' if rest.starts_with("\\\n") => (2, false),
            '\n' => (1, std::mem::take(&mut in_directive)),
            '"' | '\'' => (quoted_length(rest, first), true),
            '0'..='9' => (rest.find(|c| !is_word(c) && c != '\'' && c != '.').unwrap_or(rest.len()), true),
            _ if is_word(first) => (rest.find(|c| !is_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        in_directive |= first == '#';
        tokens.extend(keep.then_some(&rest[..length]));
        rest = &rest[length..];
    }
    tokens
}

fn quoted_length(text: &str, quote: char) -> usize {
    let mut escaped = false;
    let closes = |&(_, c): &(usize, char)| {
        let is_escaped = escaped;
        escaped = !escaped && c == '\\';
        !is_escaped && (c == quote || c == '\n')
    };
    text.char_indices().skip(1).find(closes).map_or(text.len(), |(at, _)| at + 1)
}

/// The declarations at the top of the file, and those inside namespaces and `extern "C"` blocks.
fn declarations<'t>(tokens: &'t [&'t str]) -> Vec<&'t [&'t str]> {
    let (mut found, mut start, mut depth) = (Vec::new(), 0, 0_usize);
    for (at, &token) in tokens.iter().enumerate() {
        let ends = match (token, &tokens[start..at]) {
            (_, ["#", ..]) => token == "\n",
            ("{", ["namespace", ..] | ["extern", _]) | ("}", []) => {
                start = at + 1;
                false
            }
            ("{", _) => {
                depth += 1;
                false
            }
            ("}", _) => {
                depth = depth.saturating_sub(1);
                depth == 0 && !matches!(tokens.get(at + 1), Some(&(";" | ",")))
            }
            _ => token == ";" && depth == 0,
        };
        if ends {
            found.push(&tokens[start..=at]);
            start = at + 1;
        }
    }
    found
}

/// The names that a declaration introduces. One with no name, such as `#if`, is a dependency of every kernel.
fn names<'t>(declaration: &[&'t str]) -> Vec<&'t str> {
    let is_name = |token: &&str| token.starts_with(|c: char| c.is_alphabetic() || c == '_');
    match declaration {
        ["#", "define", name, ..] => return vec![name],
        ["#", ..] => return Vec::new(),
        ["enum", ..] => return declaration.iter().copied().filter(is_name).collect(),
        _ => {}
    }
    let (mut names, mut last, mut depth, mut in_value) = (Vec::new(), None, 0, false);
    for (at, &token) in declaration.iter().enumerate() {
        if depth == 0 && !in_value {
            match token {
                "operator" => return Vec::new(),
                // A kernel's name follows `void`. A macro for its attributes may come first.
                "(" if declaration.contains(&"__global__") && !declaration[..at].contains(&"void") => {}
                "(" if last.is_some_and(|word| !ATTRIBUTES.contains(&word)) => {
                    return last.into_iter().collect();
                }
                "=" | "[" | "," | ";" | "{" | ":" => names.extend(last.take()),
                _ => last = Some(token).filter(is_name),
            }
        }
        match token {
            "(" | "{" | "[" => depth += 1,
            ")" | "}" | "]" => depth -= 1,
            "=" if depth == 0 && declaration[0] != "template" => in_value = true,
            "," if depth == 0 => in_value = false,
            _ => {}
        }
    }
    names
}

/// Each kernel's name, and a hash of its code and of every declaration that it uses, transitively.
pub fn hashes(text: &str) -> BTreeMap<String, String> {
    let tokens = tokens(text);
    let declared: Vec<_> = declarations(&tokens).into_iter().map(|code| (names(code), code)).collect();
    let hash = |kernel: usize| {
        let mut used = BTreeSet::from([kernel]);
        let mut words: BTreeSet<_> = declared[kernel].1.iter().collect();
        let bears = |names: &[&str], words: &BTreeSet<&&str>| {
            names.is_empty() || names.iter().any(|n| words.contains(n))
        };
        while let Some(next) =
            (0..declared.len()).find(|at| !used.contains(at) && bears(&declared[*at].0, &words))
        {
            used.insert(next);
            words.extend(declared[next].1);
        }
        let mut hasher = Hasher::default();
        used.iter().for_each(|&at| _ = hasher.update(declared[at].1.join(" ")));
        hasher.hex()
    };
    let is_kernel = |code: &[&str]| code[0] != "#" && code.contains(&"__global__") && code.contains(&"{");
    let kernels = declared.iter().enumerate().filter(|(_, (_, code))| is_kernel(code));
    kernels.filter_map(|(at, (names, _))| Some((names.last()?.to_string(), hash(at)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"
        #define TWICE(x) \
            (2 * (x))
        constexpr int A = 1, B = 2;
        namespace help { __device__ int one() { return TWICE(B); } }
        template <class T> __device__ T other(T x) { return x + 3; }
        extern "C" __global__ void __cluster_dims__(2) __launch_bounds__(64) first(Call c) { help::one(); /* } */ }
        extern "C" { __global__ void second(Call c) { other("}"); } }
    "#;

    fn changed(from: &str, to: &str) -> Vec<String> {
        let (old, new) = (hashes(TEXT), hashes(&TEXT.replace(from, to)));
        old.into_iter().filter(|(name, hash)| new[name] != *hash).map(|(name, _)| name).collect()
    }

    #[test]
    fn a_change_marks_exactly_the_kernels_that_depend_on_it() {
        assert_eq!(changed("B = 2", "B = 3"), ["first"]);
        assert_eq!(changed("2 * (x)", "4 * (x)"), ["first"]);
        assert_eq!(changed("x + 3", "x + 4"), ["second"]);
        assert!(changed("/* } */", "// a comment\n").is_empty());
    }
}
