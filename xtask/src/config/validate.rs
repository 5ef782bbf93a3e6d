//! Merges the shared settings into each variant, and checks what no single value can.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use archfit::catalog::GpuSupport;
use archfit::gpu::{ArchList, CudaVersion, Target};
use indexmap::IndexMap;

use super::naming::{ArchEntry, Naming};
use super::platforms::{self, View};
use super::spec::with_defaults;
use super::values::{Arch, Text, User};
use super::{Cargo, Config, ImageSettings, Stamp, Variant, schema, toolkits, tools};
use crate::support::yaml::Document;

const DEFAULT_USER: User = User { uid: 1000, gid: 1000 };
const PLACEHOLDERS: [&str; 4] =
    ["${prefix}", "${variant-prefix}", "${build-prefix}", "${workspace}"];

pub(super) fn resolve(document: &Document, file: schema::File) -> Result<Config> {
    let mut variants: Vec<Variant> = Vec::new();
    // The key under `variants` that each came from.
    let mut keys: HashMap<String, String> = HashMap::new();
    for (name, own) in &file.variants {
        for variant in expand(document, &file, &name.0, own)? {
            let key = keys.entry(variant.name.clone()).or_insert_with(|| name.0.clone());
            if *key != name.0 || variants.iter().any(|other| other.key() == variant.key()) {
                let message = format!("two variants are called `{}`", variant.key());
                return Err(document.error(&["variants", &name.0], message, "rename one of them"));
            }
            check_merged(document, &file, &name.0, &variant)?;
            super::per_arch::check(document, &name.0, own, &variant)?;
            variants.push(variant);
        }
    }
    tools::assign(document, &file, &mut variants)?;
    if variants.is_empty() {
        return Err(document.error(
            &["variants"],
            "there is no variant",
            "add one, such as `cpu: {}`",
        ));
    }
    let version = file.version.map(|version| version.0);
    if let Some(version) =
        version.as_ref().filter(|version| semver::Version::parse(version).is_err())
    {
        return Err(document.error(
            &["version"],
            format!("`{version}` is not SemVer"),
            "write it like \"1.2.0\"",
        ));
    }
    if file.tags.is_empty() {
        return Err(document.error(&["tags"], "there is no tag", "add one, such as \"{version}\""));
    }
    let config = Config {
        repository: file.repository.0,
        version,
        tags: file.tags,
        other_tags: Vec::new(),
        may_differ: file.may_differ,
        toolchain_crates: file.toolchain_crates,
        variants,
    };
    let stamp = Stamp::of_any_commit(config.version.as_deref().unwrap_or("1.2.3"));
    if let Some((variant, problem)) = config.tag_problem(stamp) {
        let at = ["variants", &keys[&variant.name], "suffix"];
        return Err(document.error(&at, problem.message(), problem.hint()));
    }
    Ok(config)
}

/// The images that one key under `variants` stands for. Those of one name are neighbours.
fn expand(
    document: &Document,
    file: &schema::File,
    name: &str,
    own: &schema::Variant,
) -> Result<Vec<Variant>> {
    let mut by_name: IndexMap<String, (Option<Target>, Vec<Variant>)> = IndexMap::new();
    for view in platforms::views(file, name, own) {
        for (entry, gpu) in gpu_support(document, name, &view)? {
            let mut variant =
                merge(file, &view, Naming::new(document, name, &view.own, entry)?, gpu);
            if let Some(entry) = entry {
                entry.apply(document, name, &mut variant)?;
            }
            let arch = entry.map(|entry| entry.arch.target);
            let (_, same_name) = by_name.entry(variant.name.clone()).or_insert((arch, Vec::new()));
            if same_name.iter().any(|it| {
                (&it.prefix, &it.suffix) != (&variant.prefix, &variant.suffix)
                    && it.target != variant.target
            }) {
                let message = format!("the platforms of `{}` have different tags", variant.name);
                let hint = "give that arch the same `prefix` and `suffix` on each";
                return Err(document.error(&["variants", name, "platforms"], message, hint));
            }
            same_name.push(variant);
        }
    }
    // Newest first, so that a GPU is sent to the variant that was compiled closest to it.
    by_name.sort_by(|_, (one, _), _, (other, _)| other.cmp(one));
    Ok(by_name.into_values().flat_map(|(_, variants)| variants).collect())
}

/// One item, or one for each arch.
fn gpu_support<'a>(
    document: &Document,
    name: &str,
    View { own, archs_at, .. }: &'a View,
) -> Result<Vec<(Option<&'a ArchEntry>, Option<GpuSupport>)>> {
    let archs_at: Vec<&str> = archs_at.iter().map(String::as_str).collect();
    let error = |key: &str, message: &str, hint: &str| match key {
        "archs" => document.error(&archs_at, message, hint),
        _ => document.error(&["variants", name, key], message, hint),
    };
    let (toolkit, entries) = match (own.toolkit, own.archs.as_deref()) {
        (Some(toolkit), Some(archs @ [_, ..])) => (toolkit.0, archs),
        (Some(_), _) => {
            return Err(error(
                "archs",
                "a variant with a toolkit needs archs",
                "list them, like [80, 90+PTX]",
            ));
        }
        (None, None) if own.kernels.is_empty() && own.min_driver.is_none() && !own.one_per_arch => {
            return Ok(vec![(None, None)]);
        }
        (None, _) => {
            return Err(error(
                "archs",
                "GPU settings need a toolkit",
                "add one, like `toolkit: \"13.0\"`",
            ));
        }
    };
    let Some(known) = toolkits::targets(toolkit) else {
        let message = format!("conda-forge has no nvcc for CUDA {toolkit}");
        return Err(error("toolkit", &message, "use 12.0 to 12.6, 12.8, 12.9, or 13.0 and later"));
    };
    let archs: Vec<Arch> = entries.iter().map(|entry| entry.arch).collect();
    for (index, arch) in archs.iter().enumerate() {
        let position = index.to_string();
        let path = [&archs_at[..], &[&position]].concat();
        if !toolkits::compiles(toolkit, arch.target) {
            let message = format!("CUDA {toolkit} cannot compile sm_{}", arch.target);
            return Err(document.error(&path, message, arch_hint(arch.target, &known)));
        }
        if archs[..index].iter().any(|earlier| earlier.target == arch.target) {
            return Err(document.error(
                &path,
                format!("{} is listed twice", arch.target),
                "keep one",
            ));
        }
    }

    let support = |archs: &[Arch]| {
        let list = ArchList {
            sass: archs.iter().map(|arch| arch.target).collect(),
            ptx: archs.iter().filter(|arch| arch.with_ptx).map(|arch| arch.target).collect(),
        };
        let mut support = GpuSupport::new(toolkit, list);
        support.min_driver =
            support.min_driver.max(own.min_driver.map_or(support.min_driver, |driver| driver.0));
        support.ptx_min_driver = support.ptx_min_driver.max(support.min_driver);
        Some(support)
    };
    if !own.one_per_arch {
        return Ok(vec![(None, support(&archs))]);
    }
    Ok(entries.iter().map(|entry| (Some(entry), support(&[entry.arch]))).collect())
}

fn arch_hint(target: Target, known: &[u32]) -> String {
    let known: Vec<String> = known.iter().map(u32::to_string).collect();
    let candidates =
        [(13, 0), (12, 6), (12, 9), (13, 4)].map(|(major, minor)| CudaVersion { major, minor });
    let other = candidates.into_iter().find(|&toolkit| toolkits::compiles(toolkit, target));
    let advice =
        other.map(|toolkit| format!("; put {target} in a variant with toolkit \"{toolkit}\""));
    format!("it compiles {}{}", known.join(", "), advice.unwrap_or_default())
}

fn merge(
    file: &schema::File,
    View { own, target, .. }: &View,
    Naming { name, prefix, suffix }: Naming,
    gpu: Option<GpuSupport>,
) -> Variant {
    let image = merge_image(&file.image, &own.image);
    let mut implied: Vec<String> = Vec::new();
    if let Some(gpu) = &gpu {
        implied.extend(["cuda-nvcc-impl".to_owned(), format!("cuda-version {}.*", gpu.toolkit)]);
    }
    let mut packages = [&own.packages[..], &own.build_packages].concat();
    packages.extend(with_defaults(Vec::new(), &implied));
    if image.ca_certificates == Some(true) {
        packages = with_defaults(packages, &[super::CERTIFICATES.to_owned()]);
    }
    Variant {
        name,
        prefix,
        suffix,
        flavour: own.flavour.clone().map(|name| name.0),
        target: *target,
        shared_packages: Vec::new(),
        packages,
        tools: Vec::new(),
        cargo: merge_cargo(&file.cargo, &own.cargo),
        kernels: if gpu.is_some() { joined(&file.kernels, &own.kernels) } else { Vec::new() },
        libraries: joined(&file.libraries, &own.libraries),
        base: own.base.clone().or_else(|| file.base.clone()),
        image,
        smoke: words(own.smoke.as_ref().or(file.smoke.as_ref())),
        smoke_simulated: own.smoke_simulated.or(file.smoke_simulated),
        smoke_server: own.smoke_server.or(file.smoke_server).unwrap_or(false),
        locks: [&file.locks[..], &own.locks].concat(),
        waivers: [&file.waivers[..], &own.waivers].concat(),
        gpu,
    }
}

fn merge_cargo(shared: &schema::Cargo, own: &schema::Cargo) -> Cargo {
    let profile = own.profile.as_ref().or(shared.profile.as_ref());
    Cargo {
        package: own.package.clone().or_else(|| shared.package.clone()),
        bins: joined(&shared.bins, &own.bins),
        features: joined(&shared.features, &own.features),
        default_features: own.default_features.or(shared.default_features).unwrap_or(true),
        profile: profile.map_or("release", |name| &name.0).to_owned(),
        env: texts(&shared.env, &own.env),
        static_runtime: own.static_runtime.or(shared.static_runtime).unwrap_or(false),
        uses_toolkit: own.uses_toolkit.or(shared.uses_toolkit).unwrap_or(true),
        per_arch: own.per_arch.or(shared.per_arch).unwrap_or(false),
    }
}

fn merge_image(shared: &schema::Image, own: &schema::Image) -> ImageSettings {
    let env = shared.env.iter().chain(&own.env);
    ImageSettings {
        user: own.user.or(shared.user).unwrap_or(DEFAULT_USER),
        workdir: own.workdir.as_ref().or(shared.workdir.as_ref()).map(|path| path.0.clone()),
        entrypoint: words(own.entrypoint.as_ref().or(shared.entrypoint.as_ref())),
        command: words(own.command.as_ref().or(shared.command.as_ref())),
        env: env.map(|(key, value)| (key.clone(), value.clone().map(|text| text.0))).collect(),
        ports: shared.ports.iter().chain(&own.ports).map(|port| port.0.clone()).collect(),
        volumes: shared.volumes.iter().chain(&own.volumes).map(|path| path.0.clone()).collect(),
        labels: texts(&shared.labels, &own.labels),
        healthcheck: own.healthcheck.clone().or_else(|| shared.healthcheck.clone()),
        stop_signal: own
            .stop_signal
            .as_ref()
            .or(shared.stop_signal.as_ref())
            .map(|text| text.0.clone()),
        files: [&shared.files[..], &own.files].concat(),
        tools: [&shared.tools[..], &own.tools].concat(),
        ca_certificates: own.ca_certificates.or(shared.ca_certificates),
        time_zones: own.time_zones.or(shared.time_zones).unwrap_or(true),
        max_size: own.max_size.or(shared.max_size),
    }
}

fn check_merged(
    document: &Document,
    file: &schema::File,
    key: &str,
    variant: &Variant,
) -> Result<()> {
    let fatbins = variant.fatbins();
    for (index, (fatbin, source)) in fatbins.iter().enumerate() {
        let Some(source) = source else { continue };
        let message = if fatbins[..index].iter().any(|(other, _)| other == fatbin) {
            format!("{source} would be a second {fatbin} in the pack")
        } else if source.contains(|c: char| c.is_control() || "\"\\$`".contains(c)) {
            format!(
                "{source:?} has a quote, a backslash, a $ or a control character, which nvcc cannot be given"
            )
        } else {
            continue;
        };
        let is_shared = file.kernels.iter().any(|shared| shared == source);
        let path = if is_shared { &["kernels"][..] } else { &["variants", key, "kernels"] };
        return Err(document.error(path, message, "rename the source file"));
    }
    let settings =
        variant.cargo.env.iter().map(|(name, value)| (vec!["cargo", "env", name], value));
    let sources = variant.image.files.iter().filter(|file| file.made_by().is_none());
    let sources = sources.map(|file| (vec!["image", "files"], &file.from));
    for (path, value) in settings.chain(sources) {
        if PLACEHOLDERS
            .iter()
            .fold(value.clone(), |rest, known| rest.replace(known, ""))
            .contains("${")
        {
            let is_shared = file.cargo.env.values().any(|text| text.0 == *value)
                || file.image.files.iter().any(|file| file.from == *value);
            let path = if is_shared { path } else { [&["variants", key][..], &path].concat() };
            let hint = format!(
                "there are {}, and a `from` can start with {}CRATE}}",
                PLACEHOLDERS.join(", "),
                super::OUT_DIR
            );
            return Err(document.error(
                &path,
                format!("`{value}` has an unknown placeholder"),
                hint,
            ));
        }
    }
    if variant.smoke_server && variant.smoke.is_empty() && variant.image.healthcheck.is_none() {
        let at = ["variants", key, "smoke-server"];
        let at = if file.smoke_server == Some(true) { &at[2..] } else { &at };
        let message = "nothing says when the server is ready";
        return Err(document.error(at, message, "add `smoke` or `image.healthcheck`"));
    }
    let is_bad = |name: &&String| name.is_empty() || name.contains(['=', '\0']);
    if let Some(name) = variant.image.env.keys().chain(variant.cargo.env.keys()).find(is_bad) {
        let message = format!("`{name}` is not a variable's name");
        return Err(document.error(&["variants", key], message, "write each one as `NAME: value`"));
    }
    Ok(())
}

fn joined(shared: &[String], own: &[String]) -> Vec<String> {
    let all: indexmap::IndexSet<&String> = shared.iter().chain(own).collect();
    all.into_iter().cloned().collect()
}

fn words(list: Option<&Vec<Text>>) -> Vec<String> {
    list.into_iter().flatten().map(|text| text.0.clone()).collect()
}

fn texts(
    shared: &BTreeMap<String, Text>,
    own: &BTreeMap<String, Text>,
) -> BTreeMap<String, String> {
    shared.iter().chain(own).map(|(key, value)| (key.clone(), value.0.clone())).collect()
}
