use super::{Case, File, Linkage, elf, file};
use crate::image::executable::Executable;

fn program(head: &[u8]) -> File {
    file(0o755, |facts| facts.executable = Executable::of(head))
}

fn elf_head(machine: u8) -> Vec<u8> {
    [&b"\x7fELF\x02\x01"[..], &[0; 12], &[machine, 0]].concat()
}

fn starting(head: &[u8]) -> Case {
    Case::cpu("")
        .with("/opt/start", program(head))
        .configured(|variant| variant.image.entrypoint = vec!["/opt/start".to_owned()])
}

#[test]
fn a_script_needs_each_of_its_interpreters() {
    let with = |case: Case, paths: &[&str]| {
        paths.iter().fold(case, |case, path| case.with(path, elf(Linkage::default())))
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
    starting(&elf_head(183)).finds(&["/opt/start is a program for arm64, and the image is for"]);
    starting(b"MZ\x90\0").finds(&["a program for Windows"]);
    starting(b"\xcf\xfa\xed\xfe").finds(&["a program for macOS"]);
    starting(b"#!/bin/sh\n").with("/bin/sh", program(&elf_head(183))).finds(&["/bin/sh is a"]);

    let for_arm = file(0o755, |facts| {
        (facts.executable, facts.linkage) =
            (Executable::of(&elf_head(183)), Some(Linkage::default()));
    });
    Case::cpu("")
        .with("/usr/lib64/libm.so.6", for_arm)
        .finds(&["libm.so.6 is built for arm64", "libm.so.6 is missing"]);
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
fn names_and_reasons_cannot_steer_the_terminal() {
    Case::cuda("[80]", "waivers: [{ file: 'a*', reason: \"ok\\e[2J\\nerror: forged\\n\" }]")
        .with("/opt/a\x1b]0;\n.so", super::gpu_code(&["75"], 525))
        .finds(&[r"/opt/a\u{1b}]0;\n.so has no code"]);
    Case::cuda("[80]", "waivers: [{ file: a, reason: \"ok\\e[2J\\nerror: forged\\n\" }]")
        .with("/opt/a", super::gpu_code(&["75"], 525))
        .finds(&[r"waived: ok\u{1b}[2J\nerror: forged"]);
}
