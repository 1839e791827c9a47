//! What each column of a table holds, by its name and its first value.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::Regex;

use super::records::{Record, has_fraction, holds_decimal, is_word};
use crate::logits::names::{parameter, plain};
use crate::logits::spool::number;
use crate::text::some_of;

/// A header of more words than this is a vocabulary, in which `step` or `k` may be a token.
pub const FEW_NAMES: usize = 100;

/// What a column's name suggests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Name {
    Parameter,
    TokenId,
    /// The index of a data frame, which may have been saved more than once.
    Index,
    /// Says which row a line belongs to.
    Row,
    /// Logits, and in falling order of preference what may stand in for them.
    Value(usize),
    /// A fact about a row or a token that sampling does not need.
    Note,
    Other,
}

static NAMES: LazyLock<Vec<(Regex, Name)>> = LazyLock::new(|| {
    let names = [
        (r"(next|sampled|chosen|output)?(token|tok|vocab)(id|ids|index|idx)|token|tok", Name::TokenId),
        (r"unnamed[0-9]*|level[0-9]|index|idx|id", Name::Index),
        (
            r"(row|step|prompt|request|req|seq|sequence|batch|sample|example|position|pos|timestep|layer|run|beam|iteration|iter)(id|idx|index|no|num|number)?",
            Name::Row,
        ),
        (r"(raw)?logits?", Name::Value(0)),
        (r"logprobs?|logp|logprobability|logsoftmax", Name::Value(1)),
        (r"scores?|values?", Name::Value(2)),
        (r"probs?|probability|softmax", Name::Value(3)),
        (
            r"rank|seed|label|name|model|text|word|piece|notes?|comments?|(decoded)?token(text|str|string)?|target|argmax|chosen|sampled|entropy|loss|perplexity|date|time|timestamp|.+penalty",
            Name::Note,
        ),
    ];
    names.map(|(pattern, name)| (Regex::new(&format!("^({pattern})$")).unwrap(), name)).into()
});
static ID_SUFFIX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?i)\w[-_ .](id|idx|index)$").unwrap());
/// What comes before a name's last number, the number, and what follows.
static NUMBERED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^(.*?)([0-9]+)([^0-9]*)$").unwrap());

impl Name {
    pub fn of(name: &str) -> Self {
        let plain = plain(name);
        match NAMES.iter().find(|(pattern, _)| pattern.is_match(&plain)) {
            _ if name.is_empty() => Self::Index,
            _ if parameter(name).is_some() => Self::Parameter,
            Some(&(_, known)) => known,
            None if ID_SUFFIX.is_match(name) => Self::Row,
            None => Self::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    Logit,
    Parameter,
    Skipped,
    /// Skipped, among tokens that have words for names. A fraction in it would show it to be one of them.
    Label,
    /// Skipped, but if it lists every id, the table is the other way round.
    SampledToken,
    /// The rest are for a table with a line for each token.
    TokenId,
    Index,
    Row,
}

pub struct Layout {
    pub columns: Vec<Column>,
    /// The id of each column of logits, where the header gives them out of order.
    pub ids: Option<Vec<f32>>,
    /// Each line is one token, and not one row.
    pub is_long: bool,
    /// The header says which columns are logits. Otherwise, all are that it does not call something else.
    pub is_explicit: bool,
}

impl Layout {
    pub fn without_header() -> Self {
        Self { columns: Vec::new(), ids: None, is_long: false, is_explicit: false }
    }

    pub fn of(header: &Record, first: &Record, warnings: &mut Vec<String>) -> Result<Self> {
        let table = Table { header, first, names: header.cells().map(Name::of).collect() };
        ensure!(
            first.len() <= header.len(),
            "line {} has {} cells, and the header on line {} names {}",
            first.line,
            first.len(),
            header.line,
            header.len()
        );
        if let Some(layout) = table.numbered(warnings)? {
            return Ok(layout);
        }
        table.long(warnings)?.map_or_else(|| table.worded(warnings), Ok)
    }
}

struct Table<'t> {
    header: &'t Record,
    first: &'t Record,
    names: Vec<Name>,
}

impl Table<'_> {
    fn find(&self, test: impl Fn(usize, Name) -> bool) -> Vec<usize> {
        (0..self.names.len()).filter(|&at| test(at, self.names[at])).collect()
    }

    fn shown(&self, columns: &[usize]) -> String {
        some_of(&columns.iter().map(|&at| format!("`{}`", self.header.cell(at))).collect::<Vec<_>>())
    }

    fn is_fractional(&self, at: usize) -> bool {
        number(self.first.cell(at)).is_some_and(|value| value.fract() != 0.0)
    }

    fn is_text(&self, at: usize) -> bool {
        let cell = self.first.cell(at);
        is_word(cell) && (self.names[at] != Name::Other || !holds_decimal(cell))
    }

    /// Logits under names such as `0`, `logit_0` or `V1`.
    fn numbered(&self, warnings: &mut Vec<String>) -> Result<Option<Layout>> {
        let unknown = self.find(|_, name| name == Name::Other);
        let mut families: BTreeMap<_, Vec<(usize, f32)>> = BTreeMap::new();
        for &at in &unknown {
            if let Some((_, [before, id, after])) =
                NUMBERED.captures(self.header.cell(at)).map(|found| found.extract())
            {
                families.entry((before, after)).or_default().push((at, id.parse()?));
            }
        }
        let says_logit =
            |(before, after): (&str, &str)| format!("{before}{after}").to_lowercase().contains("logit");
        let mut families: Vec<_> = families.into_iter().filter(|(_, members)| members.len() > 1).collect();
        if families.iter().any(|(family, _)| says_logit(*family)) {
            families.retain(|(family, _)| says_logit(*family));
        } else {
            let numbered: usize = families.iter().map(|(_, members)| members.len()).sum();
            let numeric = unknown.iter().filter(|&&at| !self.is_text(at)).count();
            families.retain(|_| 2 * numbered > numeric);
        }
        let firsts: Vec<_> = families.iter().map(|(_, members)| members[0].0).collect();
        ensure!(
            firsts.len() < 2,
            "it has several sets of numbered columns, {}; name the logits `logit_0` and so on",
            self.shown(&firsts)
        );
        let Some(((before, _), members)) = families.pop() else { return Ok(None) };
        ensure!(
            Name::of(before) != Name::Row,
            "{} names a row, so the table is the other way round; save a line for each row, and a column for each token",
            self.shown(&firsts)
        );

        let column = |name: &Name| match name {
            Name::Parameter => Column::Parameter,
            Name::TokenId => Column::SampledToken,
            _ => Column::Skipped,
        };
        let mut columns: Vec<_> = self.names.iter().map(column).collect();
        members.iter().for_each(|&(at, _)| columns[at] = Column::Logit);
        let strays = self.find(|at, name| {
            name == Name::Other
                && columns[at] != Column::Logit
                && (self.is_fractional(at) || self.resembles_parameter(at))
        });
        warnings.extend((!strays.is_empty()).then(|| {
            format!("{} is not used: it is neither a numbered logit nor a parameter", self.shown(&strays))
        }));
        // R and spreadsheets number columns from 1.
        let is_from_one = members.iter().all(|(_, id)| (1.0..=members.len() as f32).contains(id));
        let ids: Vec<_> = members.iter().map(|(_, id)| id - f32::from(is_from_one)).collect();
        let ids = Some(ids).filter(|ids| ids.iter().enumerate().any(|(at, &id)| id != at as f32));
        Ok(Some(Layout { columns, ids, is_long: false, is_explicit: true }))
    }

    fn resembles_parameter(&self, at: usize) -> bool {
        let name = self.header.cell(at);
        name.contains(['_', ' ', '-', '.'])
            && ["topk", "topp", "minp", "temp", "nucleus"].iter().any(|part| plain(name).contains(part))
    }

    /// A line for each token, as in `token_id,logit` or `step,token_id,logprob`.
    fn long(&self, warnings: &mut Vec<String>) -> Result<Option<Layout>> {
        let unknown = self.find(|at, name| name == Name::Other && !self.is_text(at));
        let ranked = |rank| self.find(|_, name| name == Name::Value(rank));
        let named = (0..4).map(|rank| (rank, ranked(rank))).find(|(_, columns)| !columns.is_empty());
        let value = match (named, &unknown[..]) {
            _ if self.names.len() > FEW_NAMES => return Ok(None),
            (Some((_, columns)), _) if columns.len() > 1 => {
                bail!("it has several columns of logits, {}", self.shown(&columns))
            }
            (Some((3, columns)), []) => {
                bail!("{} holds probabilities; save their logarithms, as `logprob`", self.shown(&columns))
            }
            (Some((0, columns)), _) | (Some((_, columns)), []) => columns[0],
            (Some((1, columns)), _) if !unknown.iter().any(|&at| self.is_fractional(at)) => columns[0],
            (None, &[only]) => only,
            _ => return Ok(None),
        };
        let holds_ids = |at: usize| !self.is_text(at) && !self.first.cell(at).is_empty();
        let is_called = |at: usize, names: &[&str]| names.contains(&plain(self.header.cell(at)).as_str());
        // `token` may be text that happens to start with digits, and `id` may number the lines.
        let id = [
            self.find(|at, name| name == Name::TokenId && !is_called(at, &["token", "tok"])),
            self.find(|at, name| name == Name::TokenId && holds_ids(at)),
            self.find(|at, _| is_called(at, &["id"]) && holds_ids(at)),
        ];
        let id = id.concat().first().copied();
        let rivals = self.find(|at, _| at != value && unknown.contains(&at) && self.is_fractional(at));
        ensure!(
            rivals.is_empty() || id.is_some(),
            "{} could be tokens of a row, or facts about one token; add a column `token_id`, or number the columns `logit_0` and so on",
            self.shown(&[vec![value], rivals].concat())
        );
        let is_ranked = !self.find(|at, _| is_called(at, &["rank"])).is_empty();
        warnings.extend(
            (is_ranked && id.is_none())
                .then(|| "it has no column `token_id`, so the ids are the order of its lines".into()),
        );
        let column = |(at, name): (usize, &Name)| match name {
            _ if at == value => Column::Logit,
            _ if Some(at) == id => Column::TokenId,
            Name::Parameter => Column::Parameter,
            Name::Row if id.is_some() || !is_called(at, &["position", "pos"]) => Column::Row,
            Name::Index | Name::Row | Name::Other if id.is_none() && holds_ids(at) => Column::Index,
            _ => Column::Skipped,
        };
        Ok(Some(Layout {
            columns: self.names.iter().enumerate().map(column).collect(),
            ids: None,
            is_long: true,
            is_explicit: true,
        }))
    }

    /// Logits under their tokens' text. Labels and parameters stand before or after them.
    fn worded(&self, warnings: &mut Vec<String>) -> Result<Layout> {
        const ADVICE: &str = "name the logits `logit_0`, `logit_1` and so on";
        let is_aside = |&at: &usize| match self.names[at] {
            Name::Parameter | Name::Value(1) => true,
            Name::Note => {
                !self.is_fractional(at)
                    || ["entropy", "loss", "perplexity", "penalty", "timestamp"]
                        .iter()
                        .any(|name| plain(self.header.cell(at)).ends_with(name))
            }
            Name::Other | Name::Value(_) => self.is_text(at),
            _ => !self.is_fractional(at),
        };
        let start = (0..self.names.len()).take_while(is_aside).count();
        let end = self.names.len() - (start..self.names.len()).rev().take_while(is_aside).count();
        ensure!(start < end, "its header names no column of logits; {ADVICE}");
        let is_vocabulary = end - start > FEW_NAMES;
        let is_spelt_out =
            |at: usize| self.names[at] == Name::Parameter && plain(self.header.cell(at)).len() > 1;
        let column = |(at, name): (usize, &Name)| match name {
            _ if (start..end).contains(&at) && (is_vocabulary || !is_spelt_out(at)) => Column::Logit,
            Name::Parameter => Column::Parameter,
            Name::Note | Name::Value(1) if !self.is_text(at) => Column::Skipped,
            _ => Column::Label,
        };
        let columns: Vec<_> = self.names.iter().enumerate().map(column).collect();

        let is_token = |at: usize| columns[at] == Column::Logit;
        let doubtful = self.find(|at, _| {
            is_token(at)
                && !is_vocabulary
                && (is_aside(&at) && !self.is_text(at) || self.resembles_parameter(at))
        });
        ensure!(
            doubtful.is_empty(),
            "{} could be a token, or a label or parameter; {ADVICE}",
            self.shown(&doubtful)
        );
        let tokens = self.find(|at, name| name == Name::TokenId && !is_token(at));
        ensure!(
            tokens.is_empty() || is_vocabulary || self.names.contains(&Name::Row),
            "with {}, a line could be a token or a row. Call the column of one row's values `logit`, or {ADVICE}",
            self.shown(&tokens)
        );
        // These are everyday words, so they could be tokens too.
        let guessed = self.find(|at, name| {
            !is_token(at) && !self.is_text(at) && name == Name::Note
                || columns[at] == Column::Parameter && is_vocabulary && !is_spelt_out(at)
                || !is_token(at) && name == Name::Other && at >= end
        });
        warnings
            .extend((!guessed.is_empty()).then(|| {
                format!("{} is not taken as a token; if it is one, {ADVICE}", self.shown(&guessed))
            }));
        let kept = self.find(|at, name| {
            (at == start || at + 1 == end)
                && name != Name::Other
                && !is_vocabulary
                && has_fraction(self.first.cell(at))
        });
        warnings.extend(
            (!kept.is_empty())
                .then(|| format!("{} is taken as a token; if it is not, {ADVICE}", self.shown(&kept))),
        );
        Ok(Layout { columns, ids: None, is_long: false, is_explicit: false })
    }
}
