//! Members too large to hold, which are searched through a window.

use archfit::gpu_code::GpuCode;
use archfit::inspect::{Findings, Inspection, Question};

use crate::Folder;
use crate::make::{AMD64, Stored, cubin, dll, elf, fatbin, fatbin_of, gzip, ptx, tar, zip};

const MIB: usize = 1 << 20;

fn report(bytes: &[u8]) -> serde_json::Value {
    let mut inspection = Inspection::default();
    inspection.add_findings("a.so", &Findings::of_bytes("a.so", bytes));
    serde_json::to_value(inspection.report(&Question::default())).unwrap()
}

#[test]
fn a_stream_gives_what_the_whole_file_gives() {
    // Modules lie across the edges of the window, and one cubin is larger than it.
    let mut random = fastrand::Rng::with_seed(1);
    let mut body = Vec::new();
    for step in 1..=70 {
        body.resize(step * MIB - random.usize(..200), 0);
        let modules =
            [fatbin(&[75, 80]), cubin(80, 110 + step % 19), ptx(75, &format!("7.{step}"))];
        body.extend(&modules[step % 3]);
    }
    let mut huge = cubin(90, 126);
    huge.resize(66 * MIB, 0);
    let tail = fatbin_of(&[cubin(75, 126), huge], Stored::Raw);
    let library = elf(AMD64, &["libcudart.so.13"], &body, &tail);

    let whole = report(&library);
    assert_eq!(whole["files"][0]["containers"], GpuCode::scan(&body).containers.len() + 1);
    assert_eq!(whole["generations"][6]["min_driver"], 580);
    assert_eq!(report(&gzip(&library)), whole);

    let library = dll(&["cudart64_13.dll"], &body);
    assert_eq!(report(&gzip(&library))["generations"][6]["min_driver"], 580);
}

#[test]
fn a_large_zip_inside_a_stream_is_read() {
    let mut noise = vec![0; 17 * MIB];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let wheel = zip(&[("noise", &noise), ("k.so", &fatbin(&[75]))]);
    let folder = Folder::with(&[("a.tar", &tar(&[("a.whl", &wheel)]))]);
    assert_eq!(folder.json("a.tar")["files"][0]["path"], "a.tar!/a.whl!/k.so");
}

#[test]
fn a_bomb_of_modules_is_not_kept() {
    let report = report(&gzip(&fatbin(&[]).repeat(1_000_100)));
    assert_eq!(report["generations"][0]["verdict"], "unknown");
}

#[test]
fn a_file_with_too_many_modules_is_not_called_damaged() {
    let module = b".version 7.0\n.target sm_75\n.address_size 64\n\0";
    let report = report(&module.repeat(1_000_001));
    assert_eq!(report["skipped"][0]["reason"], "it has more than 1000000 modules; split it");
}
