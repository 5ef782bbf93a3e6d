//! One file at a time: its code, its driver floor and its CPU.

use crate::Folder;
use crate::make::{ARM64, Stored, cubin, dll, elf, fatbin, fatbin_of, library, ptx};
use crate::support::sample_fatbin;

fn file(bytes: &[u8]) -> Folder {
    Folder::with(&[("a.so", bytes)])
}

#[test]
fn loose_code_and_fatbins_for_one_generation_are_extras_beside_wider_fatbins() {
    let extras = [cubin(70, 126), ptx(80, "8.0"), fatbin(&[80])].concat();
    let wide = file(&[fatbin(&[75, 90]), extras.clone()].concat());
    wide.gives("a.so --gpu 7.0", "no", "a.so has only stray code for 7.0, in 1 of 4 modules");
    wide.gives("a.so --gpu 8.0", "no", "in 2 of 4 modules");
    wide.gives("a.so --gpu 7.5", "yes", "525+");
    assert_eq!(wide.json("a.so --gpu 7.0")["generations"][0]["files"][0]["support"], "doubtful");

    file(&extras).gives("a.so --gpu 8.0", "yes", "");
    file(&extras).gives("a.so --gpu 9.0", "no", "stray code");
    file(&[cubin(70, 126), cubin(80, 126)].concat()).gives("a.so --gpu 7.0", "yes", "");
}

#[test]
fn the_floor_follows_the_modules_that_are_surely_loaded() {
    let beside = file(&[fatbin(&[75, 80]), ptx(50, "8.3")].concat());
    beside.gives("a.so --gpu T4 --driver 545", "yes", "545+");
    beside.gives("a.so --gpu T4 --driver 535", "unknown", "loose modules that are too new");
    beside.gives("a.so --gpu T4 --driver 470", "no", "needs driver 525");
    // A program's own PTX, beside its kernels for one GPU.
    let own = file(&[fatbin(&[75]), ptx(50, "8.3")].concat());
    own.gives("a.so --gpu T4 --driver 535", "no", "needs driver 545");

    // On 9.0 this has only its PTX, which needs driver 575.
    let by_ptx = sample_fatbin("cuda12.9-compress-default");
    let library = |count| file(&[fatbin(&[90]), fatbin(&[75]), by_ptx.repeat(count)].concat());
    library(1).gives("a.so --gpu H100 --driver 535", "yes", "525+");
    library(2).gives("a.so --gpu H100 --driver 535", "no", "needs driver 575");
}

#[test]
fn a_compressed_cubin_gives_its_toolkits_floor() {
    for (sm, toolkit, stored, floor) in [
        (75, 126, Stored::Lz4, 525),
        (75, 118, Stored::Lz4, 450),
        (75, 102, Stored::Lz4, 440),
        (75, 129, Stored::Zstd, 550),
        (120, 129, Stored::Lz4, 525),
        (120, 129, Stored::Zstd, 550),
        (120, 130, Stored::Lz4, 580),
        (120, 130, Stored::Zstd, 580),
    ] {
        let json =
            file(&fatbin_of(&[cubin(sm, toolkit)], stored)).json(&format!("a.so --gpu {sm}"));
        assert_eq!(json["generations"][0]["min_driver"], floor, "{sm} from {toolkit}");
    }
    let cuda_12 = file(&fatbin_of(&[cubin(75, 124)], Stored::Lz4));
    cuda_12.gives("a.so --gpu T4 --driver 470", "no", "needs driver 525 on 7.5, not 470");
}

#[test]
fn an_unknown_floor_is_unknown_until_a_linked_library_gives_one() {
    let code = fatbin_of(&[cubin(75, 0)], Stored::Lz4);
    file(&code).gives("a.so --gpu T4 --driver 470", "unknown", "does not name its toolkit");
    file(&code).gives("a.so --gpu T4", "yes", "unknown");
    for linking in [
        library(&["libc.so.6", "libcudart.so.12"], &code),
        library(&["libcudart-9335f6a2.so.12.4.127"], &code),
        library(&["libcublasLt.so.12"], &code),
        dll(&["KERNEL32.dll", "cudart64_12.dll"], &code),
    ] {
        file(&linking).gives("a.so --gpu T4 --driver 470", "no", "525 on 7.5, not 470 (it links");
        file(&linking).gives("a.so --gpu T4 --driver 525", "yes", "");
    }
    file(&dll(&["cudart64_110.dll"], &code)).gives("a.so --gpu T4 --driver 470", "yes", "450+");
    file(&library(&["libcurand.so.10"], &code)).gives("a.so --gpu T4 --driver 470", "unknown", "");
}

#[test]
fn a_program_without_kernels_still_needs_what_it_links() {
    let program = file(&library(&["libcublas.so.13"], b""));
    program.gives("a.so --gpu T4 --driver 550", "no", "it links libcublas.so.13");
    program.gives("a.so --gpu P40", "no", "CUDA 13 has dropped 6.1");
    program.gives("a.so --gpu T4 --driver 580", "no-gpu-code", "no GPU code found");
    file(b"text").gives("a.so --gpu P40 --driver 590", "no-gpu-code", "no GPU code found");
}

#[test]
fn the_driver_must_support_the_card() {
    let code = file(&fatbin(&[60, 120]));
    code.gives("a.so --gpu P40 --driver 590", "no", "driver 590 has dropped 6.1");
    code.gives("a.so --gpu P40 --driver 582.28", "yes", "525 to 580");
    code.gives("a.so --gpu 12.0 --driver 550", "no", "570 is the first");
    file(&ptx(60, "9.1")).gives("a.so --gpu P40", "no", "drivers after 580 do not support 6.1");
}

#[test]
fn what_cannot_be_told_is_unknown() {
    file(&fatbin(&[80])).gives("a.so --gpu Orin", "unknown", "a Jetson may not share");
    file(&fatbin(&[80, 87])).gives("a.so --gpu Orin", "yes", "");
    file(&sample_fatbin("cuda13.0-lto")).gives("a.so --gpu 8.0", "unknown", "LTO-IR");

    let whole = fatbin(&[75, 80]);
    let cut = [&whole[..], &whole[..whole.len() - 8]].concat();
    file(&cut).gives("a.so --gpu T4", "unknown", "skipped a.so: part of it is cut off");
    for start_of_file in [&whole[..20], &cubin(75, 126)[..70]] {
        file(start_of_file).gives("a.so --gpu T4", "unknown", "cut off");
    }
    // A program that reads fatbins has their magic number.
    file(&[b"text", &whole[..8], &[b'x'; 100], &whole].concat()).gives("a.so --gpu T4", "yes", "");
}

#[test]
fn another_cpu_or_os_is_a_note_until_a_platform_is_given() {
    let code = fatbin(&[90]);
    let arm = file(&elf(ARM64, &[], &code, b""));
    arm.gives("a.so --gpu H100 --platform linux/amd64", "no", "is built for linux/arm64");
    arm.gives("a.so --gpu H100 --platform linux/arm64", "yes", "");
    assert_eq!(arm.json("a.so --gpu GH200")["notes"], serde_json::json!([]));
    let note = "note: a.so is built for linux/amd64, and that GPU comes only with linux/arm64";
    file(&library(&[], &code)).gives("a.so --gpu GH200", "yes", note);
    file(&dll(&[], &code)).gives("a.so --gpu H100", "yes", "note: a.so is built for windows/amd64");
    file(&dll(&[], &code)).gives("a.so --gpu H100 --platform amd64", "no", "windows/amd64");
    file(&code).gives("a.so --gpu H100 --platform arm64", "yes", "");
    file(&library(&[], b"")).gives("a.so --gpu H100 --platform arm64", "no", "linux/amd64");
    assert_eq!(arm.run("a.so --platform linux/amd64").code, 0);
}

#[test]
fn many_files_give_a_narrow_table_and_their_names_stay_text() {
    let names: Vec<String> = (0..45).map(|number| format!("lib/\x1b[2J{number}\n.so")).collect();
    let code = fatbin(&[80]);
    let folder = Folder::with(&names.iter().map(|name| (&name[..], &code[..])).collect::<Vec<_>>());
    let (short, long) = (folder.run("lib").stdout, folder.run("lib --details").stdout);
    assert!(short.lines().count() < 20 && short.lines().all(|line| line.len() < 100), "{short}");
    assert!(short.starts_with("GPU ") && short.contains("45 files hold GPU code; --details"));
    assert_eq!(long.matches("SASS [80]").count(), 45);
    assert!(long.contains(r"lib/\u{1b}[2J7\n.so") && !(short + &long).contains('\x1b'));
}

#[test]
fn the_generations_are_those_of_the_codes_cpu() {
    let code = fatbin(&[80, 120]);
    let verdicts = |bytes: &[u8], arguments: &str| -> Vec<String> {
        let json = file(bytes).json(arguments);
        let row = |gpu: &str| {
            let mut rows = json["generations"].as_array().unwrap().iter();
            let row = rows.find(|row| row["capability"] == gpu);
            row.map_or("absent", |row| row["verdict"].as_str().unwrap()).to_owned()
        };
        ["6.1", "8.7", "12.1"].map(row).to_vec()
    };
    assert_eq!(verdicts(&library(&[], &code), "a.so"), ["no", "absent", "absent"]);
    assert_eq!(verdicts(&elf(ARM64, &[], &code, b""), "a.so"), ["absent", "unknown", "yes"]);
    assert_eq!(verdicts(&code, "a.so --platform arm64"), ["absent", "unknown", "yes"]);
    assert_eq!(verdicts(&fatbin(&[121]), "a.so"), ["no", "absent", "yes"]);
}

#[test]
fn a_library_that_repeats_a_name_without_end_is_not_taken_as_read() {
    let name = "x".repeat(1000);
    let parse =
        |count| archfit::binary::Binary::parse(&library(&vec![&*name; count], b"")[..]).unwrap();
    assert_eq!((parse(1000).needed.len(), parse(1000).is_damaged), (1000, false));
    assert_eq!((parse(2000).needed.len(), parse(2000).is_damaged), (1047, true));
}

#[test]
fn cublas_falls_back_on_its_portable_kernels() {
    let portable = sample_fatbin("cuda12.9-compress-default");
    let mut tuned = portable.clone();
    // Its first entry, the PTX, becomes LTO-IR.
    tuned[16] = 8;
    let among = |count| [portable.clone(), tuned.repeat(count)].concat();
    let folder = Folder::with(&[
        ("libcublasLt.so.12", &among(5)),
        ("libother.so", &among(5)),
        ("libcublasLt.so.13", &among(99)),
    ]);
    folder.gives("libcublasLt.so.12 --gpu 12.0 --driver 580", "partly", "only fallback kernels");
    folder.gives("libcublasLt.so.12 --gpu 12.0 --driver 570", "no", "needs driver 575");
    folder.gives("libcublasLt.so.13 --gpu 12.0", "no", "stray code");
    folder.gives("libother.so --gpu 12.0", "no", "stray code");
}

#[test]
fn one_module_for_many_gpus_hides_twenty_for_one_only_in_nvidias_libraries() {
    let bytes = [fatbin(&[75, 80, 90]), fatbin(&[80]).repeat(20)].concat();
    file(&bytes).gives("a.so --gpu 9.0", "no", "in 1 of 21 modules");
    file(&bytes).gives("a.so --gpu 8.0", "yes", "");
    Folder::with(&[("libcudnn_ops.so.9", &bytes)]).gives("libcudnn_ops.so.9 --gpu 9.0", "yes", "");
    file(&[bytes, fatbin(&[90]).repeat(20)].concat()).gives("a.so --gpu 9.0", "yes", "");
}

#[test]
fn a_shipped_nvrtc_names_the_driver_that_its_ptx_needs() {
    let folder = Folder::with(&[("a.so", &fatbin(&[80])), ("libnvrtc.so.12.9.86", b"")]);
    folder.gives(". --gpu 8.0 --driver 535", "yes", "loads its PTX needs driver 575");
    assert_eq!(folder.json(". --gpu 8.0 --driver 575")["notes"], serde_json::json!([]));
}
