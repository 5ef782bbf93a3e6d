//! `archfit inspect` on real wheels. docs/large-check.md says how to fetch them.

use std::fs;
use std::process::Command;

#[test]
fn each_real_wheel_gets_its_verdict() {
    let folder = std::env::var("ARCHFIT_TEST_LARGE").expect("see docs/large-check.md");
    let files: Vec<_> = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).collect();
    for line in include_str!("data/real-wheels.tsv").lines().skip(1) {
        let fields: Vec<&str> = line.split('\t').collect();
        let [requirement, platform, gpu, driver, verdict, words] = fields[..] else {
            panic!("{line}")
        };
        let start = requirement.replace('-', "_").replace("==", "-");
        let wheel = files.iter().find(|path| {
            let name = path.file_name().unwrap().to_string_lossy();
            name.starts_with(&start) && name.contains(platform)
        });
        let output = Command::new(env!("CARGO_BIN_EXE_archfit"))
            .arg("inspect")
            .arg(wheel.unwrap_or_else(|| panic!("{requirement} for {platform} is missing")))
            .args(["--gpu", gpu, "--json"])
            .args((!driver.is_empty()).then(|| format!("--driver={driver}")))
            .output()
            .unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let row = &report["generations"][0];
        assert_eq!(row["verdict"], verdict, "{line}: {row:#}");
        let files = report["files"].as_array().unwrap().iter();
        let files =
            String::from_iter(files.map(|it| format!("{} {};", it["gfx"], it["containers"])));
        let said = format!("{} {} {files}", row["reasons"], report["notes"]);
        assert!(said.contains(words), "{line}: {said}");
        let code = match verdict {
            "no" => 3,
            "unknown" => 4,
            _ => 0,
        };
        assert_eq!(output.status.code(), Some(code), "{line}");
        assert_eq!(report["skipped"], serde_json::json!([]), "{line}");
    }
}
