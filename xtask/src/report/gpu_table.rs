//! The table of GPU generations against variants, with the driver that each needs.

use std::collections::BTreeMap;

use archfit::catalog::{Catalog, Variant};
use archfit::cpu::Platform;
use archfit::gpu::{Branch, Capability, FUTURE_GPU, Fit, Generation};
use archfit::inspect::Verdict;
use serde::Serialize;

use crate::platform::System;
use crate::support::quote::as_code;

const UNKNOWN_NOTE: &str =
    "Whether a Jetson runs code that was compiled for another GPU is unknown until a kernel runs.";

#[derive(Serialize)]
pub struct Row {
    platform: Platform,
    generation: &'static str,
    /// `None` for GPUs that are still to come.
    pub capability: Option<Capability>,
    examples: &'static str,
    /// By GPU variant. `None` where it has no code, or none that is known to fit.
    pub min_driver: BTreeMap<String, Option<Branch>>,
    /// By GPU variant, where the answer is `partly` or `unknown`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub caveats: BTreeMap<String, Verdict>,
}

/// The variants of one flavour that have an image for one platform.
struct Table {
    platform: Platform,
    catalog: Catalog,
    /// Whether it says what platform it is for. Where there is only amd64, none does.
    is_named: bool,
}

pub fn rows(catalog: &Catalog) -> Vec<Row> {
    tables(catalog).iter().flat_map(Table::rows).collect()
}

pub fn text(catalog: &Catalog) -> String {
    if catalog.variants.iter().all(|variant| variant.gpu.is_none()) {
        return "No variant is for a GPU.".to_owned();
    }
    let mut sections = Vec::new();
    for flavour in catalog.flavours() {
        for table in tables(&catalog.for_flavour(flavour)) {
            let heading =
                if table.is_named { format!("{}\n", table.platform) } else { String::new() };
            sections.push(
                heading
                    + &archfit::inspect::align(&table.cells(&table.rows(), |it| it.name.clone())),
            );
            sections.extend(table.has_unknown().then(|| UNKNOWN_NOTE.to_owned()));
        }
    }
    sections.join("\n\n")
}

/// One table for each flavour and platform.
pub fn markdown(catalog: &Catalog) -> String {
    let section = |flavour: Option<&str>| {
        let heading = flavour.map(|name| format!("The `{name}` flavour:\n\n")).unwrap_or_default();
        let own = catalog.for_flavour(flavour);
        if let Some(cpu) = own.variants.first()
            && own.variants.iter().all(|variant| variant.gpu.is_none())
        {
            return format!("{heading}Pull `{}`. It uses no GPU.\n", cpu.tag());
        }
        let tables = tables(&own);
        heading
            + &Vec::from_iter(tables.iter().map(|table| table.markdown(&table.rows()))).join("\n")
    };
    Vec::from_iter(catalog.flavours().into_iter().map(section)).join("\n")
}

/// One table for `platform`, with each row as `fill` leaves it.
pub fn filled(
    catalog: &Catalog,
    platform: Platform,
    fill: impl FnMut(&mut Row),
) -> (Vec<Row>, String) {
    let table = Table { platform, catalog: catalog.clone(), is_named: platform != Platform::Amd64 };
    let mut rows = table.rows();
    rows.iter_mut().for_each(fill);
    let markdown = table.markdown(&rows);
    (rows, markdown)
}

/// The sentences below a table.
pub(super) fn what_to_pull(catalog: &Catalog) -> String {
    let mut text = "\nPull the first tag that fits your GPU and driver.".to_owned();
    if let Some(cpu) = catalog.variants.iter().find(|variant| variant.gpu.is_none()) {
        text += &format!(" With no GPU, or none that fits, pull {}.", as_code(cpu.tag()));
    }
    text
}

pub(super) fn heading(tag: &str) -> String {
    as_code(tag).replace('|', "\\|")
}

/// The first row is the head.
pub(super) fn markdown_rows(mut rows: Vec<Vec<String>>) -> String {
    rows.insert(1, vec!["---".to_owned(); rows[0].len()]);
    rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect()
}

fn tables(catalog: &Catalog) -> Vec<Table> {
    let is_named = catalog.variants.iter().any(|variant| !variant.platforms.is_empty());
    let table = |System { platform, .. }| Table {
        platform,
        catalog: catalog.for_platform(platform),
        is_named,
    };
    System::ALL.into_iter().map(table).filter(|table| !table.catalog.variants.is_empty()).collect()
}

impl Table {
    fn gpu_variants(&self) -> impl Iterator<Item = &Variant> {
        self.catalog.variants.iter().filter(|variant| variant.gpu.is_some())
    }

    fn rows(&self) -> Vec<Row> {
        let known = Generation::on(self.platform)
            .iter()
            .map(|it| (it.name, Some(it.capability), it.examples));
        let mut rows = Vec::new();
        for (generation, capability, examples) in known.chain([("Newer", None, "through PTX")]) {
            let gpu = capability.unwrap_or(FUTURE_GPU);
            let (mut min_driver, mut caveats) = (BTreeMap::new(), BTreeMap::new());
            for variant in self.gpu_variants() {
                let is_unknown = is_unknown(variant, gpu);
                let floor = if is_unknown { None } else { variant.driver_needed(gpu) };
                min_driver.insert(variant.name.clone(), floor);
                caveats.extend(is_unknown.then(|| (variant.name.clone(), Verdict::Unknown)));
            }
            rows.push(Row {
                platform: self.platform,
                generation,
                capability,
                examples,
                min_driver,
                caveats,
            });
        }
        rows
    }

    fn has_unknown(&self) -> bool {
        self.rows().iter().any(|row| !row.caveats.is_empty())
    }

    fn markdown(&self, rows: &[Row]) -> String {
        let mut text =
            if self.is_named { format!("On `{}`:\n\n", self.platform) } else { String::new() };
        text += &markdown_rows(self.cells(rows, |variant| heading(variant.tag())));
        text += &what_to_pull(&self.catalog);
        if self.has_unknown() {
            text += &format!(" {UNKNOWN_NOTE}");
        }
        text + "\n"
    }

    /// Neighbouring rows of one generation are joined where they say the same.
    fn cells(&self, rows: &[Row], heading: impl Fn(&Variant) -> String) -> Vec<Vec<String>> {
        let head = ["GPU", "Capability", "For example"]
            .map(str::to_owned)
            .into_iter()
            .chain(self.gpu_variants().map(heading));
        let mut table: Vec<Vec<String>> = vec![head.collect()];
        for group in rows.chunk_by(|a, b| {
            (a.generation, &a.min_driver, &a.caveats) == (b.generation, &b.min_driver, &b.caveats)
        }) {
            let first = &group[0];
            let capabilities: Vec<String> =
                group.iter().filter_map(|row| Some(row.capability?.to_string())).collect();
            let examples: Vec<&str> = group.iter().map(|row| row.examples).collect();
            let last = first.capability.and_then(Branch::last_for);
            let driver = |variant: &Variant| match (first.min_driver[&variant.name], last) {
                (None, _) => "no".to_owned(),
                (Some(floor), Some(last)) => format!("driver {floor} to {last}"),
                (Some(floor), None) => format!("driver {floor}+"),
            };
            let cell = |variant: &Variant| match first.caveats.get(&variant.name) {
                None => driver(variant),
                Some(Verdict::Partly) => format!("partly, {}", driver(variant)),
                Some(verdict) => verdict.to_string(),
            };
            let labels =
                [first.generation.to_owned(), capabilities.join(", "), examples.join(", ")];
            table.push(labels.into_iter().chain(self.gpu_variants().map(cell)).collect());
        }
        table
    }
}

/// The audit and the smoke test hold an image against a Jetson only if it names that arch.
fn is_unknown(variant: &Variant, gpu: Capability) -> bool {
    variant.gpu.as_ref().is_some_and(|support| {
        let is_named = support.archs.sass.iter().any(|target| target.capability == gpu);
        gpu.is_jetson() && !is_named && support.archs.fit(gpu) != Fit::No
    })
}
