//! A registry that fails, at each step of the push.

use std::collections::HashSet;

use crate::fixture::{FRONT, Stage, repository};
use crate::front::Reply;

/// A method and a part of the path, how many such requests still succeed, and how many tags exist
/// after the failure.
const STEPS: [(&str, &str, usize, usize); 12] = [
    ("GET", "/v2/", 0, 0),
    ("GET", "/manifests/latest", 0, 0),
    ("HEAD", "/blobs/", 3, 0),
    ("POST", "/blobs/uploads/", 0, 0),
    ("PUT", "/blobs/uploads/", 4, 0),
    ("PUT", "/manifests/sha256:", 4, 0),
    ("GET", "/blobs/", 2, 0),
    ("GET", "/manifests/sha256:", 0, 0),
    ("PUT", "/manifests/1.0.0", 0, 0),
    ("PUT", "/manifests/1.0.0", 2, 2),
    ("PUT", "/manifests/latest", 0, 3),
    ("PUT", "/manifests/latest", 2, 5),
];

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_push_that_is_cut_off_at_each_step_in_turn_is_finished_by_running_it_again() {
    let stage = Stage::new();
    let plan = stage.publish(&["--dry-run", "--json"]).succeeds().json();
    for (method, part, survivors, tag_count) in STEPS {
        let mut seen = 0;
        FRONT.set_rule(move |request| {
            seen += usize::from(request.is(method, part));
            if seen > survivors { Reply::Answer(503, None, "down".into()) } else { Reply::Forward }
        });
        let run = stage.publish(&["--json"]).fails_with(&["HTTP 503", "Retrying", "hint: "]);
        assert_ne!(run.json()["published"], true);
        let tags = stage.crane(&["ls", &stage.direct]).stdout;
        assert_eq!(tags.lines().count(), tag_count, "{method} {part}: {tags}");
        assert!(!tags.contains("latest") || tags.matches("1.0.0").count() == 3, "{tags}");
    }
    FRONT.heal();
    let outcome = stage.publish(&["--json"]).succeeds().json();
    assert_eq!((&outcome["images"], &outcome["blobs"]["missing"]), (&plan["images"], &0.into()));
    assert_eq!(stage.tags()["latest-cuda"], plan["images"][0]["index"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn one_run_survives_a_failure_of_every_request() {
    let stage = Stage::new();
    let mut seen = HashSet::new();
    FRONT.set_rule(move |request| {
        // Each try of an upload has a new path, but the same digest.
        let subject = request.path.rsplit("digest=").next().unwrap().to_owned();
        if !seen.insert((request.method.clone(), subject)) {
            return Reply::Forward;
        }
        match seen.len() % 5 {
            0 => Reply::error(429, "TOOMANYREQUESTS", "slow down"),
            1 => Reply::Answer(429, None, "slow down".into()),
            2 => Reply::Answer(502, None, "<html>bad gateway</html>".into()),
            3 => Reply::HangUp,
            _ => Reply::LoseAnswer,
        }
    });
    stage.publish(&[]).succeeds().logs(&["HTTP 429", "HTTP 502"]);
    assert_eq!(stage.tags().len(), 6);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_tag_that_cannot_be_read_is_not_taken_for_a_missing_one() {
    let stage = Stage::new();
    FRONT.set_rule(|request| {
        if request.is("GET", "/manifests/") {
            Reply::error(403, "DENIED", "no")
        } else {
            Reply::Forward
        }
    });
    let run = stage.publish(&[]).fails_with(&["cannot read"]);
    assert!(!run.stderr.contains("Retrying"));
    assert_eq!(FRONT.writes(), [""; 0]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn reading_back_catches_a_registry_that_spoils_a_blob_or_drops_a_tag() {
    let stage = Stage::new();
    FRONT.set_rule(
        |request| if request.is("GET", "/blobs/") { Reply::FlipLastByte } else { Reply::Forward },
    );
    stage.publish(&[]).fails_with(&["do not match its digest", "before any tag was changed"]);
    assert!(stage.tags().is_empty());

    FRONT.set_rule(|request| {
        if request.is("PUT", "/1.0.0-cuda-legacy") {
            Reply::Answer(201, None, String::new())
        } else {
            Reply::Forward
        }
    });
    stage.publish(&[]).fails_with(&["reads back as missing"]);
    assert!(stage.tags().keys().all(|tag| !tag.starts_with("latest")));
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn retry_after_sets_the_delay_unless_it_is_hours() {
    let stage = Stage::new();
    let dry_run = |seconds: u32| {
        let mut header = Some(format!("Retry-After: {seconds}"));
        FRONT.set_rule(move |_| match header.take() {
            None => Reply::Forward,
            header => Reply::Answer(429, header, String::new()),
        });
        stage.publish(&["--dry-run"])
    };
    dry_run(1).succeeds().logs(&["Retrying in 1.0s"]);
    dry_run(7200).fails_with(&["try again in 120 minutes"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_tag_that_changes_during_the_upload_is_not_overwritten() {
    let stage = Stage::new();
    let mut has_pushed = false;
    FRONT.set_rule(move |request| {
        has_pushed |= request.writes();
        if has_pushed && request.is("GET", "/manifests/latest") {
            Reply::Answer(200, None, r#"{"schemaVersion":2,"manifests":[]}"#.into())
        } else {
            Reply::Forward
        }
    });
    stage.publish(&[]).fails_with(&["something else changed", ":latest during this run"]);
    assert!(stage.tags().keys().all(|tag| !tag.starts_with("latest")));
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_push_that_stops_among_the_tags_says_which_ones_moved() {
    let stage = Stage::new();
    FRONT.set_rule(|request| match request.is("PUT", "/manifests/latest-cuda-legacy") {
        true => Reply::Answer(503, None, "<b>down</b>".into()),
        false => Reply::Forward,
    });
    let run = stage.publish(&["--summary=target/summary.md"]).fails_with(&["HTTP 503"]);
    let summary = stage.workspace.read("target/summary.md");
    let text = format!(
        "{}\n{}\n{}",
        run.stdout.lines().next().unwrap(),
        run.stdout.split_once("more\n").unwrap().1,
        summary.split_once("| GPU |").unwrap().0
    );
    insta::assert_snapshot!(text.replace(&repository(), "app").replace(&FRONT.address, "registry"));
    assert_eq!(run.stdout.matches("(written)").count(), stage.tags().len());

    // The next run writes nothing, and the release is still half out.
    assert_eq!(stage.publish(&["--json"]).json()["partly_published"], true);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_blob_that_the_registry_holds_damaged_is_sent_again() {
    let stage = Stage::new();
    let plan = stage.publish(&["--json"]).succeeds().json();
    let image = format!("@{}", plan["images"][0]["digest"].as_str().unwrap());
    let manifest = stage.fetch("manifest", &image);
    let hex = manifest["layers"][0]["digest"].as_str().unwrap()["sha256:".len()..].to_owned();
    let mut is_damaged = true;
    FRONT.set_rule(move |request| {
        is_damaged &= !request.is("PUT", &hex);
        if is_damaged && request.is("GET", &hex) { Reply::FlipLastByte } else { Reply::Forward }
    });
    stage.publish(&[]).succeeds();
    assert_eq!(FRONT.requests().iter().filter(|it| it.is("POST", "/uploads")).count(), 1);
}
