//! Two folders in, one folder out.

use crate::scene::Scene;
use crate::workspace::Workspace;

#[test]
fn images_pair_by_name_and_other_files_are_left_alone() {
    let workspace = Workspace::with(&Scene::small());
    workspace.save_pair("l/a.1.png", "r/a.1.png", &Scene::small());
    workspace.save_pair("l/a.2.TIFF", "r/a.2.jpg", &Scene::small());
    for other in ["l/calibration.txt", "l/._a.1.png", "r/nested.png/b.png"] {
        workspace.write(other, b"not an image");
    }
    let outcome = workspace.stereo("l r -o new/out --format pfm --preview");
    assert_eq!(outcome.expect(0, &["backend cpu"]).stderr.lines().count(), 1);
    let written = ["a.1.pfm", "a.1.preview.png", "a.2.pfm", "a.2.preview.png"];
    assert_eq!(workspace.list("new/out"), written);
}

#[test]
fn bad_pairs_are_named_and_do_not_stop_the_rest() {
    let (scene, workspace) = (Scene::small(), Workspace::with(&Scene::small()));
    workspace.save_pair("l/a.png", "r/a.png", &scene);
    workspace.write("r/a.png", &workspace.read("right.png")[..500]);
    workspace.save_pair("l/b.png", "r/c.png", &scene);
    workspace.save_pair("l/d.png", "r/d.png", &scene);
    workspace.save_pair("l/d.tif", "r/d.tif", &scene);
    workspace.save_pair("l/e.png", "r/e.png", &scene);
    let errors = [
        "cannot read r/a.png: it is cut off",
        "l/b.png has no image of the same name in r",
        "r/c.png has no image of the same name in l",
        "l/d.png and l/d.tif differ only in extension",
        "4 of 5 pairs failed; 1 written",
    ];
    workspace.stereo("l r -o out").expect(1, &errors);
    assert_eq!(workspace.list("out"), ["e.png"]);
}

#[test]
fn one_pair_can_go_into_a_folder() {
    let workspace = Workspace::with(&Scene::small());
    workspace.stereo("left.png right.png -o out/ --preview seen/").expect(0, &[]);
    assert_eq!(
        [workspace.list("out"), workspace.list("seen")],
        [["left.png"], ["left.preview.png"]]
    );
}

#[test]
fn folders_that_cannot_be_paired_are_refused() {
    let workspace = Workspace::with(&Scene::small());
    workspace.write("empty/notes.txt", b"");
    workspace.stereo(". empty -o out").expect(1, &["empty has no PNG, JPEG or TIFF"]);
    workspace.stereo(". right.png -o out").expect(1, &["two images or two folders"]);
    assert!(!workspace.path("out").exists());
}
