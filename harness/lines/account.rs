//! The coverage status of each changed line, in the stored form.

use evidence::{FileAccount, LineStatus, Span};

use super::seen::Seen;
use super::standing::{Standing, Standings};
use super::survey::{Demand, Survey};

/// `case_of` maps a call's number in `seen` to the name of its case.
pub fn account(survey: &Survey, seen: &Seen, mut case_of: impl FnMut(usize) -> String) -> Vec<FileAccount> {
    let standings = Standings::new(survey, seen);
    let of_file = |demands: &[Demand]| {
        let (file, mut spans) = (&survey.outline.files[demands[0].file], Vec::<Span>::new());
        for demand in demands {
            let all = demand.goals.iter().map(|&goal| standings.of(goal));
            let (status, note) =
                match all.rev().max_by_key(gravity).unwrap_or_else(|| standings.of_file(demand.file)) {
                    Standing::Ran(call) => (LineStatus::Run, case_of(call)),
                    Standing::NotSamplerCode(why) => (LineStatus::NotSamplerCode, why.into()),
                    Standing::SwitchedOff(switch) => (LineStatus::SwitchedOff, switch),
                    Standing::Unreached(cause) => (LineStatus::Unreached, cause),
                };
            let code = (status == LineStatus::Unreached)
                .then(|| file.code[demand.line as usize - 1].trim().to_owned());
            let function =
                demand.goals.first().and_then(|&goal| survey.outline.function_of(survey.statement_of(goal)));
            let function = function.map(|function| function.name.clone());
            let continues = |span: &&mut Span| {
                (span.last + 1, span.status, &span.note, span.is_place_of_deletion)
                    == (demand.line, status, &note, demand.is_place)
                    && span.function == function
            };
            match spans.last_mut().filter(continues).filter(|_| code.is_none()) {
                Some(span) => span.last = demand.line,
                None => spans.push(Span {
                    first: demand.line,
                    last: demand.line,
                    status,
                    note,
                    function,
                    is_place_of_deletion: demand.is_place,
                    code,
                }),
            }
        }
        FileAccount { file: file.path.clone(), spans }
    };
    survey.demands.chunk_by(|a, b| a.file == b.file).map(of_file).collect()
}

/// A line gets the worst status among its goals. If all ran, it reports the latest call, which is the most
/// specific.
fn gravity(standing: &Standing) -> (u8, usize) {
    match standing {
        Standing::NotSamplerCode(_) => (0, 0),
        Standing::Ran(call) => (1, *call),
        Standing::SwitchedOff(_) => (2, 0),
        Standing::Unreached(_) => (3, 0),
    }
}
