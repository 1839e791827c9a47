use crate::support::{Desk, FORCED};

const MARKUP: &str = "<img src=x onerror=alert(1)>]]>**b**[l](u)";

/// What Chromium made of a report, as a script that is added to a copy sees it.
fn inspect(desk: &Desk, bundle: &str, flags: &str) -> serde_json::Value {
    let script = "<script>document.body.textContent = JSON.stringify({
        verdict: document.querySelector('h1').textContent,
        headings: [...document.querySelectorAll('h2')].map(h => h.textContent),
        foreign: document.querySelectorAll('img, iframe, link, a, script').length - 1,
        plots: [...document.querySelectorAll('svg')].filter(s => s.getBoundingClientRect().height > 40).length,
        overflows: document.documentElement.scrollWidth > innerWidth,
        background: getComputedStyle(document.body).backgroundColor,
        markup: document.body.textContent.split('<img src=x').length - 1 })</script>";
    desk.write(
        "probe.html",
        desk.read(&format!("{bundle}/report.html")).replace("default-src 'none';", "") + script,
    );
    let dom = chromium(desk, &format!("{flags} --dump-dom probe.html"));
    serde_json::from_str(dom.split_once("<body>").unwrap().1.split_once("</body>").unwrap().0).unwrap()
}

fn chromium(desk: &Desk, arguments: &str) -> String {
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    // Chromium refuses to start as root with its sandbox on, and needs a short path for its socket.
    let line = format!(
        "env -u TMPDIR \"${{CHROMIUM:-chromium}}\" {quiet} $( ((EUID)) || echo --no-sandbox) --user-data-dir=profile {arguments} 2>/dev/null"
    );
    desk.sh(0, &line).0
}

#[test]
fn it_renders_in_light_and_dark_and_narrow_and_prints() {
    let desk = Desk::new();
    desk.bundle("b");
    let light = inspect(&desk, "b", "--window-size=1200,900");
    let dark = inspect(&desk, "b", "--window-size=500,900 --blink-settings=preferredColorScheme=0");
    assert_eq!(light["verdict"], "PASS");
    let headings = [
        "This run",
        "Failures, by cause",
        "The change",
        "What ran",
        "What this does not prove",
        "Cases",
        "Draws",
        "Latency by batch",
        "Hashes",
    ];
    assert_eq!(light["headings"], serde_json::json!(headings));
    assert!(light["plots"] == 3 && light["foreign"] == 0, "{light}");
    assert!(
        light["overflows"] == false
            && dark["overflows"] == false
            && light["background"] != dark["background"]
    );
    chromium(&desk, "--print-to-pdf=report.pdf b/report.html");
    assert!(desk.path("report.pdf").metadata().unwrap().len() > 20_000);
}

#[test]
fn markup_in_a_patch_a_file_name_or_an_error_stays_text() {
    let desk = Desk::new();
    desk.edit(
        "sort.py",
        "new.py",
        "    masked = np.full(",
        &format!("    assert len(k) != 3, '{MARKUP}\\x1b[31m\\0@team'\n    masked = np.full("),
    );
    desk.sh(1, &format!("diff -u sort.py new.py > '{MARKUP}.patch'"));
    desk.run(
        1,
        &format!("gate --baseline sort.py --patch '{MARKUP}.patch' --cases top-k/1,sharp/deep --out b"),
    )
    .lacks("\x1b");
    let page = inspect(&desk, "b", "");
    assert!(page["foreign"] == 0 && page["markup"].as_u64() >= Some(4), "{page}");
    desk.sh(0, "cat b/summary.md").says("&lt;img").lacks("<img").lacks("**b**").lacks("[l](").lacks("@team");
    let failures = "import xml.etree.ElementTree as x; print(*[f.get('message') for f in x.parse('b/junit.xml').iter('failure')])";
    desk.sh(0, &format!("python -c \"{failures}\"")).says(MARKUP);
    desk.run(0, "verify b");
}

#[test]
fn junit_fails_exactly_when_the_gate_does_not_pass() {
    let desk = Desk::new();
    for (code, claim, tally) in [
        (0, "", "failures=\"0\" errors=\"0\""),
        (1, FORCED, "failures=\"2\" errors=\"0\""),
        (3, "sharp/deep", "failures=\"0\" errors=\"1\""),
    ] {
        let claim = if claim.is_empty() { String::new() } else { format!("--must-fix {claim}") };
        desk.run(code, &format!("gate --baseline sampler.cu --candidate sampler.cu --cases {FORCED},sharp/deep {claim} --out b{code}"));
        desk.sh(0, &format!("cat b{code}/junit.xml")).says(tally);
    }
}
