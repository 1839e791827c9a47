//! Times in an allowed-signers file mean what they mean to OpenSSH.

use crate::support::Desk;

/// A bundle with an approval by the key `one`.
fn desk() -> Desk {
    let desk = Desk::new();
    desk.sh(0, "cp -r \"$REPO/tests/fixtures/v1/pass\" b; ssh-keygen -q -t ed25519 -N '' -f one");
    desk.run(0, "sign b --key one --reviewer first --approve");
    desk
}

/// Whether OpenSSH takes the approval. samplegate must agree.
fn is_accepted(desk: &Desk, zone: &str, option: &str, time: &str) -> bool {
    desk.write("allowed", format!("one {option}=\"{time}\" {}", desk.read("one.pub")));
    let passes = |line: &str| desk.command(line).env("TZ", zone).output().unwrap().status.success();
    let theirs = passes(
        "ssh-keygen -Y verify -f allowed -I one -n samplegate -s b/reviews/1.json.sig < b/reviews/1.json",
    );
    assert_eq!(
        passes("samplegate verify b --allowed-signers allowed"),
        theirs,
        "{option}={time} with TZ={zone}"
    );
    theirs
}

#[test]
fn a_time_with_no_suffix_is_local() {
    let desk = desk();
    // At any date, one of the last two zones has daylight saving.
    let zones = [
        "UTC",
        "JST-9",
        "<-0930>9:30",
        "no/such",
        "America/New_York",
        "Australia/Sydney",
        "AAA5BBB,J1/0,J200",
        "AAA5BBB,J150,J365/24",
    ];
    for zone in zones {
        for (clock, suffix) in [("", ""), ("-u", "Z"), ("-u", "utc")] {
            let accepted = [-90, -30, 30].map(|minutes| {
                let date =
                    format!("TZ='{zone}' date {clock} -d @$(($(date +%s) + 60 * {minutes})) +%Y%m%d%H%M%S");
                let time = desk.sh(0, &date).0.trim().to_owned() + suffix;
                let after = is_accepted(&desk, zone, "valid-after", &time);
                assert_ne!(after, is_accepted(&desk, zone, "valid-before", &time));
                after
            });
            assert!(accepted[0] && !accepted[2], "{zone}: {accepted:?}");
        }
    }
}

#[test]
fn the_forms_of_a_time_are_those_of_openssh() {
    let desk = desk();
    for time in ["20200101", "202001011200z", "20200101120000UTC", "20200231", "20200101235960Z"] {
        assert!(is_accepted(&desk, "JST-9", "valid-after", time), "{time}");
    }
    for time in [
        "2020",
        "2020010112",
        "20200101ZZ",
        "20201301",
        "202001012400",
        "19700101Z",
        "19700101",
        "2020-01-01",
        "",
    ] {
        assert!(!is_accepted(&desk, "JST-9", "valid-after", time), "{time}");
        desk.sh(2, "TZ=JST-9 samplegate verify b --allowed-signers allowed").says("allowed: line 1");
    }
}
