//! Each kind of archive, and what happens to all that cannot be read.

use std::os::unix::fs::symlink;

use crate::Folder;
use crate::make::{bzip2, fatbin, gzip, library, tar, xz, zip, zstd};

fn turing() -> Vec<u8> {
    library(&[], &fatbin(&[75]))
}

/// Each with its name, and the path that its one library has inside it.
fn archives() -> Vec<(&'static str, Vec<u8>, &'static str)> {
    let members: &[(&str, &[u8])] = &[("README", b"text"), ("lib/k.so", &turing())];
    let (tarball, wheel) = (tar(members), zip(members));
    let (first, rest) = tarball.split_at(1600);
    let skippable_frame = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    let mut header = ::tar::Header::from_byte_slice(&tarball[..512]).clone();
    header.as_mut_bytes()[257..265].fill(0);
    header.set_cksum();
    let v7 = [header.as_bytes(), &tarball[512..]].concat();
    vec![
        ("a.whl", wheel.clone(), "!/lib/k.so"),
        ("no-extension", wheel.clone(), "!/lib/k.so"),
        ("a.tar", tarball.clone(), "!/lib/k.so"),
        ("v7.tar", v7, "!/lib/k.so"),
        ("a.tgz", [gzip(first), gzip(rest)].concat(), "!/lib/k.so"),
        ("a.tar.bz2", [bzip2(first), bzip2(rest)].concat(), "!/lib/k.so"),
        ("a.tar.zst", [skippable_frame, zstd(first), zstd(rest)].concat(), "!/lib/k.so"),
        ("a.tar.xz", xz(&tarball), "!/lib/k.so"),
        ("a.conda", zip(&[("pkg.tar.zst", &zstd(&tarball))]), "!/pkg.tar.zst!/lib/k.so"),
        ("wheels.tgz", gzip(&tar(&[("./a.whl", &wheel)])), "!/a.whl!/lib/k.so"),
        ("k.so.gz", gzip(&turing()), ""),
    ]
}

#[test]
fn each_kind_of_archive_is_read_from_a_file_a_folder_and_a_pipe() {
    for (name, bytes, inside) in archives() {
        let folder = Folder::with(&[(name, &bytes)]);
        folder.gives(&format!("{name} --gpu P40"), "no", "has no code for 6.1");
        folder.gives(". --gpu T4", "yes", &format!("./{name}{inside}\n"));
        for pipe in ["-", "/dev/stdin"] {
            let run = folder.run_with_input(&format!("{pipe} --gpu T4 --strict"), &bytes);
            assert!(run.code == 0 && run.stdout.contains(&format!("{pipe}{inside}\n")), "{run:?}");
        }
    }
}

#[test]
fn an_archive_that_is_cut_off_is_an_error_alone_and_unknown_among_others() {
    for (name, bytes, _) in archives() {
        let cut = &bytes[..bytes.len() * 6 / 11];
        let folder = Folder::with(&[(name, cut), ("good.so", &turing())]);
        folder.refuses(name, "cut off or damaged");
        folder.gives(". --gpu T4", "unknown", &format!("skipped ./{name}: "));
        folder.gives(". --gpu P40", "no", "good.so");
    }
    let tarball = tar(&[("k.so", &turing())]);
    let without_end = Folder::with(&[("a.tar", &tarball[..tarball.len() - 1024])]);
    without_end.gives("a.tar --gpu T4", "unknown", "no end marker");
    Folder::with(&[("a.tar", &tarball.repeat(2))]).refuses("a.tar", "other data follows");
}

#[test]
fn a_member_that_cannot_be_read_is_skipped_and_the_verdict_unknown() {
    let wheel = zip(&[("good.so", &turing()), ("bad.so", &turing())]);
    let record = wheel.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    for (field, value, reason) in
        [(8, 9, "it is encrypted"), (10, 98, "it is compressed as"), (16, 0, "checksum")]
    {
        let mut wheel = wheel.clone();
        wheel[record + field] = value;
        let folder = Folder::with(&[("a.whl", &wheel)]);
        folder.gives("a.whl --gpu T4", "unknown", reason);
        assert_eq!(folder.json("a.whl")["skipped"][0]["path"], "a.whl!/bad.so");
    }
    let nested = (0..9).fold(turing(), |inner, _| zip(&[("inner", &inner)]));
    Folder::with(&[("a.zip", &nested)]).gives("a.zip --gpu T4", "unknown", "too deep");
}

#[test]
fn what_cannot_be_read_at_all_is_refused_with_its_cause() {
    let layer = format!("blobs/sha256/{}", "a".repeat(64));
    let old_layer = format!("{}/layer.tar", "a".repeat(64));
    let folder = Folder::with(&[
        ("page.whl", b"<html>Not found</html>"),
        ("empty.tar.gz", b""),
        ("a.7z", b"7z\xbc\xaf\x27\x1c"),
        ("a.deb", b"!<arch>\ndebian-binary"),
        ("image.tar", &tar(&[(&layer, &gzip(&tar(&[("k.so", &turing())])))])),
        ("old-image.tgz", &gzip(&tar(&[(&old_layer, &tar(&[]))]))),
        ("layout/oci-layout", b"{}"),
        ("long.tar", &tar(&[(&"a".repeat(5000), b"")])),
    ]);
    for (path, cause) in [
        ("page.whl", "not the archive that its name says"),
        ("empty.tar.gz", "not the archive that its name says"),
        ("a.7z", "a 7z archive, which is not read; unpack it first"),
        ("a.deb", "a Debian package"),
        ("image.tar", "`cargo archfit inspect`"),
        ("old-image.tgz", "`cargo archfit inspect`"),
        ("layout", "`cargo archfit inspect`"),
        ("long.tar", "a path of more than 4096 bytes"),
        ("/dev/null", "not a file, a folder or a pipe"),
        ("-", "nothing came through the pipe"),
        ("missing", "check the path"),
    ] {
        folder.refuses(path, cause);
    }
    folder.gives(". --gpu T4 --details", "unknown", "skipped ./layout: it is a container image");
}

#[test]
fn a_git_lfs_pointer_is_never_taken_for_a_file_without_code() {
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    let folder = Folder::with(&[
        ("model/weights.safetensors", pointer),
        ("model/k.so", &turing()),
        ("lib/other.so.1", pointer),
        ("lib/k.so", &turing()),
    ]);
    folder.refuses("lib/other.so.1", "only a Git LFS pointer; run `git lfs pull`");
    folder.gives("lib --gpu T4", "unknown", "git lfs pull");
    folder.gives("model --gpu T4", "yes", "skipped model/weights.safetensors");
}

#[test]
fn a_link_is_listed_and_costs_the_verdict_only_if_it_leads_to_unread_code() {
    let folder = Folder::with(&[("in/k.so.1", &turing()), ("other", &turing()), ("python", b"")]);
    symlink("k.so.1", folder.path("in/k.so")).unwrap();
    symlink("../python", folder.path("in/python")).unwrap();
    folder.gives("in --gpu T4", "yes", "skipped in/k.so: it is a link to k.so.1");
    folder.gives("in/k.so --gpu T4", "yes", "");
    symlink("../other", folder.path("in/other")).unwrap();
    folder.gives("in --gpu T4", "unknown", "skipped in/other: it is a link to ../other, outside");
    folder.gives("in other --gpu T4", "yes", "skipped in/other");

    let with_link =
        |link: &str| Folder::with(&[("a.tar", &tar(&[(link, b""), ("lib/k.so.1", &turing())]))]);
    with_link("k.so -> lib/k.so.1").gives("a.tar --gpu T4", "yes", "skipped a.tar!/k.so");
    with_link("b.so -> /opt/b.so").gives("a.tar --gpu T4", "unknown", "not in the archive");
}
