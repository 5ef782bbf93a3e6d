use archfit::gpu::Branch;

use super::{CATALOG, Case, PROBE, data, gpu_code};

#[test]
fn the_catalog_must_be_the_configs_and_the_labels() {
    let (cpu, cuda) = (Case::cpu(""), Case::cuda("[80]", ""));
    cpu.with(CATALOG, data("{")).finds(&["catalog.json is damaged"]);
    cpu.editing_catalog(|catalog| catalog.variant = None).finds(&["is for the variant none"]);
    cuda.editing_catalog(|catalog| drop(catalog.variants.pop())).finds(&["lists nothing where"]);
    cuda.editing_catalog(|catalog| {
        catalog.variants[0].gpu.as_mut().unwrap().min_driver = Branch(520)
    })
    .finds(&["asks for driver 520, and the variant needs 525"]);
    let other = cpu.editing_catalog(|catalog| catalog.version.push_str("-rc.1"));
    cpu.with(CATALOG, other.files[CATALOG].clone()).finds(&["differs from the pack's catalog"]);
}

#[test]
fn a_pack_holds_no_more_and_no_less_than_is_declared() {
    let cuda = Case::cuda("[80]", "");
    cuda.with(PROBE, gpu_code(&["80 90"], 525)).finds(&["holds SASS [80, 90]"]);
    cuda.with(PROBE, gpu_code(&["80", "80"], 525)).finds(&["is not one whole fatbin"]);
    cuda.with("/usr/share/archfit/notes", data("")).finds(&["the pack holds notes"]);
    cuda.editing_catalog(|catalog| catalog.kernels.clear()).finds(&["does not have the SHA-256"]);
}
