//! Each mistake gets an error with a next step, and leaves every file as it was.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use opencv::core::CV_32F;
use opencv::prelude::*;

use crate::scene::Scene;
use crate::workspace::{Workspace, encode, tiff};

#[track_caller]
fn assert_refused(workspace: &Workspace, arguments: &str, code: i32, in_stderr: &[&str]) {
    let files = || {
        let read = |name: String| (fs::read(workspace.path(&name)).ok(), name);
        workspace.list(".").into_iter().map(read).collect::<Vec<_>>()
    };
    let before = files();
    assert_eq!(workspace.stereo(arguments).expect(code, in_stderr).stdout, "");
    assert!(files() == before, "`{arguments}` changed a file");
}

#[track_caller]
fn assert_unreadable(bytes: &[u8], problem: &str) {
    let workspace = Workspace::with(&Scene::small());
    workspace.write("bad", bytes);
    workspace.write("out.png", b"an earlier result");
    assert_refused(&workspace, "left.png bad -o out.png", 1, &["cannot read bad", problem]);
}

#[test]
fn a_cut_off_file_is_an_error_in_every_format() {
    let image = Scene::small().right;
    let jpeg = encode(".jpg", &image);
    let with_thumbnail = [&jpeg[..2], b"\xff\xe1\0\x06\xff\xd8\xff\xd9", &jpeg[2..]].concat();
    let header_first = tiff(120, 60, &[], image.data_bytes().unwrap());
    for whole in [encode(".png", &image), encode(".tif", &image), header_first, with_thumbnail] {
        let workspace = Workspace::with(&Scene::small());
        workspace.write("whole", &whole);
        workspace.stereo("left.png whole -o out.png").expect(0, &[]);
        for length in [20, whole.len() / 2, whole.len() - 40] {
            assert_unreadable(&whole[..length], "cut off");
        }
    }
}

#[test]
fn files_that_are_not_supported_images_say_so() {
    let (image, mut floats) = (Scene::small().right, Mat::default());
    image.convert_to_def(&mut floats, CV_32F).unwrap();
    assert_unreadable(b"", "it is empty");
    assert_unreadable(&encode(".bmp", &image), "not a PNG, JPEG or TIFF");
    assert_unreadable(&encode(".tif", &floats), "8 or 16 bits");
}

#[test]
fn the_pixel_limit_is_checked_from_the_header_alone() {
    assert_unreadable(
        &tiff(8001, 8000, &[], &[]),
        "8001x8000, over the limit of 64 million pixels",
    );
    assert_unreadable(&tiff(100, 32_769, &[], &[]), "32768 a side");
    assert_unreadable(&tiff(u32::MAX, u32::MAX, &[], &[]), "over the limit");
}

#[test]
fn images_must_exist_and_be_of_one_size_that_fits_the_search() {
    let workspace = Workspace::with(&Scene::small());
    workspace.save_pair("l.png", "r.png", &Scene::two_planes(77, 60));
    let refused = |arguments, text| assert_refused(&workspace, arguments, 1, &[text]);
    refused("left.png gone.png -o out.png", "cannot read gone.png");
    refused("left.png r.png -o out.png", "left.png is 120x60 but r.png is 77x60");
    refused("l.png r.png -o out.png", "at least 78x16; lower --max-disparity");
}

#[test]
fn settings_out_of_range_are_usage_errors() {
    let workspace = Workspace::with(&Scene::small());
    for (setting, advice) in [
        ("--max-disparity 100", "such as 112"),
        ("--max-disparity 0", "from 16 to 1024"),
        ("--max-disparity 1040", "from 16 to 1024"),
        ("--block 14", "odd"),
        ("--block 3", "from 5 to 63"),
        ("--block 65", "from 5 to 63"),
    ] {
        assert_refused(
            &workspace,
            &format!("left.png right.png -o out.png {setting}"),
            2,
            &[advice],
        );
    }
}

#[test]
fn outputs_that_would_lose_something_are_refused() {
    let workspace = Workspace::with(&Scene::small());
    symlink(".", workspace.path("here")).unwrap();
    for (output, problem) in [
        ("right.png", "replace the input right.png"),
        ("here", "replace the input left.png"),
        ("out.png --preview here/left.png", "replace the input left.png"),
        ("out.png --preview here/out.png", "written twice"),
        ("out.png --max-disparity 272", "name a .pfm file"),
        ("out.jpg", "end it in .png or .pfm"),
        ("out.png --format pfm", "--format disagrees"),
        ("out.png --preview seen.jpg", "the preview is a PNG"),
    ] {
        assert_refused(&workspace, &format!("left.png right.png -o {output}"), 1, &[problem]);
    }
    assert_refused(&workspace, ". . -o here", 1, &["replace the input ./left.png"]);
}

#[test]
fn no_map_is_left_when_its_preview_cannot_be_written() {
    let workspace = Workspace::with(&Scene::small());
    fs::create_dir(workspace.path("out.preview.png")).unwrap();
    let arguments = "left.png right.png -o out.png --preview";
    assert_refused(&workspace, arguments, 1, &["cannot write to out.preview.png"]);
}

#[test]
fn an_unwritable_folder_names_the_uid_and_the_flag_that_changes_it() {
    let workspace = Workspace::with(&Scene::small());
    fs::create_dir(workspace.path("locked")).unwrap();
    fs::set_permissions(workspace.path("locked"), Permissions::from_mode(0o555)).unwrap();
    let uid = rustix::process::geteuid();
    // Root ignores permissions, but cannot create a file in a process's folder either.
    let folder = if uid.is_root() { "/proc/self" } else { "locked" };
    let problem = format!("cannot write to {folder} as UID {}", uid.as_raw());
    let arguments = format!("left.png right.png -o {folder}/out.png");
    assert_refused(&workspace, &arguments, 1, &[&problem, "--user"]);
}
