//! Which kernels a `.cu` file has, and which code each one depends on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use crate::digest::Hasher;
use crate::lines::parse_cpp;

/// A comment, a continued line, a literal, a word or a mark. The grammar leaves the bodies of macros unsplit.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"//.*|/\*(?s:.*?)\*/|\\\n|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|[0-9][[:word:]'.]*|[[:word:]]+|\S"#)
        .unwrap()
});

/// Words that take parentheses between a kernel's `void` and its name.
const ATTRIBUTES: [&str; 4] = ["__launch_bounds__", "__cluster_dims__", "__attribute__", "__maxnreg__"];

/// Without comments and spacing.
pub fn tokens(text: &str) -> Vec<&str> {
    let is_code = |token: &&str| !["//", "/*", "\\\n"].iter().any(|start| token.starts_with(start));
    TOKEN.find_iter(text).map(|token| token.as_str()).filter(is_code).collect()
}

/// What a file declares outside functions and classes.
#[derive(Default)]
pub struct Declarations<'t> {
    all: Vec<Declaration<'t>>,
    /// The names in its `#include` lines.
    pub includes: Vec<&'t str>,
}

struct Declaration<'t> {
    /// One with no name, such as `#if` or an operator, is a dependency of every kernel.
    names: Vec<&'t str>,
    tokens: Vec<&'t str>,
}

impl<'t> Declaration<'t> {
    /// An unknown macro can make the grammar end a declaration early.
    fn is_unfinished(&self) -> bool {
        let count = |mark| self.tokens.iter().filter(|token| **token == mark).count();
        self.tokens[0] != "#"
            && (count("{") > count("}")
                || self.tokens.contains(&"__global__") && count("{") + count(";") == 0)
    }

    /// Its name, if it defines a kernel. Macros for attributes mislead the grammar, so this goes by the tokens.
    fn kernel(&self) -> Option<&'t str> {
        let head = &self.tokens[..self.tokens.iter().position(|token| *token == "{")?];
        let head = Some(head).filter(|head| head.contains(&"__global__") && head[0] != "#")?;
        let mut pairs = head[head.iter().position(|token| *token == "void")?..].windows(2);
        let is_name = |word: &str| {
            word.starts_with(|c: char| c.is_alphabetic() || c == '_') && !ATTRIBUTES.contains(&word)
        };
        let mut depth = 0;
        let opens_parameters = |pair: &&[&str]| {
            depth += i32::from(pair[0] == "(") - i32::from(pair[0] == ")");
            depth == 0 && pair[1] == "(" && is_name(pair[0])
        };
        pairs.find(opens_parameters).map(|pair| pair[0])
    }
}

impl<'t> Declarations<'t> {
    pub fn of(text: &'t str) -> Self {
        let (tree, mut found, mut read) = (parse_cpp(text), Self::default(), 0);
        let mut due = vec![tree.root_node()];
        while let Some(node) = due.pop() {
            let kind = node.kind();
            let is_scope = matches!(
                kind,
                "translation_unit"
                    | "namespace_definition"
                    | "linkage_specification"
                    | "declaration_list"
                    | "ERROR"
            );
            if node.child_count() > 0
                && (is_scope || kind.starts_with("preproc_if") || kind.starts_with("preproc_el"))
            {
                due.extend(node.children(&mut node.walk()).collect::<Vec<_>>().into_iter().rev());
                continue;
            }
            if let Some(path) = node.child_by_field_name("path") {
                found
                    .includes
                    .extend(text.get(path.byte_range()).map(|path| path.trim_matches(['"', '<', '>'])));
            }
            // From the end of the last one, since some attributes and pragmas are hidden from the grammar.
            let start = std::mem::replace(&mut read, node.end_byte());
            let tokens = tokens(text.get(start..read).unwrap_or_default());
            match found.all.last_mut().filter(|last| last.is_unfinished()) {
                Some(last) => last.tokens.extend(tokens),
                None if tokens.is_empty() || tokens == [";"] || is_frame(node) => {}
                None => found.all.push(Declaration { names: names(node, text), tokens }),
            }
        }
        found
    }

    /// Each kernel's name, and a hash of its code and of every declaration that it uses, transitively.
    pub fn kernels(&self) -> BTreeMap<String, String> {
        let kernels: Vec<_> = self.all.iter().map(Declaration::kernel).collect();
        let hash = |kernel: usize| {
            let mut used = BTreeSet::from([kernel]);
            let mut words: BTreeSet<_> = self.all[kernel].tokens.iter().collect();
            let bears = |at: usize, words: &BTreeSet<&&str>| match (&kernels[at], &self.all[at].names) {
                (Some(name), _) => words.contains(name),
                (None, names) => names.is_empty() || names.iter().any(|name| words.contains(name)),
            };
            while let Some(next) = (0..self.all.len()).find(|&at| !used.contains(&at) && bears(at, &words)) {
                used.insert(next);
                words.extend(&self.all[next].tokens);
            }
            let mut hasher = Hasher::default();
            used.iter().for_each(|&at| _ = hasher.update(self.all[at].tokens.join(" ")));
            hasher.hex()
        };
        kernels.iter().enumerate().filter_map(|(at, name)| Some(((*name)?.to_owned(), hash(at)))).collect()
    }
}

/// The words and braces that open and close a namespace or an `extern "C"`.
fn is_frame(node: Node) -> bool {
    node.parent().is_some_and(|parent| match parent.kind() {
        "declaration_list" => !node.is_named(),
        "namespace_definition" | "linkage_specification" => parent.child_by_field_name("body") != Some(node),
        _ => false,
    })
}

/// The names that a declaration introduces.
fn names<'t>(declaration: Node, text: &'t str) -> Vec<&'t str> {
    let (mut names, mut due) = (Vec::new(), vec![declaration]);
    while let Some(node) = due.pop() {
        let field = |name| node.children_by_field_name(name, &mut node.walk()).collect::<Vec<_>>();
        let children = || node.named_children(&mut node.walk()).collect::<Vec<_>>();
        match node.kind() {
            "identifier" | "type_identifier" if node != declaration => {
                names.extend(text.get(node.byte_range()))
            }
            "operator_name" => return Vec::new(),
            "template_declaration" | "reference_declarator" | "parenthesized_declarator" => {
                due.extend(children().pop())
            }
            "enumerator_list" => due.extend(children()),
            kind => {
                due.extend([field("name"), field("declarator")].concat());
                due.extend(field("type").into_iter().filter(|own| own.child_by_field_name("body").is_some()));
                due.extend(field("body").into_iter().filter(|_| kind == "enum_specifier"));
            }
        }
    }
    names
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
        let (old, new) =
            (Declarations::of(TEXT).kernels(), Declarations::of(&TEXT.replace(from, to)).kernels());
        old.into_iter().filter(|(name, hash)| new[name] != *hash).map(|(name, _)| name).collect()
    }

    #[test]
    fn a_change_marks_exactly_the_kernels_that_depend_on_it() {
        assert_eq!(changed("B = 2", "B = 3"), ["first"]);
        assert_eq!(changed("2 * (x)", "4 * (x)"), ["first"]);
        assert_eq!(changed("x + 3", "x + 4"), ["second"]);
        assert!(changed("/* } */", "// a comment\n").is_empty());
        assert_eq!(changed("dims__(2)", "dims__(4)"), ["first"]);
        assert!(changed("constexpr", "struct Unused { int a; };\n enum { C };\n constexpr").is_empty());
    }

    #[test]
    fn kernels_and_includes_are_found_however_they_are_written() {
        let text = r#"
            #  include <cuda_fp16.h>
            // #include "no.h"
            #ifdef A
            #include "a/b.cuh"
            #endif
            #define NOT_ONE __global__ void no() {}
            __global__ void declared(int);
            EXPORT __global__ BOUNDS(256, 2) void one(int a) { if (a) { a = 1'000; } }
            template <int N, class T = int> __global__ void __attribute__((noinline)) two(T* a) {}
            extern "C" __global__ void
            #if B
            __launch_bounds__(64)
            #endif
            three(int a) { DISPATCH(a, { a++; }) }
            namespace n { static void __global__ four() {} }
        "#;
        let found = Declarations::of(text);
        assert_eq!(found.includes, ["cuda_fp16.h", "a/b.cuh"]);
        assert_eq!(Vec::from_iter(found.kernels().into_keys()), ["four", "one", "three", "two"]);
    }
}
