//! What every image needs around its programs: system folders, and the user.

use std::path::Path;

use archfit::pack::DEFAULT_FOLDER;

use crate::config::{self, Variant};
use crate::image::contents::Contents;
use crate::image::conventions::{BIN_FOLDER, LICENCE_FOLDER, LOADER_CACHE, SYSTEM_LIBRARY_FOLDER};
use crate::oci::{Node, Tree};
use crate::platform::System;

/// Adds to `glibc` what a container and the NVIDIA runtime expect, where a base does not have it.
pub(super) fn system(glibc: Tree, below: &Contents, variant: &Variant) -> Tree {
    let mut expected = vec![
        ("/tmp", Node::Folder { mode: 0o1777, uid: 0, gid: 0 }),
        // The CDI hook adds its folders here, and older ones do not create the file.
        ("/etc/ld.so.conf", Node::data("include /etc/ld.so.conf.d/*.conf\n")),
        ("/etc/ld.so.conf.d", Node::FOLDER),
        // Before 1.18, it rebuilds the cache only if there is one. The loader skips an empty file.
        (LOADER_CACHE, Node::data("")),
    ];
    if variant.base.is_none() {
        expected.extend([
            ("/bin", Node::Symlink("usr/bin".to_owned())),
            ("/lib", Node::Symlink("usr/lib".to_owned())),
            ("/lib64", Node::Symlink("usr/lib64".to_owned())),
            ("/usr/bin", Node::FOLDER),
            ("/usr/lib", Node::FOLDER),
            ("/etc/nsswitch.conf", Node::data("passwd: files\ngroup: files\nhosts: files dns\n")),
        ]);
    }
    let mut tree = glibc;
    // On Arm the loader is looked for in /lib, though it lives with glibc in /lib64.
    let System { loader, loader_folder, .. } = variant.target;
    if variant.base.is_none() && loader_folder != "/lib64" {
        tree.insert(
            format!("/usr{loader_folder}/{loader}"),
            Node::Symlink(format!("../lib64/{loader}")),
        );
    }
    for (path, node) in expected.into_iter().filter(|(path, _)| below.open(path).is_none()) {
        tree.insert(path, node);
    }
    tree
}

/// The folders that the user owns and, unless a base has one for its UID, the account.
pub(super) fn user(variant: &Variant, below: &Contents) -> Tree {
    let config::User { uid, gid } = variant.image.user;
    let text =
        |path: &str| below.file(path).and_then(|file| String::from_utf8(file.bytes.clone()?).ok());
    let lacks = |table: &str, id: u32| {
        !table.lines().any(|line| line.split(':').nth(2) == Some(&id.to_string()))
    };
    let passwd = text("/etc/passwd").unwrap_or("root:x:0:0::/root:/sbin/nologin".to_owned());
    let group = text("/etc/group").unwrap_or("root:x:0:".to_owned());
    let with = |table: &str, is_new: bool, line: String| {
        Node::data(format!("{}\n{}", table.trim_end(), if is_new { &line } else { "" }))
    };

    let mut tree = Tree::default();
    tree.insert("/etc/passwd", with(&passwd, lacks(&passwd, uid), account(variant) + "\n"));
    tree.insert("/etc/group", with(&group, lacks(&group, gid), format!("app:x:{gid}:\n")));
    let folders =
        variant.image.volumes.iter().map(String::as_str).chain([variant.image.owned_folder()]);
    // /tmp stays everyone's.
    for folder in folders.filter(|&folder| folder != "/tmp") {
        // OpenShift runs an image under any UID, but always in group 0.
        tree.insert(folder, Node::Folder { mode: 0o775, uid, gid: 0 });
    }
    tree
}

/// Its home is the data folder, so that `~/.cache` is on the volume, where a read-only root has one.
pub(super) fn account(variant: &Variant) -> String {
    let config::User { uid, gid } = variant.image.user;
    format!("app:x:{uid}:{gid}::{}:/sbin/nologin", variant.image.owned_folder())
}

/// Whether the image will have a folder at `path`, for a caller that cannot wait to see.
pub(super) fn will_be_folder(variant: &Variant, path: &str) -> bool {
    let ours = [
        "/tmp",
        "/etc/ld.so.conf.d",
        "/bin",
        "/lib",
        "/lib64",
        "/usr/bin",
        "/usr/lib",
        BIN_FOLDER,
        SYSTEM_LIBRARY_FOLDER,
        LICENCE_FOLDER,
        DEFAULT_FOLDER,
        variant.image.owned_folder(),
    ];
    let mut folders = ours.into_iter().chain(variant.image.volumes.iter().map(String::as_str));
    folders.any(|folder| Path::new(folder).starts_with(path))
}
