//! Templates, prefixes and flavours, from the config to the catalog.

use std::process::Command;

use archfit_xtask::config::{Config, Stamp};

use crate::support::{Run, Workspace};

const STAMP: Stamp =
    Stamp { version: "1.9.2", commit: "0123456789abcdef", time: None, branch: "main" };

fn text(tags: &str, variants: &str) -> String {
    format!(
        "schema: 1\nrepository: app\nversion: 1.9.2\ntags: {tags}\nvariants: {{ {variants} }}\n"
    )
}

fn parse(tags: &str, variants: &str) -> Config {
    Config::parse(text(tags, variants).as_bytes()).unwrap()
}

fn per_arch(settings: &str) -> String {
    format!("gpu: {{ toolkit: '12.6', one-per-arch: true, {settings} }}")
}

#[test]
fn the_catalog_keeps_its_two_tags_and_lists_the_others_apart() {
    let tags = |templates: &str| {
        let variant =
            parse(templates, "cpu: { prefix: cpu- }").catalog_at(STAMP).variants.remove(0);
        format!("{} + {}", variant.tags.join(" "), variant.more_tags.join(" "))
            .replace("app:cpu-", "")
    };
    assert_eq!(
        tags("['sha-{sha}', '{major}.{minor}', latest, '{version}']"),
        "1.9 1.9.2 + sha-0123456 latest"
    );
    assert_eq!(tags("[latest, 'sha-{sha}', 'v{major}']"), "latest sha-0123456 + v1");
    assert_eq!(tags("['{version}']"), "1.9.2 + ");
    assert_eq!(tags("[edge]"), "edge + ");
}

#[test]
fn one_per_arch_appends_the_arch_only_where_the_tag_does_not_place_it() {
    for (settings, expected) in [
        ("archs: [80]", "gpu-80 latest-gpu-80"),
        ("archs: [80], prefix: gpu-", "gpu-80 gpu-latest-80"),
        ("archs: [80], prefix: '{arch}-', suffix: -grpc", "gpu-80 80-latest-grpc"),
        ("archs: [90a], suffix: '-sm{arch}'", "gpu-90a latest-sm90a"),
        ("archs: [{ arch: 75, name: turing }]", "gpu-turing latest-gpu-turing"),
        ("archs: [{ arch: 7.5, name: turing }], prefix: '{arch}-'", "gpu-turing turing-latest"),
        (
            "archs: [{ arch: 80, prefix: '' }], prefix: '{arch}-', suffix: -grpc",
            "gpu-80 latest-grpc",
        ),
    ] {
        let variant = parse("[latest]", &per_arch(settings)).catalog_at(STAMP).variants.remove(0);
        assert_eq!(format!("{} {}", variant.name, &variant.tag()[4..]), expected);
    }
}

#[test]
fn one_arch_has_its_own_features_and_environment() {
    let own = "{ arch: 75, features: [old], without-features: [flash], env: { FLASH: false } }";
    let settings = format!("cargo: {{ features: [cuda, flash] }}, archs: [{own}, 80]");
    let config = parse("[latest]", &per_arch(&settings));
    let [ampere, turing] = &config.variants[..] else { panic!("two variants") };
    assert_eq!(ampere.cargo.features, ["cuda", "flash"]);
    assert_eq!(turing.cargo.features, ["cuda", "old"]);
    assert_eq!((ampere.image.env.len(), turing.image.env["FLASH"].as_deref()), (0, Some("false")));
}

#[test]
fn each_mistake_in_a_tag_names_its_cause() {
    let cpu = "cpu: {}";
    for (tags, variants, message) in [
        ("[]", cpu, "there is no tag"),
        ("[{version}]", cpu, "put it in quotes"),
        ("[1.9]", cpu, "put it in quotes"),
        ("['{time}']", cpu, "`{time}` is not a tag template"),
        ("['a/b']", cpu, "is not a tag template"),
        ("[latest, latest]", cpu, "both give `cpu` the tag latest-cpu"),
        ("[latest]", "cpu: { prefix: '-' }", "`-latest` cannot be a tag"),
        ("[latest]", "cpu: { prefix: '{arch}-' }", "add `one-per-arch: true`"),
        (
            "[latest, a-latest]",
            "a: { prefix: a- }, b: { prefix: '' }",
            "`a` and `b` both have the tag a-latest",
        ),
        ("[latest]", "a: { toolkit: '12.6', archs: [{ arch: 75 }] }", "no image of its own"),
        ("[latest]", &per_arch("archs: [{ arch: 75, without-features: [x] }]"), "does not have"),
    ] {
        let error = Config::parse(text(tags, variants).as_bytes()).unwrap_err().to_string();
        assert!(
            error.contains(message) && error.contains("images.yaml:"),
            "{tags} {variants}: {error}"
        );
    }
}

#[test]
fn only_what_names_a_commit_needs_git_and_the_readme_has_a_table_for_each_flavour() {
    let workspace = Workspace::empty();
    let gpu = "toolkit: '12.6', archs: [80]";
    let variants =
        format!("a: {{ {gpu} }}, b: {{ {gpu}, flavour: grpc }}, c: {{}}, d: {{ flavour: grpc }}");
    workspace.write("docker/images.yaml", text("[latest, 'sha-{sha}']", &variants));
    workspace.run(&["matrix"]).fails_with(&["`sha-{sha}` needs a commit"]);
    workspace.run(&["matrix", "--tag", "edge"]).fails_with(&["latest, sha-{sha}"]);
    let matrix = workspace.run(&["matrix", "--tag", "latest"]).succeeds().json();
    assert_eq!(matrix["include"][1]["tags"], serde_json::json!(["app:latest-b"]));

    workspace.write("README.md", "<!-- archfit:tags -->\n<!-- /archfit:tags -->\n");
    workspace.run(&["generate"]).succeeds();
    let readme = workspace.read("README.md");
    let (default, grpc) = readme.split_once("The `grpc` flavour:").unwrap();
    let named =
        |part: &str| ["a", "b", "c", "d"].map(|it| part.contains(&format!("`app:latest-{it}`")));
    assert_eq!(
        (named(default), named(grpc)),
        ([true, false, true, false], [false, true, false, true])
    );
}

#[test]
fn the_date_is_the_commits_and_a_branch_never_takes_a_releases_tag() {
    let workspace = Workspace::empty();
    let templates = "['{branch}', latest, '{version}', '{date}']";
    workspace.write("docker/images.yaml", text(templates, "cpu: { suffix: '' }, slim: {}"));
    let git = |words: &str| {
        let mut git = Command::new("git");
        git.current_dir(workspace.path("")).env("GIT_COMMITTER_DATE", "2026-03-01T01:00+02:00");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.org"]);
        Run::of(git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(words.split(' '))).succeeds()
    };
    let matrix = |flags: &[&str]| {
        let mut tool = workspace.tool();
        tool.env_remove("CI_COMMIT_BRANCH").env_remove("SOURCE_DATE_EPOCH");
        Run::of(tool.arg("matrix").args(flags))
    };
    let tags = |flags: &[&str]| matrix(flags).succeeds().json()["include"][0]["tags"].to_string();
    git("init -q -b fix/12+größe");
    git("commit -q --allow-empty -m First");
    assert_eq!(tags(&[]), r#"["app:latest","app:1.9.2","app:fix-12-gr--e","app:20260228"]"#);
    git("switch -qc 12-fix");
    assert_eq!(tags(&["--tag={branch}"]), r#"["app:12-fix"]"#);
    for branch in ["latest", "latest-slim", "1.8.0", "20250101"] {
        git(&format!("switch -qc {branch}"));
        matrix(&["--tag={branch}"]).fails_with(&[&format!("take over the tag {branch} of")]);
    }
    git("switch -q --detach");
    assert_eq!(tags(&[]), r#"["app:latest","app:1.9.2","app:20260228"]"#);
    matrix(&["--tag={branch}"]).fails_with(&["needs a branch"]);
}
