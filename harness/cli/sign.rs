use std::fs::{self, File};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use evidence::review::{self, Decision, Review, Signed};
use evidence::{Verdict, identity};

use super::output::{say, warn};
use crate::cleanup::uninterrupted;
use crate::exit::Exit;
use crate::json;
use crate::review::signature;
use crate::text::printable;
use crate::verify::{self, Checklist};

/// Add a reviewer's decision to a bundle, under an SSH key
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  samplegate sign BUNDLE --key ~/.ssh/id_ed25519 --reviewer NAME --approve --note 'mask kernel only'"
)]
#[command(group = clap::ArgGroup::new("decision").required(true))]
pub struct Args {
    /// The bundle
    dir: PathBuf,
    /// A private key, or the public key of one that ssh-agent holds
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    #[arg(long, value_name = "NAME")]
    reviewer: String,
    #[arg(long, group = "decision")]
    approve: bool,
    #[arg(long, group = "decision")]
    reject: bool,
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
    /// Approve a run that did not pass. This is recorded
    #[arg(long = "override", conflicts_with = "reject")]
    overrides: bool,
}

pub fn run(args: &Args) -> Result<Exit> {
    let folder = &args.dir;
    ensure!(!args.reviewer.trim().is_empty(), "--reviewer needs a name");
    ensure!(verify::is_bundle(folder), "{} is not a bundle", folder.display());
    // The lock serialises concurrent reviewers.
    let lock = File::open(folder)?;
    lock.lock().with_context(|| format!("cannot lock {}", folder.display()))?;
    let mut checklist = Checklist::default();
    let Some((mut sealed, verdict)) = verify::bundle(folder, &mut checklist)? else {
        bail!(
            "{} does not verify, so it was not signed:\n{}",
            folder.display(),
            checklist.problems.join("\n")
        );
    };
    checklist.doubt_about_reports().into_iter().for_each(warn);
    let overrides = (args.approve && verdict != Verdict::Pass).then_some(verdict);
    ensure!(
        overrides.is_none() || args.overrides,
        "the verdict is {}; approving it all the same needs --override",
        verdict.name()
    );

    let review = Review {
        schema: review::SCHEMA.into(),
        bundle_digest: sealed.seal.digest.clone(),
        number: sealed.reviews.len() + 1,
        reviewer: args.reviewer.clone(),
        decision: if args.approve { Decision::Approved } else { Decision::Rejected },
        note: args.note.clone().filter(|note| !note.is_empty()),
        overrides,
        signed_at: jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
    };
    let (paths, stored) =
        (review::paths(review.number).map(|path| folder.join(path)), json::pretty(&review)?);
    let signed = signature::sign(&args.key, &stored)?;
    let key = signature::check(&stored, &signed)
        .with_context(|| format!("samplegate cannot check what {} signs", args.key.display()))?;
    sealed.reviews.push(Signed { review, key });
    let summary = review::summary(&sealed.reviews);
    let identity = identity::with_review(&sealed.bytes(identity::FILE)?, &summary)
        .context("identity.json has no review")?;

    let replacement = folder.join("reviews/identity.new");
    let write = || {
        fs::create_dir_all(folder.join("reviews"))?;
        paths
            .iter()
            .chain([&replacement])
            .zip([&stored, &signed, &identity])
            .try_for_each(|(path, bytes)| fs::write(path, bytes))?;
        fs::rename(&replacement, folder.join(identity::FILE))
    };
    // If any write fails, remove the partial review so that the bundle still verifies.
    let undo =
        |_: &std::io::Error| paths.iter().chain([&replacement]).for_each(|path| _ = fs::remove_file(path));
    uninterrupted(|| write().inspect_err(undo))
        .with_context(|| format!("cannot write to {}", folder.display()))?;
    say(format_args!("independent_review: {}\nSignature: {}", printable(&summary), paths[1].display()))
        .map(|()| Exit::Pass)
}
