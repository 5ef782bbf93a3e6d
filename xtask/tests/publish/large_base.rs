//! An image on a large base from a registry: pulled, pushed in little memory, and attested.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use archfit_xtask::locks::{Lock, LockedBase};
use serde_json::json;

use crate::fixture::{PROVENANCE, Registry, Stage};
use crate::support::Run;

const LAYER_MIB: usize = 96;
/// Less than the layer, so that holding it in memory would abort the push.
const MEMORY_MIB: usize = 80;

/// Puts a layer of noise onto the CPU image that is already published.
fn push_base(stage: &Stage, base: &str) {
    let (mut noise, layer) = (vec![0; LAYER_MIB << 20], stage.workspace.path("target/layer.tar"));
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let mut header = tar::Header::new_gnu();
    header.set_size(noise.len() as u64);
    header.set_mode(0o644);
    let mut archive = tar::Builder::new(fs::File::create(&layer).unwrap());
    archive.append_data(&mut header, "noise", &noise[..]).unwrap();
    archive.finish().unwrap();
    let below = format!("{}:1.0.0", stage.direct);
    stage.crane(&["append", "-b", &below, "-f", layer.to_str().unwrap(), "-t", base]).succeeds();
}

/// Its digest is new each run, so it would pile up in the cache that all workspaces share.
fn forget_base(hex: &str) {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let bases = cache.unwrap_or(std::env::home_dir().unwrap().join(".cache")).join("archfit/bases");
    fs::remove_dir_all(bases.join(hex)).unwrap();
    fs::remove_file(bases.join(format!("{hex}.lock"))).unwrap();
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn the_push_streams_its_layer_and_the_attestations_name_it() {
    let stage = Stage::new();
    stage.publish(&[]).succeeds();
    // In a registry of its own, so that the layer is really uploaded.
    let elsewhere = Registry::start();
    let base = format!("{}/base:1", elsewhere.address);
    push_base(&stage, &base);
    let digest = stage.crane(&["digest", &base]).succeeds().stdout.trim().to_owned();

    stage.drop_gpu_variants();
    let path = stage.workspace.path("docker/locks/cpu.lock");
    let locked = LockedBase { image: base.clone(), digest: digest.parse().unwrap() };
    Lock { base: Some(locked), ..Lock::read(&path).unwrap() }.write(&path).unwrap();
    let with_base = format!("suffix: \"\"\n    base: {{ image: \"{base}\" }}");
    stage.rebuild(&[("1.0.0", "1.1.0"), ("suffix: \"\"", &with_base)]);
    forget_base(&digest[7..]);

    let script = format!(
        "ulimit -d {} && exec \"$0\" publish --allow-dirty --allow-breaking --json",
        MEMORY_MIB << 10
    );
    let mut limited = stage.isolate(Command::new("sh"));
    limited.args(["-c", &script, env!("CARGO_BIN_EXE_cargo-archfit")]);
    // Thread stacks count against the limit.
    limited
        .current_dir(stage.workspace.path(""))
        .env("RAYON_NUM_THREADS", "2")
        .env_remove("CARGO_TARGET_DIR");
    let outcome = Run::of(&mut limited).succeeds().json();
    assert!(outcome["blobs"]["missing_bytes"].as_u64().unwrap() > (LAYER_MIB << 20) as u64);

    let definition = &stage.statement("1.1.0", PROVENANCE)["predicate"]["buildDefinition"];
    let expected = json!({ "name": "base", "uri": format!("docker://{base}"), "digest": { "sha256": digest[7..] } });
    assert!(
        definition["resolvedDependencies"].as_array().unwrap().contains(&expected),
        "{definition}"
    );
    let sbom = &stage.statement("1.1.0", "https://spdx.dev/Document")["predicate"];
    assert!(sbom["packages"].as_array().unwrap().iter().any(|package| package["name"] == base));
}
