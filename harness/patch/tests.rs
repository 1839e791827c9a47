use super::layout::Layout;
use super::{Patch, Section, Series};
use crate::fuzz::survives;
use crate::source::Source;
use crate::tree::Tree;

const OLD: &str = "one\ntwo\nthree\nfour\nfive\n";
const NEW: &str = "one\ntwo\n3\nfour\nfive\n";
const HUNK: &str = "@@ -2,3 +2,3 @@\n two\n-three\n+3\n four\n";

fn plain() -> String {
    format!("--- a/s.cu\n+++ b/s.cu\n{HUNK}")
}

/// The patched text and the hunks' offsets, or the error.
fn apply(source: &str, patch: impl Into<Vec<u8>>) -> Result<(String, Vec<i64>), String> {
    let targets =
        |sections: &[Section], base: &Source| Layout::Sampler { entry: "s.cu" }.targets(sections, &base.tree);
    let applied = Patch::parse("p.patch", patch)
        .and_then(|patch| Series::apply(&Source::single_file("cuda", "s.cu", source), vec![patch], targets));
    let (source, series) = applied.map_err(|error| format!("{error:#}"))?;
    Ok((
        String::from_utf8_lossy(&source.tree["s.cu"]).into_owned(),
        series.steps[0].changes[0].offsets.clone(),
    ))
}

#[test]
fn a_patch_applies_however_it_was_saved() {
    let mail = format!(
        "From 1 Mon Sep 17 00:00:00 2001\nSubject: [PATCH] x\n\nWhy.\n---\n s.cu | 2 +-\n\ndiff --git a/s.cu b/s.cu\nindex 1..2 100644\n{}-- \n2.40.0\n",
        plain()
    );
    let texts = [
        format!("\u{feff}{}", plain()),
        plain().replace('\n', "\r\n"),
        plain().trim_end().to_owned(),
        mail.replace('\n', "\r\n"),
        mail,
        format!("--- s.cu.orig\t2026-01-01 00:00:00\n+++ s.cu\t2026-01-02 00:00:00\n{HUNK}"),
        format!("--- /home/é/my s.cu\t2026-01-01\n+++ ../new.cu\t2026-01-02\n{HUNK}"),
        format!("--- s.cu   2026-01-01 00:00:00\n+++ s.cu   2026-01-02 00:00:00\n{HUNK}\n \n\n"),
        format!("Index: r\\s.cu\n====\n--- r.orig\\s.cu\n+++ r\\s.cu\n{HUNK}--\n\n"),
        format!("--- \"a/k\\303\\251rnels/s.cu\"\n+++ \"b/k\\303\\251rnels/s.cu\"\n{HUNK}"),
    ];
    let utf16 = format!("\u{feff}{}", plain()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for patch in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(apply(OLD, patch.clone()), Ok((NEW.into(), vec![0])), "{}", patch.escape_ascii());
    }
    assert_eq!(apply(&OLD.replace('\n', "\r\n"), plain()).unwrap().0, NEW.replace('\n', "\r\n"));
}

#[test]
fn a_hunk_ends_where_its_header_says() {
    let patched = |old: &str, hunks: &str| apply(old, format!("--- a/s.cu\n+++ b/s.cu\n{hunks}")).unwrap().0;
    // Blank context that an editor trimmed, and blank lines between hunks.
    assert_eq!(patched("a\nb\nc\n\n\nd\n", "@@ -1,5 +1,5 @@\n a\n b\n-c\n+C\n"), "a\nb\nC\n\n\nd\n");
    assert_eq!(patched("a\n\nb\n", "@@ -1 +1 @@\n-a\n+A\n\n\n@@ -3 +3 @@\n-b\n+B\n"), "A\n\nB\n");
    // Lines that look like a signature, and like a pair of names.
    assert_eq!(patched("a\n- \n", "@@ -1,2 +1 @@\n a\n-- \n"), "a\n");
    assert_eq!(patched("a\n- \n", "@@ -1,2 +1 @@\n a\n-- \n-- \n2.40.0\n"), "a\n");
    assert_eq!(patched("-- a\n", "@@ -1 +1 @@\n--- a\n+++ b\n"), "++ b\n");
    assert_eq!(patched("a", "@@ -1 +1 @@\n-a\n\\ Kein Zeilenumbruch\n+b\n\\ Kein Zeilenumbruch\n"), "b");
}

#[test]
fn a_series_file_is_read_as_quilt_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let compose = |line: &str| {
        let patch = "--- /dev/null\n+++ r/src/new\n@@ -0,0 +1 @@\n+x\n";
        for (name, text) in [("p.diff", patch), ("my fix #2", patch), ("series", line)] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let (listed, mut tree) = (super::list::read_series(&folder.path().join("series"))?, Tree::new());
        Series::apply_to_tree(&mut tree, listed.iter().map(|one| one.read(None)).collect::<Result<_, _>>()?)?;
        anyhow::Ok(tree.into_keys().collect::<String>())
    };
    for (line, path) in [
        ("p.diff -p0", "r/src/new"),
        ("# ours\r\n\r\n  p.diff\t-p1  # upstream\r\n", "src/new"),
        ("p.diff -p 2", "new"),
        ("p.diff # -p1", "r/src/new"),
        ("my fix #2", "r/src/new"),
    ] {
        assert_eq!(compose(line).unwrap(), path, "{line}");
    }
    for (line, cause) in [("p.diff -p1 -R", "reversed"), ("p.diff -p3", "leaves nothing"), ("#", "no patch")]
    {
        assert!(format!("{:#}", compose(line).unwrap_err()).contains(cause), "{line}");
    }
}

#[test]
fn an_offset_is_recorded_and_changed_context_is_refused() {
    assert_eq!(apply(&format!("a\nb\n{OLD}"), plain()).unwrap().1, [2]);
    let error = apply(&OLD.replace("four", "4"), plain()).unwrap_err();
    assert!(
        error.contains("p.patch") && error.contains("hunk 1") && error.contains("@@ -2,3 +2,3 @@"),
        "{error}"
    );
}

#[test]
fn a_patch_that_is_applied_already_is_called_that() {
    let error = apply(NEW, plain()).unwrap_err();
    assert!(error.contains("reversed") && error.contains("already applied"), "{error}");
}

#[test]
fn a_hunk_with_lines_missing_or_left_over_is_refused() {
    assert!(apply(OLD, plain() + "+surplus\n").is_err());
    assert!(apply(OLD, plain().replace("+3\n", "")).is_err());
}

#[test]
fn no_damage_makes_it_panic_or_leave_the_tree() {
    let series = format!(
        "diff --git a/s.cu b/t u.cu\nrename from s.cu\nrename to t u.cu\n--- a/s.cu\n+++ b/t u.cu\t\n{HUNK}\
         --- /dev/null\n+++ b/d/new\n@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n"
    );
    let compose = |bytes: &[u8]| {
        let mut tree = Tree::from([("s.cu".into(), OLD.into()), ("gone".into(), "y\n".into())]);
        Patch::parse("p", bytes).and_then(|patch| Series::apply_to_tree(&mut tree, vec![patch])).map(|_| tree)
    };
    assert_eq!(
        compose(series.as_bytes()).unwrap(),
        Tree::from([("t u.cu".into(), NEW.into()), ("d/new".into(), "x".into())])
    );
    survives(series.as_bytes(), |bytes| {
        assert!(
            compose(bytes)
                .unwrap_or_default()
                .keys()
                .all(|path| crate::tree::relative_path(path).is_ok_and(|plain| plain == *path))
        );
    });
}
