//! The text of a first config.

use anyhow::{Result, bail};
use archfit::gpu::{Branch, CudaVersion};
use indexmap::IndexSet;

use super::needs::Needs;
use super::section::{Section, nested};
use crate::config::{self, Arch};
use crate::support::hint::hinted;
use crate::workspace::cargo::{Package, bins};
use crate::workspace::crate_table::{Need, Scope};
use crate::workspace::graph::{Cudarc, Linking};
use archfit::binary::gpu_libraries::CudaLibrary;

const NEWEST: CudaVersion = CudaVersion { major: 13, minor: 0 };
const LEGACY: CudaVersion = CudaVersion { major: 12, minor: 6 };
/// The toolkits that reach the most GPUs come first, for a program that gets only one.
const WIDEST: [(u32, u32); 6] = [(12, 9), (12, 8), (12, 6), (12, 5), (12, 4), (13, 0)];
const ARCHS: [&str; 10] = ["50", "60", "70", "75", "80", "86", "89", "90", "100", "120+PTX"];

/// `chosen` replaces the usual archs, unless it is empty.
pub(super) fn write(
    repository: &str,
    program: Option<(&Package, &Needs)>,
    chosen: &[Arch],
) -> Result<String> {
    let needs = program.map(|(_, needs)| needs);
    let toolkits = needed_for(needs.map_or(vec![NEWEST, LEGACY], toolkits), chosen)?;
    let has_cpu = needs.is_none_or(|needs| needs.has_cpu_build);
    let mut lines = vec![
        "schema: 1".to_owned(),
        format!(
            "repository: {repository:?} # where the images are published, such as ghcr.io/you/app"
        ),
        String::new(),
    ];
    lines.extend(top_level(program));
    let patterns = may_differ(needs, toolkits.len() > 1);
    if !patterns.is_empty() {
        lines
            .push(format!("\nmay-differ: {patterns:?} # what the variants' locks may disagree on"));
    }

    let mut variants = Vec::new();
    for (name, toolkit) in ["cuda", "cuda-legacy"].into_iter().zip(toolkits) {
        variants.extend(nested(name, gpu_keys(toolkit, needs, chosen)));
    }
    if has_cpu {
        let mut section = Section::default();
        own_rows(needs.map(|needs| &needs.cpu_rows)).for_each(|need| section.add(need));
        variants.extend(nested("cpu", [vec!["suffix: \"\"".to_owned()], section.lines()].concat()));
    } else {
        let advice =
            "# For a CPU image, put the CUDA code behind a feature, and add: cpu: { suffix: \"\" }";
        variants.push(advice.to_owned());
    }
    lines.push("\n# In order of preference.".to_owned());
    lines.extend(nested("variants", variants));
    Ok(lines.join("\n") + "\n")
}

fn top_level(program: Option<(&Package, &Needs)>) -> Vec<String> {
    let mut section = Section::default();
    section
        .comments
        .insert("Packages come from conda-forge. These are for every variant.".to_owned());
    section.add_package("gxx_linux-64", "gxx_linux-64 13.*");
    section.add_package("sysroot_linux-64", "sysroot_linux-64 2.34.*");
    let Some((package, needs)) = program else {
        let rest = [
            "version: \"0.1.0\"",
            "# base: { dockerfile: Dockerfile }",
            "# image: { command: [python, app.py] }",
        ];
        return [section.lines(), rest.map(str::to_owned).into()].concat();
    };
    let rows = needs.cpu_rows.iter().chain(&needs.gpu_rows);
    rows.filter(|need| need.row.scope == Scope::All).for_each(|need| section.add(need));
    let by_name = bins(package).min_by_key(|&bin| package.name != bin);
    let main = package.default_run.as_deref().or(by_name).unwrap_or_default();
    section.cargo.push(format!("package: {:?}", package.name.as_str()));
    if let Some(others) = &needs.cpu_defaults {
        let line = "default-features: false # they include CUDA, so the others are listed";
        section.cargo.extend([line.to_owned(), format!("features: {others:?}")]);
    }
    section.image.push(format!("command: [{main:?}] # runs behind `archfit exec`"));
    let smoke = [
        "\n# Give a short run of your program here, and the smoke test executes its kernels."
            .to_owned(),
        format!("# smoke: [{main:?}, --your-arguments]"),
    ];
    [section.lines(), smoke.into()].concat()
}

/// The rows whose settings go in a variant.
fn own_rows(rows: Option<&Vec<Need>>) -> impl Iterator<Item = &Need> {
    rows.into_iter().flatten().filter(|need| need.row.scope != Scope::All)
}

/// Those of `toolkits` that add something for the `chosen` archs.
fn needed_for(mut toolkits: Vec<CudaVersion>, chosen: &[Arch]) -> Result<Vec<CudaVersion>> {
    if chosen.is_empty() {
        return Ok(toolkits);
    }
    let (all, mut left) = (toolkits.clone(), chosen.to_vec());
    toolkits.retain(|&toolkit| {
        left.extract_if(.., |arch| config::compiles(toolkit, arch.target)).count() > 0
    });
    if let Some(arch) = left.first() {
        let all = Vec::from_iter(all.iter().map(ToString::to_string)).join(" or ");
        bail!(hinted(
            format!("CUDA {all} cannot compile sm_{}", arch.target),
            "leave it out of --archs; another toolkit's variant can be added to the config later"
        ));
    }
    Ok(toolkits)
}

/// Two, unless each arch is a whole compile or the crates allow only one.
fn toolkits(needs: &Needs) -> Vec<CudaVersion> {
    let of_a_row = needs.gpu_rows.iter().find_map(|need| need.row.toolkit.as_ref()?.parse().ok());
    let pinned = needs.cudarc.as_ref().and_then(|cudarc| cudarc.version);
    let uses_libraries =
        needs.cudarc.as_ref().is_some_and(|cudarc| toolkit_libraries(cudarc).next().is_some());
    let suits = |toolkit: &CudaVersion| match pinned {
        // The driver serves older bindings, but a library of another major version does not.
        Some(pinned) if uses_libraries => toolkit.major == pinned.major.max(LEGACY.major),
        Some(pinned) => toolkit.major >= pinned.major,
        None => needs.known_toolkits.is_empty() || needs.known_toolkits.contains(toolkit),
    };
    if let Some(toolkit) = of_a_row.filter(suits) {
        return vec![toolkit];
    }
    if needs.one_arch_builder().is_none() && [NEWEST, LEGACY].iter().all(suits) {
        return vec![NEWEST, LEGACY];
    }
    let widest = WIDEST.map(|(major, minor)| CudaVersion { major, minor }).into_iter().find(suits);
    vec![widest.unwrap_or(NEWEST).max(pinned.unwrap_or(CudaVersion { major: 0, minor: 0 }))]
}

fn gpu_keys(toolkit: CudaVersion, needs: Option<&Needs>, chosen: &[Arch]) -> Vec<String> {
    let builder = needs.and_then(Needs::one_arch_builder);
    let cudarc = needs.and_then(|needs| needs.cudarc.as_ref());
    let rows = || own_rows(needs.map(|needs| &needs.gpu_rows));
    let of_a_row = rows().map(|need| &need.row.archs).find(|archs| !archs.is_empty());
    let usual: Vec<&str> =
        of_a_row.map_or(ARCHS.into(), |it| it.iter().map(String::as_str).collect());
    let usual = Vec::from_iter(usual.iter().filter_map(|arch| arch.parse().ok()));
    let archs = if chosen.is_empty() { &usual } else { chosen }.iter();
    let archs = archs.filter(|arch| config::compiles(toolkit, arch.target));
    let archs =
        archs.map(|arch| format!("{}{}", arch.target, if arch.with_ptx { "+PTX" } else { "" }));

    let mut lines = vec![
        format!("toolkit: \"{toolkit}\""),
        format!("archs: [{}]", Vec::from_iter(archs).join(", ")),
    ];
    lines.extend(builder.map(|need| format!("one-per-arch: true # {}", need.reason())));
    let has_nvrtc =
        cudarc.is_some_and(|cudarc| cudarc.libraries.iter().any(|library| library.name == "nvrtc"));
    if (builder.is_some() || has_nvrtc) && toolkit.ptx_floor() > toolkit.sass_floor() {
        lines.push(format!(
            "min-driver: {} # an older one cannot compile this toolkit's PTX",
            toolkit.ptx_floor()
        ));
    } else if let Some(floor) = rows().filter_map(|need| need.row.min_driver).max()
        && Branch(floor) > toolkit.sass_floor()
    {
        lines.push(format!("min-driver: {floor} # an older one cannot load all of its GPU code"));
    }
    let mut section = Section::default();
    rows().for_each(|need| section.add(need));
    match needs {
        Some(needs) if !needs.gpu_features.is_empty() => {
            section.cargo.push(format!("features: {:?}", needs.gpu_features));
        }
        Some(needs) if needs.has_cpu_build && rows().next().is_none() => {
            lines.push("# cargo: { features: [the-feature-that-enables-cuda] }".to_owned())
        }
        _ => {}
    }
    if let Some(cudarc) = cudarc {
        add_libraries(&mut section, cudarc);
    }
    [lines, section.lines()].concat()
}

fn add_libraries(section: &mut Section, cudarc: &Cudarc) {
    if cudarc.linking != Linking::AtRunTime {
        for library in &cudarc.libraries {
            let package = library.package_to_link(cudarc.linking == Linking::Static);
            section.add_package(&package, &package);
        }
        return;
    }
    let mut optional = Vec::new();
    for library in toolkit_libraries(cudarc) {
        section.add_package(library.package(), library.package());
        if section.libraries.insert(format!("\"lib{}.so.*\"", library.name)) {
            optional.push(library.name);
        }
    }
    if !optional.is_empty() {
        let names = optional.join(", ");
        section
            .comments
            .insert(format!("cudarc can load {names}. Delete what your program never calls."));
    }
}

fn may_differ(needs: Option<&Needs>, has_two_toolkits: bool) -> Vec<String> {
    // The CPU variant gets another build of these.
    let rebuilt = own_rows(needs.map(|needs| &needs.cpu_rows)).flat_map(Need::packages);
    let mut patterns = IndexSet::<String>::from_iter(rebuilt.map(|spec| spec.package));
    if !has_two_toolkits {
        return patterns.into_iter().collect();
    }
    patterns.insert("cuda-*".to_owned());
    let cudarc = needs.and_then(|needs| needs.cudarc.as_ref());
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
