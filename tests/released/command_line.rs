//! The released binary's flags, variables and exit codes.

use crate::archfit;

const OPTIONS: &str = "--pack --timeout --min-free-mib --require-gpu --force ARCHFIT_PACK \
    ARCHFIT_TIMEOUT ARCHFIT_MIN_FREE_MIB ARCHFIT_REQUIRE_GPU ARCHFIT_FORCE";
const CATALOG: &str = "packs/cpu/catalog.json";

#[track_caller]
fn assert_help_names(command: &str, words: &str) {
    let mut help = String::from_utf8(archfit(&format!("{command} --help"), &[]).stdout).unwrap();
    help = help.replace(['=', ',', ']'], " ");
    for word in words.split_whitespace() {
        assert!(help.split_whitespace().any(|known| known == word), "{command} lost {word}");
    }
}

#[test]
fn every_command_keeps_its_flags_and_variables() {
    assert_help_names("", "doctor smoke exec pick affinity inspect completions -V --version");
    assert_help_names("doctor", &format!("{OPTIONS} --json"));
    assert_help_names("smoke", &format!("{OPTIONS} --json"));
    assert_help_names("exec", OPTIONS);
    assert_help_names("pick", "--gpu --driver --catalog --pack --timeout --json");
    assert_help_names("pick", "ARCHFIT_GPU ARCHFIT_DRIVER ARCHFIT_CATALOG ARCHFIT_PACK");
    assert_help_names("inspect", "--gpu --driver --json");
}

#[cfg(feature = "opencv")]
#[test]
fn stereo_keeps_its_flags_and_its_exit_code() {
    assert_help_names("stereo", OPTIONS);
    assert_help_names("stereo", "-o --output --format --preview --max-disparity --block");
    assert_eq!(archfit("stereo missing.png missing.png -o out.png", &[]).status.code(), Some(1));
}

#[test]
fn every_exit_code_keeps_its_meaning() {
    let probe = "packs/cuda/probe.fatbin";
    for (arguments, code) in [
        ("--version", 0),
        ("doctor --pack packs/cpu --timeout 9.5 --min-free-mib 1 --force CPU --json", 0),
        ("smoke --pack packs/cpu --json", 0),
        ("exec -- true", 0),
        ("exec --entrypoint-length=1 -- false doctor", 0),
        (&format!("pick --catalog {CATALOG} --gpu 6.1 --gpu sm_86 --driver 550.144.03"), 0),
        ("pick --pack packs/cpu --gpu 3.7", 0),
        (&format!("inspect {probe}"), 0),
        (&format!("inspect {probe} --gpu 8.6 --driver 580"), 0),
        ("completions bash", 0),
        ("exec -- false", 1),
        ("inspect missing", 1),
        ("pick --gpu 8.6", 1),
        ("", 2),
        ("no-such-command", 2),
        ("doctor --no-such-flag", 2),
        ("doctor --timeout 0", 2),
        ("exec", 2),
        (&format!("pick --catalog {CATALOG} --gpu no-such-card"), 2),
        (&format!("inspect {probe} --driver 580"), 2),
        (&format!("inspect {probe} --gpu 6.1"), 3),
        (&format!("inspect {probe} --gpu 8.6 --driver 550"), 3),
        ("doctor --pack json/doctor.json", 4),
        ("doctor --require-gpu", 5),
        ("smoke --require-gpu", 5),
        ("exec --require-gpu -- true", 5),
        ("exec -- /", 126),
        ("exec -- no-such-program", 127),
    ] {
        let output = archfit(arguments, &[]);
        assert_eq!(output.status.code(), Some(code), "{arguments}: {output:?}");
    }
}

#[test]
fn variables_are_read_and_set_as_before() {
    let variables =
        [("ARCHFIT_CATALOG", CATALOG), ("ARCHFIT_GPU", "8.6"), ("ARCHFIT_DRIVER", "550")];
    assert_eq!(archfit("pick", &variables).stdout, b"archfit:latest-cuda-legacy\n");
    assert_eq!(archfit("doctor", &[("ARCHFIT_REQUIRE_GPU", "yes")]).status.code(), Some(5));
    let given = archfit("exec -- printenv ARCHFIT_BACKEND CUDA_VISIBLE_DEVICES", &[]);
    assert_eq!(given.stdout, b"cpu\n\n");
}
