//! One table of files goes through `inspect`, `verify` and `images`, which must agree on each.

use std::fmt::Write;

use serde_json::Value;

use crate::support::foreign::{NEW_GPUS, OLD_GPUS, fatbin};
use crate::{built, zip_of};

fn cases() -> Vec<(&'static str, Vec<u8>)> {
    let pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n";
    let ptx = |version, sm| {
        format!(
            ".version {version}\n.target sm_{sm}\n.address_size 64\n.visible .entry k() {{\nret;\n}}\n"
        )
    };
    let new = fatbin(NEW_GPUS);
    vec![
        ("fits.fatbin", fatbin(OLD_GPUS)),
        ("fits.zip", zip_of("k.fatbin", &fatbin(OLD_GPUS))),
        ("other.fatbin", new.clone()),
        ("other.zip", zip_of("k.fatbin", &new)),
        ("stray.so", [&new[..], ptx("7.0", 60).as_bytes()].concat()),
        ("too-new.ptx", ptx("9.1", 60).into()),
        ("pointer.fatbin", pointer.into()),
        ("lto.fatbin", fatbin("cuda12.6-lto")),
        ("cut.fatbin", fatbin(OLD_GPUS)[..2000].into()),
        ("kernels.7z", b"7z\xbc\xaf\x27\x1c and more".into()),
    ]
}

fn errors(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings
        .filter(|it| it["severity"] == "error")
        .map(|it| it["message"].as_str().unwrap())
        .collect()
}

#[test]
#[ignore = "needs the toolchain: run `cargo xtask ci`"]
fn inspect_verify_and_images_agree() {
    let workspace = built();
    let files = "image: { files: [{ from: kernels, to: /opt }] }\nvariants:";
    workspace.edit("docker/images.yaml", "variants:", files);
    let (mut table, mut disagreements) = (String::new(), Vec::new());
    for (name, bytes) in cases() {
        let _ = std::fs::remove_dir_all(workspace.path("kernels"));
        workspace.write(&format!("kernels/{name}"), bytes);
        let run = |line: &str| workspace.run_without_engine(&Vec::from_iter(line.split(' ')));
        let images = run("images cuda-legacy --no-smoke --json");
        let verify = run("verify target/images/cuda-legacy=60,86 --no-smoke --json");
        let inspect = run("inspect target/images/cuda-legacy --gpu 6.0 --json");

        let (row, found) = (&inspect.json()["generations"][0], images.json());
        let code = i32::from(row["verdict"] != "yes");
        if (images.code, verify.code) != (code, code) || errors(&found) != errors(&verify.json()) {
            disagreements.push(format!(
                "{name}: inspect {}, verify {}, images {}",
                row["verdict"], verify.code, images.code
            ));
        }
        writeln!(table, "{name}: {}, runs {}, exit {}", row["verdict"], row["runs"], inspect.code)
            .unwrap();
        errors(&found).iter().for_each(|error| writeln!(table, "    {error}").unwrap());
    }
    assert_eq!(disagreements, [""; 0]);
    insta::assert_snapshot!(table);
}
