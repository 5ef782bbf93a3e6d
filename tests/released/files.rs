//! The released packs and catalogs open whole, and the JSON keeps its fields.

use std::fs;

use archfit::Decision;
use archfit::catalog::Catalog;
use archfit::pack::{Pack, PackError};
use serde_json::Value;

use crate::{archfit, data};

fn released(name: &str) -> Value {
    serde_json::from_slice(&fs::read(data().join(name)).unwrap()).unwrap()
}

fn printed(arguments: &str) -> Value {
    let output = archfit(arguments, &[]);
    serde_json::from_slice(&output.stdout).unwrap_or_else(|error| panic!("{error}: {output:?}"))
}

/// `now` has every field of `then`, with the same value. It may have more.
#[track_caller]
fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (field, value) in then {
                let place = format!("{place}.{field}");
                assert_keeps(now.get(field).unwrap_or_else(|| panic!("no {place}")), value, &place);
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (now, then) in now.iter().zip(then) {
                assert_keeps(now, then, place);
            }
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
fn the_packs_open_whole() {
    for (variant, kernels) in [("cuda", 2), ("cuda-legacy", 2), ("cpu", 0)] {
        let pack = Pack::open(&data().join("packs").join(variant)).unwrap();
        let catalog = serde_json::to_value(pack.catalog()).unwrap();
        assert_keeps(&catalog, &released(&format!("packs/{variant}/catalog.json")), variant);
        let opened = pack.catalog().kernels.keys().filter(|file| pack.kernel(file).is_ok());
        assert_eq!(opened.count(), kernels);
    }
    // Images that are already published refuse a catalog with a higher number.
    assert_eq!(Catalog::SCHEMA, 1);
}

#[test]
fn a_pack_is_taken_by_its_interface_whatever_version_made_it() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["probe.fatbin", "block_match.fatbin"] {
        fs::copy(data().join("packs/cuda").join(file), folder.path().join(file)).unwrap();
    }
    let mut catalog = released("packs/cuda/catalog.json");
    let mut open_with = |field: &str, value: Value| {
        catalog[field] = value;
        fs::write(folder.path().join("catalog.json"), catalog.to_string()).unwrap();
        Pack::open(folder.path())
    };
    assert!(open_with("archfit", "7.0.0".into()).is_ok());
    assert!(open_with("interface", 1.into()).is_ok());
    assert!(matches!(open_with("interface", 2.into()), Err(PackError::OtherVersion(_))));
}

#[test]
fn the_library_reads_the_released_binarys_answer() {
    for answer in ["json/doctor.json", "json/later/doctor.json"].map(released) {
        let decision: Decision = serde_json::from_value(answer.clone()).unwrap();
        assert_keeps(&serde_json::to_value(decision).unwrap(), &answer, "decision");
    }
}

#[test]
fn doctor_and_smoke_keep_their_fields() {
    let answer = released("json/later/doctor.json");
    let (doctor, smoke) = (printed("doctor --json"), printed("smoke --pack packs/cpu --json"));
    for field in answer.as_object().unwrap().keys() {
        assert!(doctor.get(field).is_some() && smoke.get(field).is_some(), "{field}");
    }
    assert_eq!(smoke["passed"], true);
}

#[cfg(feature = "cuda")]
#[test]
#[ignore = "needs a machine with no NVIDIA driver"]
fn with_no_driver_doctor_gives_the_released_answer() {
    let doctor = printed("doctor --pack packs/cuda --json");
    let mut then = released("json/later/doctor.json");
    // The advice may grow.
    let advice = then.as_object_mut().unwrap().remove("fix").unwrap();
    assert!(doctor["fix"].as_str().unwrap().starts_with(advice.as_str().unwrap()));
    assert_keeps(&doctor, &then, "doctor");
}

#[test]
fn pick_inspect_and_affinity_give_the_released_answers() {
    let pick = printed("pick --catalog packs/cuda/catalog.json --gpu 6.1 --driver 550 --json");
    assert_keeps(&pick, &released("json/pick.json"), "pick");
    let inspect = printed("inspect packs/cuda/probe.fatbin --gpu 8.6 --json");
    assert_keeps(&inspect, &released("json/inspect.json"), "inspect");
    let mut later = fs::read_to_string(data().join("json/later/inspect.json")).unwrap();
    later = later.replace("probe.fatbin", "packs/cuda/probe.fatbin");
    assert_keeps(&inspect, &serde_json::from_str(&later).unwrap(), "inspect");
    let affinity = printed("affinity cuda-legacy --catalog packs/cuda/catalog.json --json");
    assert_keeps(&affinity, &released("json/later/affinity.json"), "affinity");
}
