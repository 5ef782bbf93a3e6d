//! Only what the user meant gets into an image.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::files::{build, listing, shipping};
use crate::image;
use crate::support::{Run, Workspace};

const CONFIG: &str = "docker/images.yaml";

fn commit(workspace: &Workspace, folder: &str) {
    for arguments in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First"]] {
        let mut git = Command::new("git");
        git.current_dir(workspace.path(folder)).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.org"]);
        Run::of(git.args(arguments)).succeeds();
    }
}

fn write_private(workspace: &Workspace, path: &str) {
    workspace.write(path, "made up");
    fs::set_permissions(workspace.path(path), Permissions::from_mode(0o600)).unwrap();
}

/// The error and its hint.
#[track_caller]
fn refusal(workspace: &Workspace) -> String {
    let run = build(workspace).fails_with(&["error: "]);
    let root = workspace.path("").canonicalize().unwrap();
    run.stderr[run.stderr.find("error: ").unwrap()..].replace(root.to_str().unwrap(), "ROOT")
}

#[track_caller]
fn shipped(workspace: &Workspace) -> String {
    build(workspace).succeeds();
    Vec::from_iter(listing(workspace, "/app/").into_keys()).join(" ")
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn dockerignore_applies_below_every_from_but_not_to_what_it_names() {
    let workspace = shipping("{ from: data/config, to: /app }");
    for name in ["app.toml", "notes", ".env"] {
        workspace.write(&format!("data/config/{name}"), "x");
    }
    for (rules, expected) in [
        ("**/.env", "app.toml notes"),
        ("data\n**/.env", "app.toml notes"),
        ("*\n!data/config/app.toml", "app.toml"),
    ] {
        workspace.write(".dockerignore", rules);
        assert_eq!(shipped(&workspace), expected, "{rules}");
    }
    assert!(build(&workspace).stdout.contains("\n  files     /app/app.toml\n\n"));
    workspace.write(".dockerignore", "data/config/*");
    build(&workspace).fails_with(&[".dockerignore leaves out all that it holds"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn what_git_ignores_ships_only_if_a_from_names_it_or_its_ignored_folder() {
    let workspace = shipping("{ from: config, to: /app }, { from: models/a, to: /app/model }");
    workspace.write(".gitignore", "/target\n.env\n/models\ncache/\n");
    workspace.write("config/sub/.gitignore", "*.key\n");
    for path in ["config/.env", "config/cache/a", "config/sub/a.key", "models/a/weights"] {
        workspace.write(path, "made up");
    }
    commit(&workspace, "config/sub");
    commit(&workspace, "");
    insta::assert_snapshot!(refusal(&workspace), @r"
    error: cannot add config to the image: it holds what git ignores: .env, cache/a, sub/a.key
    hint: to leave a file out, list it in .dockerignore; to ship it, give it or its ignored folder a `from` of its own
    ");

    let mut distrusted = workspace.tool();
    distrusted.args(["images", "cpu", "--no-smoke"]).env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    distrusted.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    Run::of(&mut distrusted).fails_with(&["git cannot say which of its files are ignored"]);

    workspace.write(".dockerignore", "**/.env\nconfig/sub\n");
    workspace.edit(CONFIG, "files: [", "files: [{ from: config/cache, to: /app/cache }, ");
    assert_eq!(shipped(&workspace), "cache cache/a model model/weights");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn an_owner_only_file_ships_only_if_it_is_tracked_or_named() {
    let workspace = shipping("{ from: config, to: /app }");
    write_private(&workspace, "config/tracked");
    commit(&workspace, "");
    write_private(&workspace, "config/key");
    insta::assert_snapshot!(refusal(&workspace), @r"
    error: cannot add config to the image: it holds untracked files that only their owner may read: key
    hint: to leave a file out, list it in .dockerignore; to ship it, readable by all, give it a `from` of its own or run `chmod a+r` on it
    ");
    workspace.edit(CONFIG, "files: [", "files: [{ from: config/key, to: /app/ }, ");
    assert_eq!(shipped(&workspace), "key tracked");
    workspace.run_without_engine(&["reproduce", "cpu"]).succeeds();
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_link_out_of_from_leads_only_to_tracked_files_unless_it_may_be_followed() {
    let workspace = shipping("{ from: static, to: /app }");
    let link = |name: &str, target: &str| {
        let _ = fs::remove_file(workspace.path("static").join(name));
        symlink(target, workspace.path("static").join(name)).unwrap();
    };
    workspace.write(".gitignore", "/target\n.env\n/home\n");
    for path in ["static/index", "shared/logo", ".env"] {
        workspace.write(path, "made up");
    }
    write_private(&workspace, "home/.aws/credentials");
    link("shared", "../shared");
    commit(&workspace, "");
    assert_eq!(shipped(&workspace), "index shared shared/logo");

    link("out", "../.env");
    insta::assert_snapshot!(refusal(&workspace), @r"
    error: cannot add static to the image: the link out leads out to ROOT/.env, which git does not track
    hint: delete the link, or list it in .dockerignore; to ship what it leads to, as from a Hugging Face cache, add `follow-links: true` to the entry
    ");
    link("out", workspace.path("home/.aws").to_str().unwrap());
    build(&workspace).fails_with(&["home/.aws, which git does not track"]);
    workspace.edit(CONFIG, "to: /app", "to: /app, follow-links: true");
    build(&workspace).fails_with(&["only their owner may read: out/credentials"]);

    // A folder that has tracked files vouches for no others.
    link("out", "index");
    workspace.write("shared/.env", "made up");
    build(&workspace).fails_with(&["what git ignores: shared/.env"]);
    workspace.edit(CONFIG, ", follow-links: true", "");
    build(&workspace).fails_with(&["shared/.env, which git does not track"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_config_has_no_login_and_asks_for_no_gpu() {
    let workspace = Workspace::gate_only(
        "image: { labels: { docs: 'see https://me:SECRET@example.org/docs' }, env: { MASK: 0xFF } }",
    );
    let package = "name = 'app'\nversion = '1.0.0'\nrepository = 'https://me:SECRET@example.org/a'";
    workspace.write("Cargo.toml", format!("[package]\n{package}\n"));
    workspace.write("src/main.rs", "fn main() {}");
    workspace.lock_crates();
    workspace.run_without_engine(&["images", "cuda", "--no-smoke"]).succeeds();
    let config = image(&workspace, "cuda").config.config;
    assert_eq!(config.labels["docs"], "see https://example.org/docs");
    assert_eq!(config.labels["org.opencontainers.image.source"], "https://example.org/a");
    let variables = config.variables();
    assert_eq!((variables.get("NVIDIA_VISIBLE_DEVICES"), variables["MASK"]), (None, "0xFF"));
}
