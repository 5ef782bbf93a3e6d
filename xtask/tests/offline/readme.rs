//! The README's table, and the user's own text around it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::{Run, Workspace, ways_to_save};

const START: &str = "<!-- archfit:tags -->";
const END: &str = "<!-- /archfit:tags -->";

fn stale() -> String {
    format!("{START}\nstale\n{END}\n")
}

#[test]
fn a_mention_of_the_marker_is_left_alone_with_all_that_follows_it() {
    let workspace = Workspace::gate_only("");
    for mention in [
        format!("The table is between `{START}` and `{END}`."),
        format!("{START} opens the table."),
        format!("```html\n{START}\nyours\n{END}\n```"),
        format!("````\n```\n{START}\n```\n````"),
        format!("    {START}"),
    ] {
        let own = format!("{mention}\n\nPrecious text.\n\n");
        workspace.write("README.md", format!("{own}{}", stale()));
        workspace.run(&["generate"]).succeeds();
        let readme = workspace.read("README.md");
        assert!(readme.starts_with(&format!("{own}{START}\n| GPU")), "{readme}");
        assert!(!readme.contains("stale"), "{readme}");
    }
}

#[test]
fn every_way_to_save_the_markers_gives_a_table() {
    let workspace = Workspace::gate_only("");
    let saved: [Vec<u8>; 4] = [
        format!("{START}{END}").into(),
        format!("\u{feff}{}", stale()).into(),
        stale().replace('\n', "\r\n").into(),
        stale().repeat(2).into(),
    ];
    for bytes in saved {
        workspace.write("README.md", &bytes);
        workspace.run(&["check"]).fails_with(&["out of date"]);
        workspace.run(&["generate"]).succeeds();
        workspace.run(&["check"]).succeeds();
        let written = fs::read(workspace.path("README.md")).unwrap();
        assert_eq!(written[..8], bytes[..8]);
        assert!(!String::from_utf8_lossy(&written).contains("stale"));
    }
}

#[test]
fn a_table_that_cannot_be_found_or_read_fails_and_the_file_stays() {
    let workspace = Workspace::gate_only("");
    let [.., little_endian, big_endian] = ways_to_save(&stale());
    let cases: [(Vec<u8>, &str); 6] = [
        (format!("a\n{START}\nstale\n").into(), "README.md:2: `<!-- archfit:tags -->` has no"),
        (format!("stale\n{END}\n").into(), "README.md:2: `<!-- /archfit:tags -->` has no"),
        (format!("{START}\nmine\n{}", stale()).into(), "README.md:1: "),
        (little_endian, "README.md is saved as UTF-16"),
        (big_endian, "README.md is saved as UTF-16"),
        ([b"caf\xe9\n", stale().as_bytes()].concat(), "README.md is not UTF-8 text"),
    ];
    for (bytes, message) in cases {
        workspace.write("README.md", &bytes);
        for command in ["check", "generate", "lock"] {
            workspace.run(&[command]).fails_with(&[message]);
        }
        assert_eq!(fs::read(workspace.path("README.md")).unwrap(), bytes);
    }
    fs::remove_file(workspace.path("README.md")).unwrap();
    symlink("gone.md", workspace.path("README.md")).unwrap();
    workspace.run(&["check"]).fails_with(&["cannot read", "README.md"]);
}

#[test]
fn a_readme_without_a_table_may_have_any_encoding() {
    let workspace = Workspace::gate_only("");
    for bytes in ways_to_save("caf\u{e9}\n").into_iter().chain([b"caf\xe9\n".into()]) {
        workspace.write("README.md", &bytes);
        workspace.run(&["generate"]).succeeds();
        assert_eq!(fs::read(workspace.path("README.md")).unwrap(), bytes);
    }
}

#[test]
fn a_linked_readme_keeps_its_link_and_its_mode() {
    let workspace = Workspace::gate_only("");
    workspace.write("docs/index.md", stale());
    fs::set_permissions(workspace.path("docs/index.md"), Permissions::from_mode(0o640)).unwrap();
    symlink("docs/index.md", workspace.path("README.md")).unwrap();
    workspace.run(&["generate"]).succeeds();
    assert!(workspace.path("README.md").is_symlink());
    assert!(workspace.read("docs/index.md").contains("| Pascal |"));
    assert_eq!(
        workspace.path("docs/index.md").metadata().unwrap().permissions().mode() & 0o777,
        0o640
    );
}

#[test]
fn a_readme_with_a_hard_link_loses_nothing_on_a_full_disk() {
    let workspace = Workspace::gate_only("");
    let own = "A line of the user's.\n".repeat(180);
    workspace.write("README.md", stale() + &own);
    fs::hard_link(workspace.path("README.md"), workspace.path("other.md")).unwrap();
    // Writes fail past 4 KiB, which the old text fits in and the new one does not.
    let mut tool =
        workspace.tool_through(&["bash", "-c", "trap '' XFSZ; ulimit -f 4; exec \"$@\"", "-"]);
    Run::of(tool.arg("generate")).fails_with(&["cannot write"]);
    assert_eq!(workspace.read("README.md"), stale() + &own);

    workspace.run(&["generate"]).succeeds();
    let linked = workspace.read("other.md");
    assert!(linked.contains("| Pascal |") && linked.ends_with(&format!("{END}\n{own}")));
}
