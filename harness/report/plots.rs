//! Inline SVG. Only numbers and samplegate's own names go in, so nothing here needs escaping.

use std::fmt::{Error, Write};

use evidence::{Bin, CutToken, DrawCase, Timing, Workload};

use crate::text::figure;

type Plot = Result<String, Error>;

fn svg(width: f64, height: f64, label: &str, body: &str) -> Plot {
    Ok(format!(
        r#"<svg viewBox="0 0 {width} {height}" style="max-width:{width}px" role="img" aria-label="{label}">{body}</svg>"#
    ))
}

fn words(out: &mut String, (x, y): (f64, f64), class: &str, text: &str) -> Result<(), Error> {
    write!(out, r#"<text x="{x:.1}" y="{y:.1}" class="{class}">{text}</text>"#)
}

fn line(out: &mut String, (x1, y1): (f64, f64), (x2, y2): (f64, f64), class: &str) -> Result<(), Error> {
    write!(out, r#"<line x1="{x1:.1}" y1="{y1:.1}" x2="{x2:.1}" y2="{y2:.1}" class="{class}"/>"#)
}

fn bar(out: &mut String, (x, y): (f64, f64), (width, height): (f64, f64), class: &str) -> Result<(), Error> {
    write!(out, r#"<rect x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}" class="{class}"/>"#)
}

fn dot(out: &mut String, (x, y): (f64, f64), radius: f64, class: &str) -> Result<(), Error> {
    write!(out, r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" class="{class}"/>"#)
}

/// A bar for each token's logit, and under it whether it should be kept and whether it was.
pub fn cut(tokens: &[CutToken]) -> Plot {
    const BASE: f64 = 96.0;
    const STEP: f64 = 46.0;
    // The best token can be 1e9 above the rest, so it is left out of the scale.
    let scaled = || tokens.iter().skip(1).filter_map(|token| token.logit.map(f64::from));
    let (low, high) = (scaled().fold(f64::INFINITY, f64::min), scaled().fold(f64::NEG_INFINITY, f64::max));
    let height = |logit: f64| {
        if logit > high {
            74.0
        } else if high > low {
            12.0 + 48.0 * (logit - low) / (high - low)
        } else {
            36.0
        }
    };
    let (mut out, mut x) = (String::new(), 66.0);
    for (y, heading) in
        [(BASE - 4.0, "logit"), (BASE + 16.0, "rank"), (BASE + 35.0, "expected"), (BASE + 54.0, "observed")]
    {
        words(&mut out, (0.0, y), "", heading)?;
    }
    for (index, token) in tokens.iter().enumerate() {
        if let Some(before) = index.checked_sub(1).map(|before| &tokens[before]) {
            if before.rank + 1 < token.rank {
                words(&mut out, (x + 9.0, BASE + 16.0), "mid", "…")?;
                x += 18.0;
            }
            if before.expected && !token.expected {
                line(&mut out, (x, 2.0), (x, BASE + 60.0), "limit")?;
            }
        }
        let (centre, differs) = (x + STEP / 2.0, token.observed == Some(!token.expected));
        let tall = token.logit.map_or(0.0, |logit| height(logit.into()));
        bar(
            &mut out,
            (x + 6.0, BASE - tall),
            (STEP - 12.0, tall),
            if differs {
                "bad"
            } else if token.expected {
                "main"
            } else {
                "quiet"
            },
        )?;
        words(
            &mut out,
            (centre, BASE - tall - 5.0),
            "mid small",
            &token.logit.map_or("-inf".into(), |logit| figure(logit.into())),
        )?;
        words(&mut out, (centre, BASE + 16.0), "mid", &token.rank.to_string())?;
        dot(&mut out, (centre, BASE + 31.0), 5.0, if token.expected { "main" } else { "hollow" })?;
        if let Some(is_kept) = token.observed {
            dot(
                &mut out,
                (centre, BASE + 50.0),
                5.0,
                ["hollow", "main", "hollow wrong", "bad"][2 * usize::from(differs) + usize::from(is_kept)],
            )?;
        }
        x += STEP;
    }
    svg(x + 4.0, BASE + 62.0, "The tokens around the cut", &out)
}

/// Each bound as a share of its own margin.
pub fn bounds(cases: &[DrawCase]) -> Plot {
    const LEFT: f64 = 110.0;
    const MARGIN: f64 = 420.0;
    let (mut out, mut y) = (String::new(), 22.0);
    for (case, margin) in cases.iter().filter_map(|case| Some((case, case.margin?))) {
        let (baseline, candidate) = case.bounds();
        words(&mut out, (0.0, y + 11.0), "", case.name.trim_start_matches("draws/"))?;
        for (bound, offset, class) in [
            (baseline, 0.0, "quiet"),
            (candidate, 7.0, if candidate < Some(margin) { "main" } else { "bad" }),
        ] {
            bound.map_or(Ok(()), |bound| {
                bar(&mut out, (LEFT, y + offset), (MARGIN * (bound / margin).min(1.2), 6.0), class)
            })?;
        }
        words(
            &mut out,
            (LEFT + 1.22 * MARGIN, y + 11.0),
            "",
            &format!("{} of {}", candidate.map_or("-".into(), figure), figure(margin)),
        )?;
        y += 21.0;
    }
    line(&mut out, (LEFT + MARGIN, 16.0), (LEFT + MARGIN, y), "limit")?;
    words(&mut out, (LEFT + MARGIN, 11.0), "mid", "margin")?;
    svg(760.0, y + 2.0, "Bounds on total variation against their margins", &out)
}

/// Expected counts as bars and observed ones as dots, and under them each difference in standard errors.
pub fn frequencies(bins: &[Bin]) -> Plot {
    let (width, mut out) = (260.0 / bins.len() as f64, String::new());
    let most = bins.iter().map(|bin| bin.expected.max(bin.observed as f64)).fold(1.0, f64::max);
    bar(&mut out, (0.0, 82.0), (260.0, 24.0), "zone")?;
    for (index, bin) in bins.iter().enumerate() {
        let (x, tall) = (index as f64 * width, 60.0 * bin.expected / most);
        let errors = (bin.observed as f64 - bin.expected) / bin.expected.sqrt();
        let class = if errors.abs() > 4.0 { "bad" } else { "main" };
        bar(&mut out, (x + 0.1 * width, 66.0 - tall), (0.8 * width, tall), "quiet")?;
        dot(&mut out, (x + width / 2.0, 66.0 - 60.0 * bin.observed as f64 / most), 1.8, class)?;
        let length = 3.0 * errors.clamp(-7.0, 7.0);
        bar(
            &mut out,
            (x + 0.25 * width, 94.0 - length.max(0.0)),
            (0.5 * width, length.abs().max(0.4)),
            class,
        )?;
    }
    svg(260.0, 116.0, "Observed against expected frequencies", &out)
}

/// Median time against batch size, both on logarithmic scales.
pub fn latency(workloads: &[&Workload]) -> Plot {
    let point = |workload: &Workload, timing: &Option<Timing>| {
        Some((workload.batch as f64, timing.as_ref()?.median_microseconds?))
    };
    let baseline: Vec<_> =
        workloads.iter().filter_map(|workload| point(workload, &workload.baseline)).collect();
    let candidate: Vec<_> =
        workloads.iter().filter_map(|workload| point(workload, &workload.candidate)).collect();
    let range = |pick: fn(&(f64, f64)) -> f64| {
        baseline
            .iter()
            .chain(&candidate)
            .map(pick)
            .fold((f64::INFINITY, 0.0_f64), |(low, high), value| (low.min(value), high.max(value)))
    };
    let (batches, times) = (range(|point| point.0), range(|point| point.1));
    let share = |value: f64, (low, high): (f64, f64)| {
        if high > low { (value / low).ln() / (high / low).ln() } else { 0.5 }
    };
    let place = |&(batch, time): &(f64, f64)| {
        (62.0 + 186.0 * share(batch, batches), 96.0 - 86.0 * share(time, times))
    };
    let mut out = String::new();
    for time in [times.0, times.1] {
        words(&mut out, (0.0, place(&(batches.0, time)).1 + 4.0), "small", &format!("{} µs", figure(time)))?;
    }
    for workload in workloads {
        words(
            &mut out,
            (place(&(workload.batch as f64, times.0)).0, 114.0),
            "mid small",
            &workload.batch.to_string(),
        )?;
    }
    for (points, class) in [(&baseline, "quiet"), (&candidate, "main")] {
        points.windows(2).try_for_each(|pair| line(&mut out, place(&pair[0]), place(&pair[1]), class))?;
        points.iter().try_for_each(|point| dot(&mut out, place(point), 3.0, class))?;
    }
    svg(260.0, 118.0, "Latency by batch size", &out)
}
