//! Writes the table in docs/crates.md from the crate table.

use std::path::Path;

use anyhow::{Context, Result};
use archfit_xtask::internals::crate_table::{ROWS, Row, Scope, Unmet};
use archfit_xtask::internals::files;

const PAGE: &str = "docs/crates.md";
/// All that follows it is generated.
const MARKER: &str = "<!-- `cargo xtask crates-page` writes the rest. -->\n";

pub(super) fn run(root: &Path) -> Result<()> {
    files::write(&root.join(PAGE), current(root)?.as_bytes())
}

fn current(root: &Path) -> Result<String> {
    let old = std::fs::read_to_string(root.join(PAGE))?;
    let (prose, _) = old.split_once(MARKER).with_context(|| format!("{PAGE} lacks {MARKER}"))?;
    let head = "| Crate | Why | Variants | What it gets | Without that |\n|---|---|---|---|---|\n";
    Ok(format!("{prose}{MARKER}\n{head}{}", String::from_iter(ROWS.iter().map(line))))
}

fn line(row: &Row) -> String {
    let with = row.with.iter().map(|feature| format!(" with `{feature}`"));
    let without = row.without.iter().map(|feature| format!(" without `{feature}`"));
    let crates = row.crates.join(", ") + &String::from_iter(with.chain(without));
    let scope = match row.scope {
        Scope::All => "top level",
        Scope::Each => "each",
        Scope::Gpu => "GPU",
    };
    let mut unmet = match row.unmet {
        _ if row.switch.is_some() => "error, or a warning beside other GPU code",
        _ if !row.has_settings() => "",
        Unmet::Unchecked => "not checked",
        Unmet::Warning => "warning",
        Unmet::Error => "error",
    }
    .to_owned();
    if !row.unless.is_empty() {
        unmet += &format!(", unless you set `{}`", row.unless.join("` or `"));
    }
    format!("| {crates} | It {}. | {scope} | {} | {unmet} |\n", row.why, gets(row).join("<br>"))
}

fn gets(row: &Row) -> Vec<String> {
    let mut parts = Vec::new();
    let mut add = |start: &str, items: Vec<String>, end: &str| {
        parts.extend((!items.is_empty()).then(|| format!("{start}{}{end}", items.join(", "))));
    };
    let pairs = row.env.iter().map(|(name, value)| format!("{name}: {value:?}"));
    add("`packages: [", row.packages.clone(), "]`");
    add("`cargo.env: { ", pairs.collect(), " }`");
    add("`libraries: [", row.libraries.clone(), "]`");
    add("`image.files: [", row.files.iter().map(ToString::to_string).collect(), "]`");
    let releases = row.releases.iter().map(|(version, release)| format!("{release} for {version}"));
    add("`{release}` is ", releases.collect(), "");
    add(
        "`{release}` is the number of the highest `",
        row.release_feature.iter().cloned().collect(),
        "` feature",
    );
    add(
        "`cargo.features: [CRATE/",
        row.switch.iter().cloned().collect(),
        "]`, unless a feature of yours turns it on",
    );
    add("`toolkit: \"", row.toolkit.iter().cloned().collect(), "\"`");
    add("`archs: [", row.archs.clone(), "]`");
    add("`one-per-arch: ", row.one_per_arch.then(|| "true".to_owned()).into_iter().collect(), "`");
    add("`init` leaves out ", row.does_without.clone(), ", which cudarc could load");
    add("`min-driver: ", row.min_driver.iter().map(u32::to_string).collect(), "`");
    add(
        "`check` knows that it adds an `a` to ",
        row.narrows.iter().map(u32::to_string).collect(),
        "",
    );
    let switches = row.cpu_features.keys().map(|name| format!("`{name}`"));
    add("The image needs that CPU level. To lower it, set ", switches.collect(), " to `OFF`");
    add("Programs are linked to `", row.keep_linked.iter().cloned().collect(), "`");
    parts
}

#[cfg(test)]
mod tests {
    use archfit::gpu::CudaVersion;
    use archfit_xtask::config::{Arch, Spec};
    use archfit_xtask::internals::crate_table::{RELEASE, ROWS};

    #[test]
    fn the_page_is_current() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let page = std::fs::read_to_string(root.join(super::PAGE)).unwrap();
        assert!(page == super::current(&root).unwrap(), "run `cargo xtask crates-page`");
    }

    #[test]
    fn a_config_can_hold_every_row() {
        for row in ROWS.iter() {
            assert!(!row.crates.is_empty() && !row.why.is_empty());
            let has_release = !row.releases.is_empty() || row.release_feature.is_some();
            for text in &row.packages {
                assert!(has_release || !text.contains(RELEASE), "{text}");
                Spec::new(&text.replace(RELEASE, "1")).unwrap();
            }
            assert!(row.archs.iter().all(|arch| arch.parse::<Arch>().is_ok()), "{:?}", row.archs);
            assert!(row.toolkit.iter().all(|toolkit| toolkit.parse::<CudaVersion>().is_ok()));
        }
    }
}
