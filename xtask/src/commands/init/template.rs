//! The text of a first config.

use archfit::gpu::CudaVersion;
use indexmap::IndexSet;

use super::needs::{KernelBuilder, Needs};
use crate::config;
use crate::workspace::cargo::{Package, bins};
use crate::workspace::graph::{Cudarc, Linking};
use archfit::binary::gpu_libraries::CudaLibrary;

const NEWEST: CudaVersion = CudaVersion { major: 13, minor: 0 };
const LEGACY: CudaVersion = CudaVersion { major: 12, minor: 6 };
/// The toolkits that reach the most GPUs come first, for a program that gets only one.
const WIDEST: [(u32, u32); 6] = [(12, 9), (12, 8), (12, 6), (12, 5), (12, 4), (13, 0)];
const ARCHS: [&str; 10] = ["50", "60", "70", "75", "80", "86", "89", "90", "100", "120+PTX"];

pub(super) fn write(repository: &str, program: Option<(&Package, &Needs)>) -> String {
    let needs = program.map(|(_, needs)| needs);
    let toolkits = needs.map_or(vec![NEWEST, LEGACY], toolkits);
    let mut text = format!(
        "schema: 1\n\
         repository: {repository:?} # where the images are published, such as ghcr.io/you/app\n\n\
         packages: # from conda-forge, for every variant\n  - gxx_linux-64 13.*\n  - sysroot_linux-64 2.34.*\n\n"
    );
    text += &match program {
        Some((package, needs)) => program_keys(package, needs),
        None => "version: \"0.1.0\"\n# base: { dockerfile: Dockerfile }\n# image: { command: [python, app.py] }\n".to_owned(),
    };
    if toolkits.len() > 1 {
        let patterns = may_differ(needs.and_then(|needs| needs.cudarc.as_ref()));
        text += &format!("\nmay-differ: {patterns:?} # what the variants' locks may disagree on\n");
    }
    text += "\nvariants: # in order of preference\n";
    for (name, toolkit) in ["cuda", "cuda-legacy"].into_iter().zip(toolkits) {
        text += &format!("  {name}:\n");
        text.extend(gpu_keys(toolkit, needs).iter().map(|line| format!("    {line}\n")));
    }
    text + match needs.is_none_or(|needs| needs.has_cpu_build) {
        true => "  cpu:\n    suffix: \"\"\n",
        false => {
            "  # For a CPU image, put the CUDA crates behind a feature, and add: cpu: { suffix: \"\" }\n"
        }
    }
}

fn program_keys(package: &Package, needs: &Needs) -> String {
    let by_name = bins(package).min_by_key(|&bin| package.name != bin);
    let main = package.default_run.as_deref().or(by_name).unwrap_or_default();
    let defaults = needs.cpu_defaults.as_ref().map(|others| {
        format!("  default-features: false # they include CUDA, so the others are listed\n  features: {others:?}\n")
    });
    format!(
        "cargo:\n  package: {:?}\n{}\n\
         image:\n  command: [{main:?}] # runs behind `archfit exec`\n\n\
         # Give a short run of your program here, and the smoke test executes its kernels.\n\
         # smoke: [{main:?}, --your-arguments]\n",
        package.name.as_str(),
        defaults.unwrap_or_default(),
    )
}

/// Two, unless each arch is a whole compile or the crates allow only one.
fn toolkits(needs: &Needs) -> Vec<CudaVersion> {
    let pinned = needs.cudarc.as_ref().and_then(|cudarc| cudarc.version);
    let uses_libraries =
        needs.cudarc.as_ref().is_some_and(|cudarc| toolkit_libraries(cudarc).next().is_some());
    let suits = |toolkit: &CudaVersion| match pinned {
        // The driver serves older bindings, but a library of another major version does not.
        Some(pinned) if uses_libraries => toolkit.major == pinned.major.max(LEGACY.major),
        Some(pinned) => toolkit.major >= pinned.major,
        None => needs.known_toolkits.is_empty() || needs.known_toolkits.contains(toolkit),
    };
    if needs.kernel_builder.is_none() && [NEWEST, LEGACY].iter().all(suits) {
        return vec![NEWEST, LEGACY];
    }
    let widest = WIDEST.map(|(major, minor)| CudaVersion { major, minor }).into_iter().find(suits);
    vec![widest.unwrap_or(NEWEST).max(pinned.unwrap_or(CudaVersion { major: 0, minor: 0 }))]
}

fn gpu_keys(toolkit: CudaVersion, needs: Option<&Needs>) -> Vec<String> {
    let builder = needs.and_then(|needs| needs.kernel_builder);
    let cudarc = needs.and_then(|needs| needs.cudarc.as_ref());
    let mut lines = Vec::new();
    match needs {
        Some(needs) if !needs.gpu_features.is_empty() => {
            lines.push(format!("cargo: {{ features: {:?} }}", needs.gpu_features));
        }
        Some(_) if cudarc.is_none() => {
            lines.push("# cargo: { features: [the-feature-that-enables-cuda] }".to_owned())
        }
        _ => {}
    }
    lines.extend(cudarc.iter().flat_map(|cudarc| library_keys(cudarc)));
    lines.push(format!("toolkit: \"{toolkit}\""));
    let (archs, note) = match builder {
        None => (&ARCHS[..], ""),
        Some(KernelBuilder::BindgenCuda) => (&["75", "80", "90", "100", "120"][..], ""),
        Some(KernelBuilder::Cudaforge) => {
            (&["75", "80", "90a", "100a", "120a"][..], " # cudaforge adds the `a`")
        }
    };
    let compiles = |arch: &&str| {
        arch.trim_end_matches("+PTX").parse().is_ok_and(|target| config::compiles(toolkit, target))
    };
    lines.push(format!(
        "archs: [{}]{note}",
        Vec::from_iter(archs.iter().copied().filter(compiles)).join(", ")
    ));
    if builder.is_some() {
        lines.push(
            "one-per-arch: true # the kernels are compiled for one arch at a time".to_owned(),
        );
    }
    let has_nvrtc =
        cudarc.is_some_and(|cudarc| cudarc.libraries.iter().any(|library| library.name == "nvrtc"));
    if (builder.is_some() || has_nvrtc) && toolkit.ptx_floor() > toolkit.sass_floor() {
        lines.push(format!(
            "min-driver: {} # an older one cannot compile this toolkit's PTX",
            toolkit.ptx_floor()
        ));
    }
    lines
}

fn library_keys(cudarc: &Cudarc) -> Vec<String> {
    let list = |items: IndexSet<String>| Vec::from_iter(items).join(", ");
    if cudarc.linking != Linking::AtRunTime {
        let to_link =
            |library: &CudaLibrary| library.package_to_link(cudarc.linking == Linking::Static);
        return vec![format!(
            "packages: [{}]",
            list(cudarc.libraries.iter().map(to_link).collect())
        )];
    }
    let packages =
        list(toolkit_libraries(cudarc).map(|library| library.package().to_owned()).collect());
    let sonames = toolkit_libraries(cudarc).map(|library| format!("\"lib{}.so.*\"", library.name));
    if packages.is_empty() {
        return Vec::new();
    }
    vec![
        "# cudarc's features let it load these. Delete those that your program never calls."
            .to_owned(),
        format!("packages: [{packages}]"),
        format!("libraries: [{}]", list(sonames.collect())),
    ]
}

fn may_differ(cudarc: Option<&Cudarc>) -> Vec<String> {
    let mut patterns = IndexSet::from(["cuda-*".to_owned()]);
    for library in cudarc.into_iter().flat_map(toolkit_libraries) {
        let brought_along: &[&str] = match library.package() {
            "cudnn" => &["libcudnn", "libcublas"],
            "libcusolver" | "libcusparse" => &["libnvjitlink"],
            _ => &[],
        };
        let packages = brought_along.iter().copied().chain([library.package()]);
        patterns.extend(
            packages.filter(|name| !name.starts_with("cuda-")).map(|name| format!("{name}*")),
        );
    }
    patterns.into_iter().collect()
}

/// Without the driver, which the host brings.
fn toolkit_libraries(cudarc: &Cudarc) -> impl Iterator<Item = &CudaLibrary> {
    cudarc.libraries.iter().filter(|library| library.name != "cuda")
}
