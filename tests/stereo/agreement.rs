//! The kernels against StereoBM, pixel for pixel.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use archfit::{Decision, State};
use opencv::calib3d::StereoBM;
use opencv::prelude::*;

use crate::scene::Scene;
use crate::simulator::{BARRIERS, keep_without_barrier, packs, simulate};
use crate::workspace::{BINARY, Workspace, run};

/// Width, height, disparities and block.
const CASES: [(usize, usize, usize, usize); 9] = [
    (260, 150, 64, 15),
    (201, 97, 16, 5),
    (175, 76, 48, 7),
    // StereoBM changes from 16-bit to 32-bit sums above 21.
    (190, 131, 32, 21),
    (223, 140, 80, 23),
    (215, 133, 32, 63),
    (400, 71, 272, 9),
    // Exactly one tile, and one column of two pixels.
    (83, 20, 16, 5),
    (20, 6, 16, 5),
];

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn the_kernels_give_exactly_what_stereo_bm_gives() {
    check_agreement("was simulated", |command| _ = simulate(command, 4096));
}

#[test]
#[ignore = "needs the packs and a GPU: run `cargo xtask ci`"]
fn on_a_real_gpu_the_kernels_give_exactly_what_stereo_bm_gives() {
    let packs = packs_that_run_here();
    assert!(!packs.is_empty(), "no real GPU is ready with any pack");
    for pack in packs {
        check_agreement("a kernel ran", |command| _ = command.env("ARCHFIT_PACK", &pack));
    }
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn without_any_one_barrier_the_kernels_fail() {
    let (width, height, disparities, block) = CASES[0];
    let scene = Scene::awkward(width, height, disparities);
    let expected = stereo_bm(&scene, disparities, block);
    for barrier in 0..BARRIERS {
        let workspace = Workspace::with(&scene);
        keep_without_barrier(barrier, &workspace.path("broken"));
        let mut command = workspace.command(&format!(
            "left.png right.png -o out.pfm --require-gpu --max-disparity {disparities} --block {block}"
        ));
        let outcome =
            run(simulate(&mut command, 4096).env("ARCHFIT_SIM_PTX", workspace.path("broken")));
        if outcome.code == Some(0) {
            let found = workspace.load("out.pfm");
            assert!(
                found.data_typed::<f32>().unwrap() != expected,
                "barrier {barrier} is not needed"
            );
        } else {
            outcome.expect(4, &["wrong result"]);
        }
    }
}

fn packs_that_run_here() -> Vec<PathBuf> {
    let workspace = Workspace::with(&Scene::small());
    let is_ready = |pack: &PathBuf| {
        let doctor = run(workspace.program(BINARY).args(["doctor", "--json", "--pack"]).arg(pack));
        let decision: Decision = serde_json::from_str(&doctor.stdout).unwrap();
        decision.state == State::Ready && !decision.simulated
    };
    fs::read_dir(packs()).unwrap().map(|entry| entry.unwrap().path()).filter(is_ready).collect()
}

fn check_agreement(evidence: &str, choose_gpu: impl Fn(&mut Command)) {
    for case @ (width, height, disparities, block) in CASES {
        let scene = Scene::awkward(width, height, disparities);
        let workspace = Workspace::with(&scene);
        let mut command = workspace.command(&format!(
            "left.png right.png -o out.pfm --require-gpu --max-disparity {disparities} --block {block}"
        ));
        choose_gpu(&mut command);
        let outcome = run(&mut command);
        assert!(outcome.expect(0, &[evidence]).stdout.ends_with("(cuda)\n"), "{outcome:?}");

        let expected = stereo_bm(&scene, disparities, block);
        let found = workspace.load("out.pfm");
        let found: &[f32] = found.data_typed().unwrap();
        assert_eq!(found.len(), expected.len());
        let differing = found.iter().zip(&expected).filter(|(found, expected)| found != expected);
        assert_eq!(differing.count(), 0, "pixels differ in {case:?}");

        let matchable = (width + 2 - disparities - block) * (height - block + 1);
        let with_depth = expected.iter().filter(|pixels| pixels.is_finite()).count();
        let is_telling = (matchable / 10..matchable).contains(&with_depth);
        assert!(is_telling, "{case:?} should keep some pixels and reject others: {with_depth}");
    }
}

fn stereo_bm(scene: &Scene, disparities: usize, block: usize) -> Vec<f32> {
    let mut sixteenths = Mat::default();
    let mut matcher = StereoBM::create(disparities as i32, block as i32).unwrap();
    matcher.compute(&scene.left, &scene.right, &mut sixteenths).unwrap();
    let pixels = |&value: &i16| if value > 0 { f32::from(value) / 16.0 } else { f32::INFINITY };
    sixteenths.data_typed().unwrap().iter().map(pixels).collect()
}
