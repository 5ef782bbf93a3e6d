use std::collections::BTreeMap;
use std::fs;

use archfit::gpu::{ArchList, Branch};
use archfit::gpu_code::{FatbinError, Form, GpuCode, Support};

use crate::support::{archs, data, sample_fatbin, sm};

const PTX: &str = "//\n// Generated\n//\n\n.version 8.5\n.target sm_80\n.address_size 64\n";

fn samples() -> Vec<(String, Vec<u8>, ArchList)> {
    let expected: BTreeMap<String, ArchList> =
        serde_json::from_slice(&fs::read(data("fatbins/expected.json")).unwrap()).unwrap();
    assert_eq!(expected.len(), 13);
    let read = |name: &str| fs::read(data("fatbins").join(name)).unwrap();
    expected.into_iter().map(|(name, archs)| (name.clone(), read(&name), archs)).collect()
}

#[test]
fn each_sample_holds_what_it_was_compiled_for() {
    for (name, bytes, expected) in samples() {
        assert_eq!(GpuCode::from_fatbin(&bytes).unwrap().archs(), expected, "{name}");
    }
}

#[test]
fn a_fatbin_is_found_at_any_alignment_and_counted_once() {
    for (name, bytes, expected) in samples() {
        let code = GpuCode::scan(&[b"1234567".as_slice(), &bytes, b"rest"].concat());
        assert_eq!((code.containers.len(), code.archs()), (1, expected), "{name}");
    }
}

#[test]
fn bare_cubins_are_found_with_their_suffixes() {
    for (name, expected) in [
        ("cuda12.6-eight-archs", "50 60 70 75 80 86 89 90"),
        ("cuda13.0-suffixes", "90a 100a 100f 120f"),
    ] {
        let without_container = &sample_fatbin(name)[1..];
        assert_eq!(
            GpuCode::scan(without_container).archs().sass,
            archs(expected, "").sass,
            "{name}"
        );
    }
}

#[test]
fn ptx_text_is_found_and_prose_about_it_is_not() {
    for text in [
        PTX.to_owned(),
        PTX.replace('\n', "\r\n"),
        PTX.replace('\n', "\r"),
        PTX.replace("sm_80", "sm_80, debug"),
    ] {
        let code = GpuCode::scan(text.as_bytes());
        assert_eq!(code.archs(), archs("", "80"));
        assert_eq!(code.tally(sm("90")).min_driver, Some(Branch(555)));
    }
    for text in [
        "sys.version 3.11 is fine",
        ".version 8.5\n.entry a\n.target sm_80",
        ".version %d.%d\n.target sm_%d",
    ] {
        assert!(GpuCode::scan(text.as_bytes()).is_empty(), "{text}");
    }
}

#[test]
fn a_cpu_program_has_no_gpu_code() {
    assert!(GpuCode::scan(&std::fs::read(env!("CARGO_BIN_EXE_archfit")).unwrap()).is_empty());
}

#[test]
fn the_driver_floor_follows_the_content() {
    let floor =
        |name: &str, gpu: &str| GpuCode::scan(&sample_fatbin(name)).tally(sm(gpu)).min_driver;
    assert_eq!(floor("cuda12.6-eight-archs", "80"), Some(Branch(525)));
    assert_eq!(floor("cuda13.0-eight-archs", "120"), Some(Branch(580)));
    assert_eq!(floor("cuda13.0-debug", "80"), Some(Branch(580)));
    assert_eq!(floor("cuda12.9-compress-size", "80"), Some(Branch(550)));
    assert_eq!(floor("cuda12.9-compress-default", "90"), Some(Branch(575)));
    assert_eq!(floor("cuda13.0-eight-archs", "80"), Some(Branch(580)));
    assert_eq!(floor("cuda13.5-concat", "130"), Some(Branch(620)));
}

#[test]
fn a_few_native_modules_are_support_and_a_few_stray_ptx_ones_are_not() {
    let old = sample_fatbin("cuda12.6-eight-archs");
    let support = |other: &[u8], gpu: &str| {
        GpuCode::scan(&[&old, &old, other].concat()).tally(sm(gpu)).support
    };
    assert_eq!(support(PTX.as_bytes(), "86"), Support::Full);
    assert_eq!(support(PTX.as_bytes(), "120"), Support::Doubtful);
    // Loose modules are extras however many there are, but fatbins with PTX count from half.
    let loose = ["_80", "_86", "_89"].map(|target| PTX.replace("_80", target)).concat();
    assert_eq!(support(loose.as_bytes(), "120"), Support::Doubtful);
    let with_ptx = sample_fatbin("cuda12.9-compress-default");
    let mut without = with_ptx.clone();
    // Its first entry, the PTX, becomes LTO-IR.
    without[16] = 8;
    let among = |fatbins: &[&[u8]]| GpuCode::scan(&fatbins.concat()).tally(sm("120")).support;
    assert_eq!(among(&[&with_ptx, &without]), Support::Partial);
    assert_eq!(among(&[&with_ptx, &without, &without]), Support::Doubtful);
    assert_eq!(support(&sample_fatbin("cuda13.0-eight-archs"), "120"), Support::Partial);
    assert_eq!(support(PTX.as_bytes(), "37"), Support::None);

    let floor = |bytes: &[u8]| {
        GpuCode::scan(&[&old, PTX.as_bytes(), bytes].concat()).tally(sm("80")).min_driver
    };
    assert_eq!(
        (floor(b""), floor(PTX.replace("sm_80", "sm_90").as_bytes())),
        (Some(Branch(555)), Some(Branch(525)))
    );
}

#[test]
fn code_that_no_driver_runs_is_not_called_support() {
    assert_eq!(
        GpuCode::scan(&sample_fatbin("cuda13.0-lto")).tally(sm("37")).support,
        Support::Unchecked
    );
}

#[test]
fn a_fatbin_of_the_wrong_length_never_validates() {
    let bytes = sample_fatbin("cuda13.5-concat");
    for length in 0..bytes.len() {
        assert!(GpuCode::from_fatbin(&bytes[..length]).is_err(), "{length}");
    }
    assert_eq!(GpuCode::from_fatbin(&[&bytes[..], &[0]].concat()), Err(FatbinError::TrailingBytes));
}

#[test]
fn damaged_bytes_never_panic_and_a_valid_fatbin_is_also_found_by_a_scan() {
    let mut random = fastrand::Rng::with_seed(1);
    for (name, original, _) in samples() {
        for _ in 0..200 {
            let mut bytes = original.clone();
            for _ in 0..random.usize(1..6) {
                let at = random.usize(..bytes.len().min(700));
                bytes[at] = random.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap();
            }
            let scanned = GpuCode::scan(&bytes);
            if let Ok(validated) = GpuCode::from_fatbin(&bytes) {
                assert_eq!(validated, scanned, "{name}");
            }
        }
    }
}

#[test]
fn a_container_without_kernels_is_listed_but_is_no_support() {
    let code = GpuCode::scan(
        &[sample_fatbin("cuda12.9-compress-size"), fs::read(data("no-kernels.fatbin")).unwrap()]
            .concat(),
    );
    assert_eq!(code.archs(), archs("75 80", "75 80"));
    assert_eq!(
        [sm("75"), sm("80")].map(|gpu| code.tally(gpu).support),
        [Support::None, Support::Full]
    );
}

/// With a search that starts again inside each header, neither of these would ever finish.
#[test]
fn a_file_of_overlapping_headers_is_searched_once() {
    const COUNT: u64 = 100_000;
    let put = |header: &mut [u8], at: usize, value: u64| {
        header[at..at + 8].copy_from_slice(&value.to_le_bytes())
    };

    let cubins = (0..COUNT).flat_map(|number| {
        let mut header = [0; 64];
        header[..8].copy_from_slice(b"\x7fELF\x02\x01\x01\x41");
        (header[18], header[49]) = (190, 120);
        put(&mut header, 40, (COUNT - number) * 64);
        header
    });
    assert_eq!(GpuCode::scan(&cubins.collect::<Vec<_>>()).containers.len(), 1);

    // Each entry's payload is the header of a container that holds all later entries, the last bad.
    let entries = (0..COUNT).flat_map(|number| {
        let mut entry = [0; 80];
        entry[..8].copy_from_slice(&[8, 0, 1, 1, 64, 0, 0, 0]);
        put(&mut entry, 8, 16);
        entry[64..72].copy_from_slice(&[0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0]);
        put(&mut entry, 72, (COUNT - number - 1) * 80 + 1);
        entry
    });
    let bytes: Vec<u8> = entries.chain([0]).chain(sample_fatbin("cuda13.0-debug")).collect();
    assert_eq!(GpuCode::scan(&bytes), GpuCode::scan(&sample_fatbin("cuda13.0-debug")));
}

#[test]
fn a_fatbin_is_found_behind_one_that_was_cut_off() {
    let (cut, whole) =
        (sample_fatbin("cuda12.9-compress-size"), sample_fatbin("cuda13.0-eight-archs"));
    assert_eq!(GpuCode::scan(&[&cut[..16], &[0; 64], &whole].concat()), GpuCode::scan(&whole));
}

#[test]
fn each_module_is_found_with_its_exact_bytes() {
    let fatbin = sample_fatbin("cuda12.6-eight-archs");
    let payload_size = u64::from_le_bytes(fatbin[24..32].try_into().unwrap()) as usize;
    let cubin = &fatbin[16 + fatbin[20] as usize..][..payload_size];
    let ptx = ".version 8.5\n.target sm_80\n.global .b8 t[2] = {1, 2};\n\
               .visible .entry a() // }\n{\n{ ret; }\n}\n";
    let other = ptx.replace("a()", "b()");
    let text = format!("// a\n{ptx}{other}{ptx}called `Result::unwrap()`; {{}}");
    let file = [b"abc", &fatbin[..], cubin, text.as_bytes()].concat();

    let modules = archfit::gpu_code::modules(&file);
    let found: Vec<_> =
        modules.iter().map(|module| (module.container.form, &file[module.range.clone()])).collect();
    let expected = [
        (Form::Fatbin, &fatbin[..]),
        (Form::Cubin, cubin),
        (Form::Ptx, ptx.as_bytes()),
        (Form::Ptx, other.as_bytes()),
    ];
    assert!(found == expected, "{modules:?}");
}
