use anyhow::{Result, ensure};
use evidence::matches;

use super::output::say;
use crate::cases::{Size, for_pace, optional};
use crate::draws::{Scope, Settings, battery};
use crate::exit::Exit;
use crate::report::table::Table;
use crate::speculation::{self, exact};
use crate::suite::{Pace, Suite};

/// List the cases, and what each exposes
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  samplegate cases\n  samplegate cases forced 'ties/*top-k' --suite quick"
)]
pub struct Args {
    /// Only these: names, families or patterns with `*`
    #[arg(value_name = "NAME")]
    patterns: Vec<String>,
    #[arg(long, default_value = "standard")]
    suite: Suite,
    /// The smaller plan of a sampler in Triton's interpreter
    #[arg(long)]
    interpreted: bool,
    /// The plan of vLLM's first route, and of other Triton samplers: the usual cases on few vocabulary sizes
    #[arg(long, conflicts_with = "interpreted")]
    specialised: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let pace = match (args.interpreted, args.specialised) {
        (true, _) => Pace::Interpreted,
        (_, true) => Pace::Specialised,
        _ => Pace::Fast,
    };
    let size = Size::of(args.suite, pace);
    let masks =
        for_pace(size, pace, Default::default()).into_iter().chain(optional::all(size, Default::default()));
    let draws = battery(Scope { pace, shares: 2, ..Scope::new(args.suite, 0) }).into_iter();
    let scope =
        speculation::Scope { pace, ..speculation::Scope::new(args.suite, 0, Settings::default().alpha) };
    let verifications = speculation::cases(&scope, &[exact::declaration()]).into_iter();
    let rows = masks
        .map(|case| vec![case.name, format!("{} × {}", case.rows, case.vocab), case.purpose.into()])
        .chain(draws.map(|one| vec![one.name.clone(), format!("{} draws", one.draws()), one.purpose.into()]))
        .chain(
            verifications.map(|one| {
                vec![one.name.clone(), format!("{} outcomes", one.outcomes()), one.purpose.into()]
            }),
        )
        .filter(|row| {
            args.patterns.is_empty() || args.patterns.iter().any(|pattern| matches(pattern, &row[0]))
        });
    let table = Table::new(&["case", "size", "exposes"], rows);
    ensure!(!table.rows.is_empty(), "no case matches {}", args.patterns.join(", "));
    say(table.to_string().trim_end()).map(|()| Exit::Pass)
}
