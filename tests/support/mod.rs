//! The test data, and a catalog like this repository's.
#![allow(dead_code)] // Each test crate uses a part.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use archfit::catalog::{Catalog, GpuSupport, PlatformImage, Variant};
use archfit::cpu::{CpuLevel, Platform};
use archfit::gpu::{ArchList, Capability, Target};
use serde::Deserialize;
use serde_json::Value;

pub fn data(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

pub fn sample_fatbin(name: &str) -> Vec<u8> {
    fs::read(data(&format!("fatbins/{name}.fatbin"))).unwrap()
}

pub fn sm(text: &str) -> Capability {
    text.parse().unwrap()
}

pub fn archs(sass: &str, ptx: &str) -> ArchList {
    let targets =
        |list: &str| list.split_whitespace().map(|target| target.parse().unwrap()).collect();
    ArchList { sass: targets(sass), ptx: targets(ptx) }
}

pub fn catalog(current: &str) -> Catalog {
    let variant = |name: &str, suffix: &str, gpu| {
        Variant::new(
            name.to_owned(),
            vec![format!("archfit:latest{suffix}"), format!("archfit:0.1.0{suffix}")],
            gpu,
        )
    };
    let gpu = |toolkit: &str, archs| Some(GpuSupport::new(toolkit.parse().unwrap(), archs));
    let variants = vec![
        variant("cuda", "-cuda", gpu("13.0", archs("75 80 86 89 90 100 120", "120"))),
        variant("cuda-legacy", "-cuda-legacy", gpu("12.6", archs("50 60 70 75 80 86 89 90", ""))),
        variant("cpu", "", None),
    ];
    let mut catalog = Catalog::new("archfit".to_owned(), "0.1.0".to_owned(), variants);
    catalog.variant = Some(current.to_owned());
    catalog
}

/// A row of compat.tsv.
pub struct Cell {
    pub is_ptx: bool,
    pub target: Target,
    pub device: Capability,
    pub runs: bool,
}

pub fn compat_cells() -> Vec<Cell> {
    let table = fs::read_to_string(data("compat.tsv")).unwrap();
    let cell = |line: &str| {
        let fields: Vec<&str> = line.split('\t').collect();
        Cell {
            is_ptx: fields[0] == "ptx",
            target: fields[1].parse().unwrap(),
            device: sm(fields[2]),
            runs: fields[3] == "yes",
        }
    };
    let cells: Vec<Cell> = table.lines().skip(1).map(cell).collect();
    assert_eq!(cells.len(), 1614);
    cells
}

/// A line of hosts.jsonl.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Host {
    pub id: String,
    pub image: String,
    pub driver: Option<String>,
    pub gpus: Vec<HostGpu>,
    pub libraries: Option<Vec<String>>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub faults: BTreeMap<String, Value>,
    #[serde(default)]
    pub accepts_all: bool,
    pub expect: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct HostGpu {
    pub name: String,
    pub capability: Capability,
    pub total_mib: u64,
    pub free_mib: u64,
}

pub fn hosts() -> Vec<Host> {
    let lines = fs::read_to_string(data("hosts.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn gpu_uuid(number: usize) -> String {
    format!("GPU-a{number}000000-0000-0000-0000-000000000000")
}

impl Host {
    pub fn has(&self, library: &str) -> bool {
        self.libraries.as_ref().is_none_or(|libraries| libraries.iter().any(|name| name == library))
    }

    pub fn assert_decision(&self, decision: &Value, exit_code: i32) {
        for (field, expected) in &self.expect {
            let actual = match field.as_str() {
                "switch_to" => &decision[field]["variant"],
                "device" => &decision[field]["name"],
                "mentions" => {
                    let text = format!("{} {}", decision["reason"], decision["fix"]).to_lowercase();
                    assert!(
                        text.contains(&expected.as_str().unwrap().to_lowercase()),
                        "{}: {text}",
                        self.id
                    );
                    continue;
                }
                _ => &decision[field],
            };
            assert_eq!(actual, expected, "{}: {field} of {decision:#}", self.id);
        }
        let expected_code = match self.expect["state"].as_str().unwrap() {
            "arch-mismatch" | "driver-too-old" => 3,
            "driver-error" | "bad-kernels" => 4,
            _ => 0,
        };
        assert_eq!(exit_code, expected_code, "{}", self.id);
    }
}

/// As `catalog`, but `cuda` needs AVX2 on amd64, and it and `cpu` have an Arm image.
pub fn catalog_of_two_platforms(current: &str) -> Catalog {
    let mut catalog = catalog(current);
    let on_arm = GpuSupport::new("13.0".parse().unwrap(), archs("80 90 121", ""));
    let both = |arm| {
        [(Platform::Amd64, PlatformImage::new(None)), (Platform::Arm64, PlatformImage::new(arm))]
    };
    catalog.variants[0].cpu_level = Some(CpuLevel::V3);
    catalog.variants[0].platforms = both(Some(on_arm)).into();
    catalog.variants[2].platforms = both(None).into();
    catalog
}
