//! Text as people save it, and as reports show it.

use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
pub use evidence::words::{figure, plural, some_of, thousands};

/// UTF-8, or UTF-16 with a byte-order mark. Any other byte becomes U+FFFD, which is harmless in a comment.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// As [`decode`] for a stream, but bytes that are not UTF-8 stay as they are.
pub fn reader(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// As [`decode`] for a TOML file, in which only a comment may hold bytes that are not text.
pub fn decode_toml(bytes: &[u8]) -> Result<Cow<'_, str>> {
    const ADVICE: &str = "save the file as UTF-8, as `iconv -f WINDOWS-1252 -t UTF-8` does for a Western one";
    let text = decode(bytes);
    if text.contains('\0') {
        bail!("it is not UTF-8, nor UTF-16 with a byte-order mark; save the file as UTF-8");
    }
    let values = text.parse::<toml::Table>().map(|table| table.to_string()).unwrap_or_default();
    match values.lines().find(|line| line.contains(char::REPLACEMENT_CHARACTER)) {
        Some(line) => bail!("`{line}` is not UTF-8; {ADVICE}"),
        None => Ok(text),
    }
}

/// Cuts each absolute path in a message down to what says nothing of this machine: its place below `root` or in
/// a Python installation, or else its file name.
pub fn without_paths(message: &str, root: &Path) -> String {
    let message = message.replace(&format!("{}/", root.display()), "");
    let mut shortened = String::new();
    let mut rest = message.as_str();
    while let Some(at) = rest.find('/') {
        let opener = rest[..at].chars().next_back();
        let quote = opener.filter(|c| matches!(c, '"' | '\'' | '`'));
        let ends = |c: char| quote.map_or(c.is_whitespace(), |quote| c == quote || c == '\n');
        let path = rest[at..].split(ends).next().unwrap_or_default();
        let is_address = ["http:", "https:"].iter().any(|scheme| rest[..at].ends_with(scheme));
        let is_absolute = opener.is_none_or(|c| !c.is_alphanumeric() && !"._-)]".contains(c))
            && path.matches('/').count() > 1
            && !is_address;
        shortened += &rest[..at];
        shortened += match path.rsplit_once("-packages/").or(path.rsplit_once('/')) {
            Some(("/home" | "/Users", _)) if is_absolute => "~",
            Some((_, tail)) if is_absolute => tail,
            _ => path,
        };
        rest = &rest[at + path.len()..];
    }
    shortened + rest
}

/// The closest of `choices` to a word that is none of them, as the end of an error message.
pub fn suggestion<'c>(word: &str, choices: impl IntoIterator<Item = &'c str>) -> String {
    let scored = choices.into_iter().map(|choice| (strsim::jaro_winkler(word, choice), choice));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, choice)) if score > 0.7 => format!("; did you mean `{choice}`?"),
        _ => String::new(),
    }
}

/// Without the control characters that would steer a terminal, reorder text or break an XML file.
pub fn printable(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{fffe}' | '\u{ffff}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(is_unsafe, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_comment_of_a_toml_file_may_be_in_another_encoding() {
        assert!(decode_toml(b"a = 1 # caf\xe9").is_ok());
        let error = decode_toml(b"a = 1\n[b]\nreason = 'caf\xe9'").unwrap_err().to_string();
        assert!(error.contains("reason") && error.contains("UTF-8"), "{error}");
        assert_eq!(decode_toml(b"\xff\xfea\0=\0'\0\xe9\0'\0").unwrap(), "a='é'");
        assert!(decode_toml(b"a\0=\0'\0b\0'\0").is_err());
    }

    #[test]
    fn no_message_makes_it_panic() {
        crate::fuzz::survives(b"File \"/a/b c/site-packages/d.py\", in /e/f", |bytes| {
            _ = without_paths(&String::from_utf8_lossy(bytes), "/a".as_ref())
        });
    }

    #[test]
    fn paths_lose_what_names_the_machine() {
        let message = "File \"/tmp/x/source/a/b.py\", File \"/home/ann lee/v/site-packages/numpy/c.py\": \
                       a / b, 1/2/3 in /home/ann/d.txt";
        let shortened = without_paths(message, Path::new("/tmp/x/source"));
        assert_eq!(shortened, "File \"a/b.py\", File \"numpy/c.py\": a / b, 1/2/3 in d.txt");
        let message = "`/home/ann/a` file:///home/ann/b </home/ann/c> '/home/ann' https://example.org/x/y";
        assert_eq!(without_paths(message, Path::new("/tmp/x")), "`a` file:b <c> '~' https://example.org/x/y");
    }
}
