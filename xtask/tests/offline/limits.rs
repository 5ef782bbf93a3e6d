//! Small files that would take gigabytes. Each is refused under a cap on memory and processor time.

use std::io::{self, Write};

use archfit_xtask::oci::spec::{self, Manifest};
use archfit_xtask::oci::{Digest, Layout};
use serde_json::json;

use crate::support::{Run, Workspace};

fn capped(workspace: &Workspace, arguments: &[&str]) -> Run {
    let cap = "ulimit -d 600000 -t 120; exec \"$@\"";
    let mut tool = workspace.tool_through(&["bash", "-c", cap, "-"]);
    tool.env("ARCHFIT_ENGINE", "no-such-engine").env("RAYON_NUM_THREADS", "2");
    Run::of(tool.args(arguments))
}

#[test]
fn aliases_may_not_multiply_a_config() {
    let aliases = "*a,".repeat(40_000);
    let list = format!("[{}]", "a,".repeat(40_000));
    for anchored in [format!("!tag {list}"), "a".repeat(100_000), list] {
        let workspace = Workspace::gate_only(&format!("x-0: &a {anchored}\nx-1: [{aliases}]"));
        assert_eq!(
            capped(&workspace, &["check"]).fails_with(&[]).stderr,
            "error: with its aliases written out, docker/images.yaml has more than 200000 values \
             or 4 MiB of text\nhint: use fewer aliases of long lists and mappings\n"
        );
    }
}

#[test]
fn the_names_in_a_layer_have_a_limit() {
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = tar::Header::new_gnu();
    header.set_mode(0o755);
    header.set_size(0);
    header.set_entry_type(tar::EntryType::Directory);
    tar.append_data(&mut header, "a".repeat(4000), io::empty()).unwrap();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&tar.get_ref().repeat(100)).unwrap();
    // Gzip members follow each other, so this is 1.6 GB of names.
    let blob = gzip.finish().unwrap().repeat(4000);

    let workspace = Workspace::empty();
    let (layout, digest) = (Layout::at(&workspace.path("image")), Digest::of(&blob));
    workspace.write(&format!("image/blobs/sha256/{}", digest.hex()), &blob);
    let rootfs = json!({ "type": "layers", "diff_ids": [digest] });
    let config = json!({ "os": "linux", "architecture": "amd64", "config": {}, "rootfs": rootfs });
    let config = layout.write_json(spec::CONFIG, &config).unwrap();
    let manifest = Manifest::new(config, vec![spec::Descriptor::of(spec::LAYER_GZIP, &blob)]);
    layout.write_index(vec![layout.write_json(spec::MANIFEST, &manifest).unwrap()]).unwrap();
    capped(&workspace, &["verify", "image"]).fails_with(&["the names of its files exceed 128 MiB"]);
}
