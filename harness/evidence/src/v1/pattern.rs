//! The patterns that pick cases.

/// Whether a case has this name, is in this family, or matches this pattern of `*` and `?`.
pub fn matches(pattern: &str, name: &str) -> bool {
    let family = format!("{}/*", pattern.trim_end_matches('/'));
    [pattern, &family].into_iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(name))
}
