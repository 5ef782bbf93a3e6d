//! Templates over several releases, and `pick` from a registry.

use crate::fixture::{FRONT, Stage, git, repository};
use crate::support::{Run, Workspace};

const TEMPLATES: &str = "tags: [latest, '{major}.{minor}', '{version}', 'sha-{sha}']\nvariants:";

/// Returns the tag of the new commit.
fn commit_and_build(stage: &Stage, edits: &[(&str, &str)], flags: &[&str]) -> String {
    edits.iter().for_each(|(from, to)| stage.workspace.edit("docker/images.yaml", from, to));
    git(&stage.workspace, &["commit", "--allow-empty", "-qam", "Next"]);
    Run::of(stage.isolate(stage.workspace.tool()).arg("images").args(flags)).succeeds();
    format!("sha-{}", &git(&stage.workspace, &["rev-parse", "HEAD"])[..7])
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_backport_moves_only_its_own_series_and_main_and_a_prerelease_move_nothing() {
    let stage = Stage::new();
    stage.drop_gpu_variants();
    let first = commit_and_build(&stage, &[("1.0.0", "1.9.0"), ("variants:", TEMPLATES)], &[]);
    let only_sha = ["--tag", "sha-{sha}"];
    stage.publish(&only_sha).succeeds().logs(&[":latest, which this run does not write"]);
    assert_eq!(Vec::from_iter(stage.tags().into_keys()), [&*first]);
    stage.publish(&[]).succeeds();
    let mut expected = stage.tags();
    assert_eq!(Vec::from_iter(expected.keys()), ["1.9", "1.9.0", "latest", &first]);

    // It changes the UID, which breaks nobody on `latest`.
    let user = ("suffix: \"\"", "suffix: \"\"\n    image: { user: \"1001\" }");
    let sha = commit_and_build(&stage, &[("1.9.0", "1.8.5"), user], &[]);
    stage.publish(&[]).succeeds().logs(&["the `latest` tags stay on 1.9.0"]);
    let index = stage.tags()[&sha].clone();
    expected.extend(["1.8", "1.8.5", &sha].map(|tag| (tag.to_owned(), index.clone())));
    assert_eq!(stage.tags(), expected);

    let sha = commit_and_build(&stage, &[("1.8.5", "1.8.6"), ("1001", "1002")], &[]);
    stage.publish(&[]).fails_with(&[":1.8 changes its UID from 1001 to 1002", ":1.8.5"]);
    assert!(!stage.tags().contains_key(&sha));

    let sha = commit_and_build(&stage, &[("1.8.6", "2.0.0-rc.1")], &[]);
    stage.publish(&["--tag=latest"]).fails_with(&["moves no tag"]);
    stage.publish(&[]).succeeds();
    let index = stage.tags()[&sha].clone();
    expected.extend(["2.0.0-rc.1", &sha].map(|tag| (tag.to_owned(), index.clone())));
    assert_eq!(stage.tags(), expected);

    let sha = commit_and_build(&stage, &[("2.0.0-rc.1", "2.0.0")], &only_sha);
    stage.publish(&[]).fails_with(&["it was built for other tags"]);
    assert!(!stage.publish(&only_sha).succeeds().stderr.contains("does not write"));
    let image = format!("{}:{sha}", repository());
    assert_eq!(
        pick(&stage, &[&format!("docker://{image}"), "--gpu=T4"]).succeeds().stdout.trim(),
        image
    );
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_branchs_tag_follows_it_to_a_prerelease_and_back_to_an_older_version() {
    let stage = Stage::new();
    stage.drop_gpu_variants();
    git(&stage.workspace, &["switch", "-qc", "next"]);
    let mut seen = Vec::new();
    for edit in [
        ("variants:", "tags: ['{branch}']\nvariants:"),
        ("1.0.0", "2.0.0-dev"),
        ("2.0.0-dev", "1.0.1"),
    ] {
        commit_and_build(&stage, &[edit], &[]);
        stage.publish(&[]).succeeds();
        let digest = stage.tags().remove("next").unwrap();
        assert!(!seen.contains(&digest));
        seen.push(digest);
    }
}

/// From a folder that has no workspace.
fn pick(stage: &Stage, arguments: &[&str]) -> Run {
    let folder = Workspace::empty();
    Run::of(stage.isolate(folder.tool()).arg("pick").args(arguments))
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn pick_reads_the_catalog_and_no_layer() {
    let stage = Stage::new();
    stage.publish(&[]).succeeds();
    FRONT.heal();
    let image = format!("docker://{}", repository());
    let answer = pick(&stage, &[&image, "--gpu", "GTX 1080", "--driver=550"]).succeeds();
    assert_eq!(answer.stdout, format!("{}:latest-cuda-legacy\n", repository()));
    assert_eq!(FRONT.requests().iter().filter(|request| request.is("GET", "/blobs/")).count(), 1);

    let answer = pick(&stage, &[&image, "--gpu=12.0", "--json"]).succeeds().json();
    assert_eq!(answer["switch_to"]["variant"], "cuda");
    let on_arm = pick(&stage, &[&image, "--gpu=T4", "--platform=linux/arm64"]);
    assert_eq!((on_arm.code, &*on_arm.stdout), (3, ""));
    pick(&stage, &[&repository()]).fails_with(&["write docker://IMAGE"]);
    pick(&stage, &[&format!("{image}:absent")]).fails_with(&["the registry has no"]);
}
