//! `image.files` behaves as a Dockerfile's COPY does.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use archfit_xtask::oci::{Filesystem, Kind};

use crate::image;
use crate::support::{Run, Workspace};

pub fn shipping(entries: &str) -> Workspace {
    Workspace::gate_only(&format!("image: {{ files: [{entries}] }}"))
}

pub fn build(workspace: &Workspace) -> Run {
    workspace.run_without_engine(&["images", "cpu", "--no-smoke"])
}

/// What is below `folder`: a file's text, `-> target` for a link, or the owner of a folder.
pub fn listing(workspace: &Workspace, folder: &str) -> BTreeMap<String, String> {
    let (image, mut contents) = (image(workspace, "cpu"), Filesystem::default());
    for layer in image.layers() {
        let read = |path: &str, _, file: &mut dyn std::io::Read| {
            let mut bytes = Vec::new();
            if path.starts_with(folder) {
                file.read_to_end(&mut bytes)?;
            }
            Ok(String::from_utf8_lossy(&bytes).into_owned())
        };
        contents.apply(&layer.read(&image.layout, read).unwrap());
    }
    let mut found = BTreeMap::new();
    for (path, entry) in contents.entries() {
        let text = match &entry.kind {
            Kind::File(text) => text.to_string(),
            Kind::Symlink(target) => format!("-> {target}"),
            _ => format!("folder of {}", entry.uid),
        };
        found.extend(path.strip_prefix(folder).map(|below| (below.to_owned(), text)));
    }
    found
}

#[track_caller]
fn assert_holds(workspace: &Workspace, folder: &str, expected: &[(&str, &str)]) {
    let expected = expected.iter().map(|&(path, text)| (path.to_owned(), text.to_owned()));
    assert_eq!(listing(workspace, folder), expected.collect());
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_file_goes_into_a_folder_and_never_takes_its_place() {
    let workspace = shipping(
        "{ from: a, to: /data/new/ }, { from: b, to: /data/new }, { from: a, to: /data }, \
         { from: b, to: /data/renamed }, { from: conf, to: /data/ }, { from: a, to: /usr/local/bin }",
    );
    workspace.write("a", "A");
    workspace.write("b", "B");
    fs::create_dir_all(workspace.path("conf/empty")).unwrap();
    build(&workspace).succeeds();
    assert_holds(
        &workspace,
        "/data",
        &[
            ("", "folder of 1000"),
            ("/a", "A"),
            ("/empty", "folder of 0"),
            ("/new", "folder of 0"),
            ("/new/a", "A"),
            ("/new/b", "B"),
            ("/renamed", "B"),
        ],
    );
    assert_eq!(listing(&workspace, "/usr/local/bin/")["a"], "A");

    workspace.write("conf/new", "a file");
    build(&workspace).fails_with(&["cannot add conf", "/data/new is a folder in the image"]);
    fs::remove_file(workspace.path("conf/new")).unwrap();
    workspace.write("conf/renamed/inside", "");
    build(&workspace).fails_with(&["/data/renamed is a file or a link in the image"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn no_link_dangles_in_the_image() {
    // As Hugging Face's cache lays a model out.
    let workspace = shipping("{ from: hub/snapshots/1, to: /model, follow-links: true }");
    workspace.write("hub/blobs/f00", "weights");
    workspace.write("hub/tokenizer/vocab", "words");
    workspace.write("hub/snapshots/1/README", "text");
    let link = |name: &str, target: &str| {
        let _ = fs::remove_file(workspace.path("hub/snapshots/1").join(name));
        symlink(target, workspace.path("hub/snapshots/1").join(name)).unwrap();
    };
    link("model.bin", "../../blobs/f00");
    link("absolute.bin", workspace.path("hub/blobs/f00").to_str().unwrap());
    link("tokenizer", "../../tokenizer");
    link("alias", "tokenizer/vocab");
    link("around", "../1/README");
    link("log", "/dev/stdout");
    build(&workspace).succeeds();
    assert_holds(
        &workspace,
        "/model/",
        &[
            ("README", "text"),
            ("absolute.bin", "weights"),
            ("alias", "-> tokenizer/vocab"),
            ("around", "text"),
            ("log", "-> /dev/stdout"),
            ("model.bin", "weights"),
            ("tokenizer", "folder of 0"),
            ("tokenizer/vocab", "words"),
        ],
    );
    link("bad", "../../blobs/gone");
    build(&workspace).fails_with(&["bad is a link to ../../blobs/gone, which cannot be opened"]);
    link("bad", "..");
    build(&workspace).fails_with(&["bad is a link to .., which holds the link itself"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_root_ships_without_git_the_target_folder_and_what_docker_ignores() {
    let workspace = shipping("{ from: ., to: /app }, { from: logs/named.log, to: /app/ }");
    workspace.write(".dockerignore", ".*ignore\ndocker\nlogs\n!logs/keep.log\n**/*.key\n");
    workspace.write(".gitignore", ".env\n*.key\n/target\n");
    for path in [".env", "logs/keep.log", "logs/named.log", "logs/other.log", "sub/a.key"] {
        workspace.write(path, "x");
    }
    for path in ["sub/target/CACHEDIR.TAG", "hub/CACHEDIR.TAG"] {
        workspace.write(path, "x");
    }
    Run::of(Command::new("git").arg("init").current_dir(workspace.path(""))).succeeds();
    workspace.write("sub/.git", "gitdir: ../.git");
    build(&workspace).fails_with(&["it holds what git ignores: .env\n"]);
    workspace.edit("docker/images.yaml", "files: [", "files: [{ from: .env, to: /app/ }, ");
    build(&workspace).succeeds();
    let shipped = Vec::from_iter(listing(&workspace, "/app/").into_keys());
    let expected = ".env hub hub/CACHEDIR.TAG logs logs/keep.log named.log sub";
    assert_eq!(shipped.join(" "), expected);

    let first = image(&workspace, "cpu").digest().clone();
    build(&workspace).succeeds();
    assert_eq!(*image(&workspace, "cpu").digest(), first);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn libraries_that_find_each_other_ship_once() {
    let workspace = shipping("{ from: lib, to: /opt/lib }");
    workspace.write("lib/part.c", "int part(void) { return 1; }");
    for arguments in [
        "-Wl,-soname,libinner.so.1 -o libinner.so.1.0",
        "-Wl,--no-as-needed,-rpath,$ORIGIN libinner.so.1.0 -o libouter.so",
    ] {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-nostdlib", "part.c"]).args(arguments.split(' '));
        Run::of(cc.current_dir(workspace.path("lib"))).succeeds();
    }
    symlink("libinner.so.1.0", workspace.path("lib/libinner.so.1")).unwrap();
    build(&workspace).succeeds();
    assert_holds(&workspace, "/usr/lib64/libinner", &[]);

    // What the entry leaves behind is still brought along.
    workspace.edit("docker/images.yaml", "lib, to: /opt/lib", "lib/libouter.so, to: /opt/lib/");
    build(&workspace).succeeds();
    assert_eq!(listing(&workspace, "/usr/lib64/libinner").len(), 1);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_file_that_a_program_would_replace_is_refused() {
    let workspace = shipping("{ from: script, to: /usr/local/bin/archfit }");
    workspace.write("script", "text");
    build(&workspace).fails_with(&["writes /usr/local/bin/archfit, but the program"]);
}
