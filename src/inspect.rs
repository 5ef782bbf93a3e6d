//! Answers "will this run on my GPU?" for a set of files, as text or JSON.

use std::fmt::Write;

use serde::Serialize;

use crate::arch::{ArchList, Capability, join};
use crate::cards::GENERATIONS;
use crate::driver::Branch;
use crate::gpu_code::{Coverage, GpuCode, Support};
pub use crate::mapping::scan_file;

/// The GPU code of several files. Files with none are left out.
#[derive(Debug, Default)]
pub struct Inspection {
    files: Vec<(String, GpuCode)>,
}

/// The machine to hold the files against.
#[derive(Clone, Debug, Default, clap::Args)]
#[non_exhaustive]
pub struct Machine {
    /// A GPU, as 8.6, sm_86 or a name such as "GTX 1080"; repeat it for several
    #[arg(long = "gpu", value_name = "GPU", value_parser = crate::cards::lookup)]
    pub gpus: Vec<Capability>,

    /// The driver's version, such as 550 or 550.144.03
    #[arg(long, value_name = "VERSION", requires = "gpus")]
    pub driver: Option<Branch>,
}

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    files: Vec<FileReport<'a>>,
    generations: Vec<Row<'a>>,
    problems: Vec<String>,
}

#[derive(Serialize)]
struct FileReport<'a> {
    path: &'a str,
    containers: usize,
    #[serde(flatten)]
    archs: ArchList,
}

/// One GPU against all files.
#[derive(Serialize)]
struct Row<'a> {
    capability: Capability,
    runs: bool,
    min_driver: Option<Branch>,
    /// The file that has no code for the GPU, or else the one that sets `min_driver`.
    limited_by: Option<&'a str>,
    files: Vec<Coverage>,
}

impl Inspection {
    pub fn add(&mut self, path: String, code: GpuCode) {
        if !code.is_empty() {
            self.files.push((path, code));
        }
    }

    fn row(&self, capability: Capability) -> Row<'_> {
        let files: Vec<Coverage> =
            self.files.iter().map(|(_, code)| code.coverage(capability)).collect();
        let named = || self.files.iter().map(|(path, _)| path.as_str()).zip(&files);
        let lacking = named().find(|(_, coverage)| coverage.support == Support::None);
        let floor = named().filter_map(|(path, coverage)| Some((coverage.min_driver?, path))).max();
        Row {
            capability,
            runs: lacking.is_none(),
            min_driver: floor.filter(|_| lacking.is_none()).map(|(branch, _)| branch),
            limited_by: lacking.map(|(path, _)| path).or(floor.map(|(_, path)| path)),
            files,
        }
    }

    /// Why files cannot run on `machine`. Empty if all can.
    pub fn problems(&self, machine: &Machine) -> Vec<String> {
        let mut problems = Vec::new();
        for (path, code) in &self.files {
            for &gpu in &machine.gpus {
                let coverage = code.coverage(gpu);
                if coverage.support == Support::None {
                    problems.push(format!("{path} has no code for {gpu}"));
                } else if let (Some(floor), Some(driver)) = (coverage.min_driver, machine.driver)
                    && driver < floor
                {
                    problems.push(format!("{path} needs driver {floor} on {gpu}, not {driver}"));
                }
            }
        }
        problems
    }

    pub fn to_json(&self, machine: &Machine) -> serde_json::Result<String> {
        let files = self.files.iter().map(|(path, code)| FileReport {
            path,
            containers: code.containers.len(),
            archs: code.archs(),
        });
        serde_json::to_string_pretty(&Report {
            schema: 1,
            files: files.collect(),
            generations: rows_for(machine).into_iter().map(|gpu| self.row(gpu)).collect(),
            problems: self.problems(machine),
        })
    }

    pub fn to_text(&self, machine: &Machine) -> String {
        if self.files.is_empty() {
            return "no GPU code found".to_owned();
        }
        let mut text = String::new();
        for (number, (path, code)) in (1..).zip(&self.files) {
            let count = code.containers.len();
            let _ = writeln!(text, "[{number}] {path}\n    {}, containers: {count}", code.archs());
        }
        let numbers = (1..=self.files.len()).map(|number| format!("[{number}]"));
        let mut table = vec![["GPU".to_owned()].into_iter().chain(numbers).collect::<Vec<_>>()];
        table[0].push("all files".to_owned());
        table.extend(rows_for(machine).into_iter().map(|gpu| self.row(gpu).cells()));
        text += &format!("\n{}", align(&table));
        for problem in self.problems(machine) {
            text += &format!("\nerror: {problem}");
        }
        text
    }
}

impl Row<'_> {
    fn cells(&self) -> Vec<String> {
        let generation =
            GENERATIONS.iter().find(|generation| generation.capability == self.capability);
        let name = generation.map_or("", |generation| generation.name);
        let cell = |&Coverage { support, matching, native, total, .. }: &Coverage| match support {
            Support::None => "no".to_owned(),
            Support::Doubtful => format!("doubtful ({matching} of {total}, PTX)"),
            Support::Partial => format!("{matching} of {total}"),
            Support::Unchecked => "no kernels".to_owned(),
            Support::Full if native == 0 => "PTX".to_owned(),
            Support::Full => "yes".to_owned(),
        };
        let file = self.limited_by.unwrap_or_default().rsplit('/').next().unwrap_or_default();
        let verdict = match self.min_driver {
            _ if !self.runs => format!("no ({file})"),
            Some(floor) => format!("driver {floor}+ ({file})"),
            None => "yes".to_owned(),
        };
        let label = format!("{} {name}", self.capability);
        [label].into_iter().chain(self.files.iter().map(cell)).chain([verdict]).collect()
    }
}

fn rows_for(machine: &Machine) -> Vec<Capability> {
    if machine.gpus.is_empty() {
        GENERATIONS.iter().map(|generation| generation.capability).collect()
    } else {
        machine.gpus.clone()
    }
}

/// Rows of cells as aligned text.
#[doc(hidden)]
pub fn align(rows: &[Vec<String>]) -> String {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!("{cell:0$}", width(column)));
        join(cells, "  ").trim_end().to_owned()
    };
    join(rows.iter().map(line), "\n")
}
