use super::{BASE, Binary, Case, data, elf, folder};
use crate::image::conventions::BASE_USER_LABEL;
use crate::support::size::ByteSize;

#[test]
fn the_user_can_write_its_folder_and_tmp() {
    let cpu = Case::cpu("");
    cpu.with_run(|run| run.user = Some(String::new())).finds(&["runs as root"]);
    for (mode, uid) in [(0o555, 1000), (0o777, 1001)] {
        cpu.with("/data", folder(mode, uid)).finds(&["does not own /data"]);
    }
    for mode in [0o775, 0o776] {
        cpu.with("/tmp", folder(mode, 0)).finds(&["/tmp is not writable"]);
    }
    Case::cpu("image: { workdir: /tmp }").without("/data").finds(&[]);
}

#[test]
fn a_base_runs_as_root_the_configured_user_or_an_accepted_one() {
    let running_as = |settings: &str, user: &str| {
        Case::cpu(settings)
            .with("/etc/passwd", data("app:x:1000:1000::/:\nweb:x:33:33::/:"))
            .with_run(|run| drop(run.labels.insert(BASE_USER_LABEL.to_owned(), user.to_owned())))
    };
    for user in ["root", "0:0", "1000", "app:app"] {
        running_as(BASE, user).finds(&[]);
    }
    running_as(BASE, "web").finds(&["the base runs as web (UID 33)"]);
    let accepting = "base: { image: 'example.test/base:1', user: '33:33' }";
    running_as(accepting, "web").finds(&[]);
    running_as(accepting, "34").finds(&["the base runs as 34"]);
}

#[test]
fn only_variables_that_the_nvidia_runtime_acts_on_are_refused() {
    let setting = |case: &Case, text: &str| case.with_run(|run| run.env.push(text.to_owned()));
    let (cpu, cuda) = (Case::cpu(""), Case::cuda("[80]", ""));
    setting(&cuda, "NVIDIA_REQUIRE_CUDA=").finds(&[]);
    setting(&cuda, "NVIDIA_REQUIRE_ARCH=arch>=8").finds(&["lets the NVIDIA runtime refuse"]);
    setting(&cuda, "CUDA_VERSION=12.6").finds(&["lets the NVIDIA runtime refuse"]);
    for (case, own, other) in [(&cuda, "compute", "utility"), (&cpu, "utility", "compute")] {
        let capabilities =
            |list: &str| setting(case, &format!("NVIDIA_DRIVER_CAPABILITIES={list}"));
        capabilities("all").finds(&[]);
        capabilities(&format!("video,{own}")).finds(&[]);
        capabilities(other).finds(&[&format!("leaves out `{own}`")]);
    }
}

#[test]
fn a_command_is_found_as_the_engine_would_find_it() {
    let case = Case::cpu("")
        .with("/opt/bin/serve", elf(Binary::default()))
        .with("/opt/bin/notes", data(""))
        .with_run(|run| run.working_dir = Some("/opt".to_owned()));
    let starting =
        |program: &str| case.configured(|variant| variant.image.command = vec![program.to_owned()]);
    for program in ["/opt/bin/serve", "bin/serve", "archfit"] {
        starting(program).finds(&[]);
    }
    for program in ["serve", "/bin/serve", "/opt/bin/notes", "/tmp"] {
        starting(program).finds(&[&format!("the program {program} is not in the image")]);
    }
}

#[test]
fn an_image_may_be_exactly_as_large_as_its_budget() {
    let within =
        |size| Case::cpu("").configured(|variant| variant.image.max_size = Some(ByteSize(size)));
    within(1000).finds(&[]);
    within(999).finds(&["`max-size` is"]);
}
