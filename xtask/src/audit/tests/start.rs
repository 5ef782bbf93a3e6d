use archfit::inspect::Findings;

use super::{Binary, Case, File, elf, file};
use crate::image::script::Script;

fn program(head: &[u8]) -> File {
    file(0o755, |facts| {
        (facts.script, facts.findings) = (Script::of(head), Findings::of_bytes("program", head))
    })
}

fn elf_head(machine: u8) -> Vec<u8> {
    [&b"\x7fELF\x02\x01\x01"[..], &[0; 9], &[3, 0, machine], &[0; 45]].concat()
}

fn starting(head: &[u8]) -> Case {
    Case::cpu("")
        .with("/opt/start", program(head))
        .configured(|variant| variant.image.entrypoint = vec!["/opt/start".to_owned()])
}

#[test]
fn a_script_needs_each_of_its_interpreters() {
    let with = |case: Case, paths: &[&str]| {
        paths.iter().fold(case, |case, path| case.with(path, elf(Binary::default())))
    };
    starting(b"#!/bin/sh -e\necho").finds(&["error: /opt/start is a script for /bin/sh, which"]);
    with(starting(b"#! /bin/sh -e\necho"), &["/bin/sh"]).finds(&[]);
    let (env, python) = ("/usr/bin/env", "/usr/local/bin/python3");
    for line in ["#!/usr/bin/env python3\n", "#!/usr/bin/env -S A=1 python3 -u\n"] {
        with(starting(line.as_bytes()), &[env]).finds(&["a script for python3, which is not"]);
        with(starting(line.as_bytes()), &[env, python]).finds(&[]);
    }
    with(starting(b"#!/usr/bin/env python3 -u\n"), &[env, python]).finds(&["for python3 -u"]);
    with(starting(b"#!/bin/sh\r\n"), &["/bin/sh"]).finds(&["has Windows line endings"]);
    with(starting(b"\xef\xbb\xbf#!/bin/sh\n"), &["/bin/sh"]).finds(&["byte order mark"]);
    starting(b"#!/opt/start\n").finds(&["scripts without end"]);
    starting(b"echo hello").finds(&["neither a program nor a script"]);
    with(starting(b"echo hello"), &["/bin/sh"]).finds(&[]);
}

#[test]
fn a_script_that_nothing_names_matters_only_on_the_path() {
    let script = || program(b"#!/bin/bash\n");
    Case::cpu("").with("/opt/tool", script()).finds(&[]);
    Case::cpu("").with("/usr/local/bin/tool", script()).finds(&["warning: /usr/local/bin/tool is"]);
}

#[test]
fn a_program_must_be_for_the_images_cpu() {
    starting(&elf_head(62)).finds(&[]);
    let is_for_arm = "/opt/start is a program for linux/arm64, and the image is for linux/amd64";
    starting(&elf_head(183)).finds(&["is built for linux/arm64", is_for_arm]);
    starting(&[&b"MZ"[..], &[0; 58], b"@\0\0\0PE\0\0\x64\x86"].concat())
        .finds(&["a program for windows/amd64"]);
    starting(&[&b"\xcf\xfa\xed\xfe\x0c"[..], &[0; 15]].concat())
        .finds(&["a program for darwin/arm64"]);
    starting(b"#!/bin/sh\n")
        .with("/bin/sh", program(&elf_head(183)))
        .finds(&["/bin/sh is built", "/bin/sh is a"]);

    Case::cpu("")
        .with("/usr/lib64/libm.so.6", program(&elf_head(183)))
        .finds(&["libm.so.6 is missing", "libm.so.6 is built for linux/arm64"]);
}

#[test]
fn the_gate_must_accept_the_images_own_environment() {
    let setting = |case: &Case, settings: &str| {
        case.with_run(|run| run.env.extend(settings.split(' ').map(str::to_owned)))
    };
    let (cpu, cuda) = (Case::cpu(""), Case::cuda("[80]", ""));
    setting(&cuda, "ARCHFIT_REQUIRE_GPU=1 ARCHFIT_TIMEOUT=").finds(&[]);
    setting(&cpu, "ARCHFIT_REQUIRE_GPU=0 ARCHFIT_FORCE=cpu").finds(&[]);
    setting(&cpu, "ARCHFIT_REQUIRE_GPU=true").finds(&["ARCHFIT_REQUIRE_GPU is set in a CPU image"]);
    setting(&cpu, "ARCHFIT_FORCE=cuda").finds(&["ARCHFIT_FORCE=cuda is set in a CPU image"]);
    setting(&cuda, "ARCHFIT_REQUIRE_GPU=1 ARCHFIT_FORCE=cpu").finds(&["are both set"]);
    setting(&cuda, "ARCHFIT_FORCE=gpu ARCHFIT_TIMEOUT=30s")
        .finds(&["correct ARCHFIT_FORCE under", "correct ARCHFIT_TIMEOUT under"]);
    setting(&cuda, "ARCHFIT_PACK=/opt/pack").finds(&["the image has no pack there"]);
}

#[test]
fn a_value_that_expects_expansion_gets_a_warning() {
    let setting = |value: &str| {
        Case::cpu("").configured(|variant| {
            variant.image.env.insert("TOOLS".to_owned(), Some(value.to_owned()));
        })
    };
    setting("/opt/bin:$PATH").finds(&["warning: TOOLS in `image.env` holds $PATH, which is not"]);
    setting("${MODELS:-/x}/bin").finds(&["holds $MODELS"]);
    setting("$2b$12$Abc $(true) 5$").finds(&[]);
}

#[test]
fn a_search_path_that_expects_expansion_is_an_error() {
    let app = Case::cpu("").configured(|variant| {
        variant.image.env.insert("PATH".to_owned(), Some("/opt/bin:$PATH".to_owned()));
    });
    app.finds(&["error: PATH in `image.env` holds $PATH, which is not expanded"]);
}

#[test]
fn names_and_reasons_cannot_steer_the_terminal() {
    Case::cuda("[80]", "waivers: [{ file: 'a*', reason: \"ok\\e[2J\\nerror: forged\\n\" }]")
        .with("/opt/a\x1b]0;\n.so", super::gpu_code(&["75"], 525))
        .finds(&[r"/opt/a\u{1b}]0;\n.so has no code"]);
    Case::cuda("[80]", "waivers: [{ file: a, reason: \"ok\\e[2J\\nerror: forged\\n\" }]")
        .with("/opt/a", super::gpu_code(&["75"], 525))
        .finds(&[r"waived: ok\u{1b}[2J\nerror: forged"]);
}

#[test]
fn a_time_zone_must_be_in_the_image_unless_it_needs_no_file() {
    let setting = |value: &str| {
        Case::cpu("").configured(|variant| {
            variant.image.env.insert("TZ".to_owned(), Some(value.to_owned()));
        })
    };
    setting("Asia/Tokio").finds(&["error: TZ is Asia/Tokio, and the image has no such"]);
    setting(":Etc/GMT+3").finds(&["TZ is Etc/GMT+3"]);
    for value in ["UTC", "JST-9", "CET-1CEST,M3.5.0,M10.5.0/3", ":/etc/localtime"] {
        setting(value).finds(&[]);
    }
}
