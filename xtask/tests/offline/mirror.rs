//! A conda mirror's login reaches the mirror, and no log, lock or cache.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::{fs, thread};

use archfit_xtask::oci::Digest;
use serde_json::json;

use crate::support::{Run, Workspace};

/// `me:SECRET`.
const LOGIN: &str = "Basic bWU6U0VDUkVU";

/// Serves the workspace's `mirror` to those who have both the login and the token.
fn serve(workspace: &Workspace) -> String {
    let (listener, folder) = (TcpListener::bind("127.0.0.1:0").unwrap(), workspace.path("mirror"));
    let url = format!("http://me:SECRET@{}/t/SECRET", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
            let words = Vec::from_iter(head.iter().take(1).flat_map(|line| line.split(' ')));
            let path = words.get(1).and_then(|path| path.strip_prefix("/t/SECRET/"));
            let (status, body) = match path.map(|path| fs::read(folder.join(path))) {
                _ if !head.iter().any(|line| line.ends_with(LOGIN)) => (401, Vec::new()),
                Some(Ok(body)) => (200, body),
                _ => (404, Vec::new()),
            };
            let length = body.len();
            let _ = write!(client, "HTTP/1.1 {status} X\r\nContent-Length: {length}\r\n");
            let _ = client.write_all(b"Connection: close\r\n\r\n");
            let _ = client.write_all(if words.first() == Some(&"HEAD") { &[] } else { &body });
        }
    });
    url
}

/// Writes an empty package, and returns its entry in the channel's index.
fn package(workspace: &Workspace, name: &str, version: &str) -> (String, serde_json::Value) {
    let mut entry = json!({
        "name": name, "version": version, "build": "0", "build_number": 0, "depends": [],
        "subdir": "linux-64",
    });
    workspace.write("package/info/index.json", entry.to_string());
    workspace.write("package/info/paths.json", r#"{"paths": [], "paths_version": 1}"#);
    let script = "import shutil; shutil.make_archive('package', 'bztar', 'package', 'info')";
    Run::of(Command::new("python3").args(["-c", script]).current_dir(workspace.path("")))
        .succeeds();
    let archive = fs::read(workspace.path("package.tar.bz2")).unwrap();
    entry["sha256"] = Digest::of(&archive).hex().into();
    let file = format!("{name}-{version}-0.tar.bz2");
    workspace.write(&format!("mirror/conda-forge/linux-64/{file}"), archive);
    (file, entry)
}

#[test]
#[ignore = "needs Python: run `cargo xtask ci`"]
fn a_mirrors_login_and_token_are_sent_and_never_shown_or_stored() {
    let workspace = Workspace::empty();
    let config = "schema: 1\nrepository: app\nversion: 1.0.0\nvariants: { cpu: {} }\n";
    workspace.write("docker/images.yaml", config);
    let packages = [("gxx_linux-64", "13.4"), ("sysroot_linux-64", "2.34")];
    let packages = packages.map(|(name, version)| package(&workspace, name, version));
    for (subdir, packages) in [("linux-64", &packages[..]), ("noarch", &[])] {
        let packages = serde_json::Map::from_iter(packages.iter().cloned());
        let index = json!({ "info": { "subdir": subdir }, "packages": packages });
        workspace.write(&format!("mirror/conda-forge/{subdir}/repodata.json"), index.to_string());
    }
    let mirror = serve(&workspace);
    let run = |arguments: &[&str]| {
        let mut tool = workspace.tool();
        tool.env("ARCHFIT_CONDA_MIRROR", &mirror).env("XDG_CACHE_HOME", workspace.path("cache"));
        let run = Run::of(tool.args(arguments).arg("--json").env("NO_PROXY", "127.0.0.1"));
        assert!(!format!("{run:?}").contains("SECRET"), "{run:?}");
        run
    };
    run(&["lock"]).succeeds();

    // The shared toolchain installs. The gate's own is not on this mirror.
    run(&["images", "--no-smoke"]).fails_with(&["cannot install the gate's toolchain", "404"]);
    let mut records = 0;
    for entry in walkdir::WalkDir::new(workspace.path("")).into_iter().flatten() {
        let text =
            String::from_utf8_lossy(&fs::read(entry.path()).unwrap_or_default()).into_owned();
        assert!(!text.contains("SECRET") && !text.contains(LOGIN), "{}", entry.path().display());
        records += usize::from(text.contains("extracted_package_dir"));
    }
    assert_eq!(records, 2);
}

#[test]
fn a_malformed_line_is_quoted_without_its_password() {
    let workspace = Workspace::gate_only("locks: [r.txt]");
    let url = "https://me:SECRET@example.org/a.git";
    for (file, text) in [
        ("r.txt", format!("lib==1.0 @ git+{url}")),
        ("r.txt", format!("extra-index-url {url}")),
        ("docker/images.yaml", format!("schema: 1\nrepository: {url}")),
    ] {
        workspace.write(file, text);
        let run = workspace.run(&["check", "--json"]).fails_with(&[file]);
        assert!(!format!("{run:?}").contains("SECRET"), "{run:?}");
    }
}
