//! `publish --also`.

use serde_json::json;

use crate::fixture::{Registry, Stage, repository};

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_second_registry_gets_the_same_digests_and_its_refusal_stops_both() {
    let (stage, second) = (Stage::new(), Registry::start());
    let copy = format!("{}/mirror/app", second.address);
    let publish = |flags: &[&str]| stage.publish(&[&["--also", &copy], flags].concat());
    let other = format!("{copy}:1.0.0");
    let layout = stage.workspace.path("target/images/cuda");
    stage.crane(&["push", layout.to_str().unwrap(), &other]).succeeds();
    publish(&[]).fails_with(&[&format!("{other} exists with other content"), "nothing was pushed"]);
    publish(&["--dry-run", "--force"]).succeeds();
    assert!(stage.tags().is_empty());

    let report = publish(&["--force", "--json", "--assets=target/assets"]).succeeds().json();
    let states = [&report, &report["also"][0]].map(|it| json!([it["repository"], it["published"]]));
    assert_eq!(states, [json!([repository(), true]), json!([copy, true])]);
    let to_sign = stage.workspace.read("target/assets/images.txt");
    assert_eq!(stage.tags().len(), 6);
    for (tag, digest) in stage.tags() {
        let copied = stage.crane(&["digest", &format!("{copy}:{tag}")]).succeeds();
        assert_eq!(copied.stdout.trim(), digest);
        assert!(to_sign.contains(&format!("{copy}@{digest}")));
    }
    stage.crane(&["validate", "--remote", &format!("{copy}:latest-cuda")]).succeeds();
    publish(&["--also", &repository()]).fails_with(&["is named twice"]);
}
