//! `inspect` on images that other tools could have made.

use std::fs::{self, File};
use std::io::Write;

use archfit_xtask::oci::spec::{self, Descriptor, Index, Manifest, Platform};
use archfit_xtask::oci::{Digest, Layout, archive};
use serde_json::json;
use tar::{EntryType, Header};

use crate::support::{Workspace, repository_root};

enum Member<'a> {
    Fatbin(&'a str),
    Empty(&'a str),
    Bytes(&'a str, &'a [u8]),
    Symlink(&'a str, &'a str),
    HardLink(&'a str, &'a str),
}
use Member::*;

/// Writes names as they are, which the tar crate's own setters refuse to.
fn tar(members: &[Member]) -> Vec<u8> {
    let fatbin =
        fs::read(repository_root().join("tests/data/fatbins/cuda12.6-eight-archs.fatbin")).unwrap();
    let mut tar = tar::Builder::new(Vec::new());
    for member in members {
        let (kind, path, target, bytes) = match *member {
            Fatbin(path) => (EntryType::Regular, path, "", &fatbin[..]),
            Empty(path) => (EntryType::Regular, path, "", &[][..]),
            Bytes(path, bytes) => (EntryType::Regular, path, "", bytes),
            Symlink(path, target) => (EntryType::Symlink, path, target, &[][..]),
            HardLink(path, target) => (EntryType::Link, path, target, &[][..]),
        };
        let mut header = Header::new_old();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(bytes.len() as u64);
        header.set_cksum();
        tar.append(&header, bytes).unwrap();
    }
    tar.into_inner().unwrap()
}

fn write_image(workspace: &Workspace, layers: &[&[Member]]) -> Layout {
    write_tars(workspace, &layers.iter().map(|members| tar(members)).collect::<Vec<_>>())
}

/// The layers take turns at gzip, zstd and no compression, behind two indexes.
fn write_tars(workspace: &Workspace, tars: &[Vec<u8>]) -> Layout {
    let layout = Layout::at(&workspace.path("layout"));
    let blobs = tars.iter().enumerate().map(|(number, tar)| {
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(tar).unwrap();
        let forms = [gzip.finish().unwrap(), zstd::encode_all(&tar[..], 1).unwrap(), tar.clone()];
        layout.write_blob(spec::LAYER_TAR, &forms[number % 3][..]).unwrap()
    });
    let diff_ids: Vec<Digest> = tars.iter().map(|tar| Digest::of(tar)).collect();
    let config = json!({"os": "linux", "architecture": "amd64", "config": {"Env": null}, "rootfs": {"type": "layers", "diff_ids": diff_ids}});
    let manifest =
        Manifest::new(layout.write_json(spec::CONFIG, &config).unwrap(), blobs.collect());
    let platform = Some(Platform::new("linux", "arm64"));
    let other = Descriptor { platform, ..Descriptor::of(spec::MANIFEST, b"absent") };
    let inner = Index::new(vec![other, layout.write_json(spec::MANIFEST, &manifest).unwrap()]);
    layout.write_index(vec![layout.write_json(spec::INDEX, &inner).unwrap()]).unwrap();
    layout
}

fn paths(workspace: &Workspace, image: &str) -> Vec<String> {
    let report = workspace.run_without_engine(&["inspect", image, "--json"]).succeeds().json();
    report["files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| file["path"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn it_sees_what_a_container_would_in_a_layout_and_in_an_archive() {
    let workspace = Workspace::empty();
    let layout = write_image(
        &workspace,
        &[
            &[
                Fatbin("gone"),
                Fatbin("dir/gone"),
                Fatbin("opaque/gone"),
                Fatbin("replaced"),
                Fatbin("./linked"),
                Fatbin("dir2/kept"),
            ],
            &[
                Fatbin("opaque/kept"),
                Empty("opaque/.wh..wh..opq"),
                Empty(".wh.gone"),
                Empty(".wh.dir"),
                HardLink("hard", "linked"),
            ],
            &[Empty("replaced"), Empty(".wh.linked"), Symlink("soft", "hard")],
        ],
    );
    archive::write(
        &layout.image().unwrap(),
        &["any:tag".to_owned()],
        File::create(workspace.path("image.tar")).unwrap(),
    )
    .unwrap();
    for image in ["layout", "image.tar"] {
        assert_eq!(paths(&workspace, image), ["/dir2/kept", "/hard", "/opaque/kept"]);
    }
    Workspace::empty()
        .run(&["inspect", "./layout", "-C", workspace.path("").to_str().unwrap()])
        .succeeds();
    assert_eq!(workspace.run(&["inspect", "layout", "--gpu", "RTX 5090"]).code, 3);
    assert_eq!(workspace.run(&["inspect", "layout", "--gpu", "8.6", "--driver", "550"]).code, 0);
}

#[test]
fn a_hostile_layer_writes_nothing() {
    let workspace = Workspace::empty();
    workspace.write("outside/victim", "untouched");
    let outside = workspace.path("outside").display().to_string();
    let absolute = format!("{outside}/absolute");
    write_image(
        &workspace,
        &[&[
            Fatbin("../outside/climbed"),
            Fatbin(&absolute),
            Symlink("door", &outside),
            Fatbin("door/victim"),
            Empty("door/.wh.victim"),
        ]],
    );
    assert!(paths(&workspace, "layout").contains(&"/outside/climbed".to_owned()));
    assert_eq!(
        (fs::read_dir(&outside).unwrap().count(), &*workspace.read("outside/victim")),
        (1, "untouched")
    );
}

#[test]
fn what_is_not_an_intact_image_is_refused() {
    let workspace = Workspace::empty();
    let layout = write_image(&workspace, &[&[Empty("a")], &[Empty("b")], &[Fatbin("c")]]);
    let blob = layout.blob_path(&layout.image().unwrap().manifest.layers[2].digest);
    let mut bytes = fs::read(&blob).unwrap();
    bytes[2000] ^= 1;
    fs::write(&blob, bytes).unwrap();
    workspace
        .run(&["inspect", "layout"])
        .fails_with(&["cannot read layer", "do not match its digest"]);
    workspace.write("notes.txt", "not an archive");
    workspace
        .run(&["inspect", "notes.txt"])
        .fails_with(&["not an image's archive", "archfit inspect"]);
    workspace
        .run_without_engine(&["inspect", "./mistyped"])
        .fails_with(&["no OCI layout or archive"]);
}

#[test]
fn it_gives_the_verdicts_that_archfit_inspect_gives() {
    let workspace = Workspace::empty();
    let hopper = b".version 8.0\n.target sm_90\n";
    let verdict = |layers: &[&[Member]], flags: &[&str]| {
        write_image(&workspace, layers);
        let run =
            workspace.run(&[&["inspect", "layout", "--json", "--gpu", "A100"], flags].concat());
        (run.json()["generations"][0]["verdict"].as_str().unwrap().to_owned(), run.code)
    };
    let modules = [Fatbin("site/pkg/_C.so"), Bytes("site/pkg/_flash.so", hopper)];
    let record = [Bytes("site/pkg-1.dist-info/RECORD", b"pkg/_C.so,,\npkg/_flash.so,,\n")];
    assert_eq!(verdict(&[&modules], &[]), ("no".into(), 3));
    assert_eq!(verdict(&[&modules, &record], &[]), ("partly".into(), 0));
    assert_eq!(verdict(&[&modules, &record], &["--strict"]), ("partly".into(), 3));
    assert_eq!(verdict(&[&[Fatbin("a")]], &["--platform", "linux/amd64"]), ("yes".into(), 0));

    let packed = tar(&[Bytes("k.ptx", hopper)]);
    assert_eq!(verdict(&[&[Bytes("kernels.tar", &packed)]], &[]), ("no".into(), 3));
    let unread = [Fatbin("a"), Bytes("b.7z", b"7z\xbc\xaf\x27\x1c")];
    assert_eq!(verdict(&[&unread], &[]), ("unknown".into(), 4));
    assert_eq!(
        workspace.run(&["inspect", "layout", "--json"]).json()["skipped"][0]["path"],
        "/b.7z"
    );
}

/// As `docker save` wrote it before version 25. Each image has one file, named after its tag.
fn write_docker_archive(workspace: &Workspace, images: &[(&str, &str)]) {
    let (mut files, mut entries) = (Vec::new(), Vec::new());
    for (tag, architecture) in images {
        let layer = tar(&[Fatbin(tag)]);
        let rootfs = json!({"type": "layers", "diff_ids": [Digest::of(&layer)]});
        let config = json!({"os": "linux", "architecture": architecture, "rootfs": rootfs});
        let (config_name, layer_name) = (format!("{tag}.json"), format!("{tag}/layer.tar"));
        entries.push(json!({"Config": config_name, "RepoTags": [tag], "Layers": [layer_name]}));
        files.extend([(config_name, config.to_string().into_bytes()), (layer_name, layer)]);
    }
    files.push(("manifest.json".to_owned(), json!(entries).to_string().into_bytes()));
    let members: Vec<Member> = files.iter().map(|(name, bytes)| Bytes(name, bytes)).collect();
    workspace.write("image.tar", tar(&members));
}

#[test]
fn of_several_cpu_levels_the_baseline_is_read() {
    let workspace = Workspace::empty();
    let entry = |file, platform: serde_json::Value| {
        let mut entry =
            json!(write_image(&workspace, &[&[Fatbin(file)]]).image().unwrap().descriptor);
        entry["platform"] = platform;
        entry
    };
    let v3 = entry("v3", json!({"os": "linux", "architecture": "amd64", "variant": "v3"}));
    let plain = entry("plain", json!({"os": "linux", "architecture": "amd64"}));
    for (entries, expected) in [(json!([v3, plain]), "/plain"), (json!([v3]), "/v3")] {
        let index = json!({"schemaVersion": 2, "manifests": entries});
        workspace.write("layout/index.json", index.to_string());
        assert_eq!(paths(&workspace, "layout"), [expected]);
        // A pull from a registry chooses with this.
        let index: Index = serde_json::from_value(index).unwrap();
        assert_eq!(
            index.entry_for(&Platform::new("linux", "amd64")).unwrap().digest,
            index.manifests.last().unwrap().digest
        );
    }
}

/// One uncompressed chunk with no checksum, because our build of the decoder has no encoder.
fn xz(bytes: &[u8]) -> Vec<u8> {
    let crc = |bytes: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        crc.sum().to_le_bytes()
    };
    let padded = |bytes: &[u8]| [bytes, &vec![0; bytes.len().wrapping_neg() % 4]].concat();
    let varint = |size: usize| match size {
        ..0x4000 => vec![size as u8 | 0x80, (size >> 7) as u8],
        _ => vec![size as u8 | 0x80, (size >> 7) as u8 | 0x80, (size >> 14) as u8],
    };
    let (flags, header) = ([0, 0], [2, 0, 0x21, 1, 8, 0, 0, 0]);
    let size = u16::try_from(bytes.len() - 1).unwrap().to_be_bytes();
    let block = [&header[..], &crc(&header), &[1], &size, bytes, &[0]].concat();
    let index = padded(&[vec![0, 1], varint(block.len()), varint(bytes.len())].concat());
    let footer = [&(index.len() as u32 / 4).to_le_bytes()[..], &flags].concat();
    let start = [&b"\xfd7zXZ\0"[..], &flags, &crc(&flags), &padded(&block)].concat();
    [&start[..], &index, &crc(&index), &crc(&footer), &footer, b"YZ"].concat()
}

#[test]
fn an_archive_is_read_as_docker_load_takes_it_or_its_format_is_named() {
    let workspace = Workspace::empty();
    write_docker_archive(&workspace, &[("pc", "amd64")]);
    let plain = fs::read(workspace.path("image.tar")).unwrap();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    bzip2.write_all(&plain).unwrap();
    for bytes in [bzip2.finish().unwrap(), xz(&plain)] {
        workspace.write("packed", bytes);
        assert_eq!(paths(&workspace, "packed"), ["/pc"]);
    }
    workspace.write("packed", b"\x04\x22\x4d\x18");
    workspace.run(&["inspect", "packed"]).fails_with(&["it is compressed with LZ4"]);
}

#[test]
fn of_several_images_only_the_platform_can_choose_one() {
    let workspace = Workspace::empty();
    let inspect = |flags: &[&str]| workspace.run(&[&["inspect", "image.tar"], flags].concat());
    write_docker_archive(&workspace, &[("first", "amd64"), ("second", "amd64")]);
    inspect(&[]).fails_with(&["it holds 2 images: first (linux/amd64), second (linux/amd64)"]);

    write_docker_archive(&workspace, &[("arm", "arm64"), ("pc", "amd64")]);
    assert_eq!(paths(&workspace, "image.tar"), ["/pc"]);
    assert_eq!(
        inspect(&["--platform", "linux/arm64", "--json"]).json()["files"][0]["path"],
        "/arm"
    );

    write_docker_archive(&workspace, &[("pc", "amd64")]);
    let note = "the image is built for linux/amd64, and that GPU comes only with linux/arm64";
    assert_eq!(inspect(&["--gpu", "GH200", "--json"]).succeeds().json()["notes"], json!([note]));
    assert_eq!(inspect(&["--gpu", "GH200", "--platform", "linux/arm64"]).code, 3);

    let layout = write_image(&workspace, &[&[Fatbin("a")]]);
    let first = layout.image().unwrap().descriptor;
    let second = write_image(&workspace, &[&[Fatbin("b")]]).image().unwrap().descriptor;
    layout.write_index(vec![first.clone(), first.clone()]).unwrap();
    assert_eq!(paths(&workspace, "layout"), ["/a"]);
    layout.write_index(vec![first, second]).unwrap();
    workspace.run(&["inspect", "layout"]).fails_with(&["it holds 2 images"]);
}

fn long_name(length: usize) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    let mut header = Header::new_gnu();
    header.set_mode(0o644);
    header.set_size(0);
    tar.append_data(&mut header, "a".repeat(length), &[][..]).unwrap();
    tar.into_inner().unwrap()
}

/// One header that stands for a file with nothing but a hole.
fn sparse_file(path: &str, size: u64) -> Vec<u8> {
    let mut header = Header::new_gnu();
    header.set_entry_type(EntryType::GNUSparse);
    header.set_path(path).unwrap();
    header.set_mode(0o644);
    header.set_size(0);
    let gnu = header.as_gnu_mut().unwrap();
    gnu.set_real_size(size);
    gnu.sparse[0].set_offset(size);
    gnu.sparse[0].set_length(0);
    header.set_cksum();
    header.as_bytes().to_vec()
}

fn pax_size() -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_pax_extensions([("size", &b"0"[..])]).unwrap();
    tar.get_ref().clone()
}

#[test]
fn a_bomb_is_refused_before_it_is_unpacked() {
    let workspace = Workspace::empty();
    write_tars(&workspace, &[long_name(4096), sparse_file("hole", 1 << 20)]);
    assert!(paths(&workspace, "layout").is_empty());
    for (tar, message) in [
        (long_name(4097), "a path of more than 4096 bytes"),
        (long_name(2 << 20), "headers exceed 1 MiB"),
        ([pax_size(), sparse_file("hole", 0)].concat(), "mixes two tar formats"),
        (
            [sparse_file("hole", 1 << 20), sparse_file("hole", 128 << 30)].concat(),
            "unpacks to more than 128 GiB",
        ),
    ] {
        workspace.write("image.tar", &tar);
        write_tars(&workspace, &[tar]);
        for image in ["layout", "image.tar"] {
            workspace.run(&["inspect", image]).fails_with(&[message]);
        }
    }
    write_tars(&workspace, &[sparse_file("etc/passwd", 9 << 20).repeat(2)]);
    workspace.run(&["inspect", "layout"]).fails_with(&["such as /etc/passwd, exceed 16 MiB"]);
}
