//! A report as text: the verdict for each GPU first, and the details on request.

use std::collections::{BTreeMap, HashMap};

use super::question::Question;
use super::report::{Reason, Report, Row, Verdict};
use crate::gpu::Branch;
use crate::gpu_code::{Support, Tally};
use crate::text::{file_name, join, printable};

/// Without `--details`, no list is longer than this.
const MOST_LINES: usize = 5;

impl Report {
    /// What `inspect` prints. Names from the files cannot steer a terminal.
    pub fn to_text(&self, question: &Question) -> String {
        let has_no_code = self.generations.iter().all(|row| row.verdict == Verdict::NoGpuCode);
        let lead = if has_no_code { "no GPU code found".to_owned() } else { self.table(question) };
        let notes = self.notes.iter().map(|note| format!("note: {}", printable(note)));
        let platform = self.platform.as_ref().map(|it| format!("platform: {}", printable(it)));
        let sections = [
            platform.unwrap_or_default(),
            lead,
            self.file_list(question),
            join(notes, "\n"),
            self.skipped_list(question),
        ];
        join(sections.iter().filter(|section| !section.is_empty()), "\n\n")
    }

    fn table(&self, question: &Question) -> String {
        let mut table =
            vec![["GPU", "verdict", "driver", "limited by"].map(str::to_owned).to_vec()];
        let mut name_counts: HashMap<&str, usize> = HashMap::new();
        for file in &self.files {
            *name_counts.entry(file_name(&file.path)).or_default() += 1;
        }
        let short_name = |path: &str| match name_counts.get(file_name(path)) {
            Some(2..) => path.to_owned(),
            _ => file_name(path).to_owned(),
        };
        for row in &self.generations {
            let gpu = format!("{} {}", row.gpu, row.gpu.generation().unwrap_or_default().0);
            let mut cells = [gpu, row.verdict.to_string(), drivers(row)];
            for line in limits(row, question, short_name) {
                table.push(std::mem::take(&mut cells).into_iter().chain([line]).collect());
            }
        }
        align(&table)
    }

    fn file_list(&self, question: &Question) -> String {
        if !question.details && self.files.len() > MOST_LINES {
            return format!("{} files hold GPU code; --details lists them", self.files.len());
        }
        let mut lines = Vec::new();
        for (index, file) in self.files.iter().enumerate() {
            lines.push(printable(&file.path));
            lines.push(format!("    {}, containers: {}", file.targets(), file.containers));
            if question.details {
                let mut gpus_by_cell: BTreeMap<_, Vec<_>> = BTreeMap::new();
                for row in &self.generations {
                    let tally = &row.files[index];
                    gpus_by_cell.entry((tally.support, cell(tally))).or_default().push(row.gpu);
                }
                let line = |((_, cell), gpus)| format!("    {}: {cell}", join(gpus, " "));
                lines.extend(gpus_by_cell.into_iter().map(line));
            }
        }
        lines.join("\n")
    }

    fn skipped_list(&self, question: &Question) -> String {
        let mut skipped: Vec<_> = self.skipped.iter().collect();
        skipped.sort_by_key(|skipped| !skipped.may_hide_code);
        let shown = if question.details { skipped.len() } else { skipped.len().min(MOST_LINES) };
        let mut lines: Vec<String> = skipped[..shown]
            .iter()
            .map(|skipped| printable(&format!("skipped {}: {}", skipped.path, skipped.reason)))
            .collect();
        if shown < skipped.len() {
            lines.push(format!("skipped {} more; --details lists them", skipped.len() - shown));
        }
        lines.join("\n")
    }
}

/// The last column of a row: at least one line.
fn limits(row: &Row, question: &Question, short_name: impl Fn(&str) -> String) -> Vec<String> {
    if row.reasons.is_empty() {
        let is_gpus_own = row.gpu.capability().and_then(Branch::first_for) > row.min_driver;
        return vec![match row.limited_by.as_deref() {
            Some(_) if is_gpus_own => "the GPU's first driver".to_owned(),
            Some(path) => printable(&short_name(path)),
            None => String::new(),
        }];
    }
    let sentence = |reason: &Reason| {
        let file = reason.file.as_deref().map(&short_name);
        printable(&Reason { file, ..reason.clone() }.to_string())
    };
    let most = match (question.details, question.gpus.is_empty()) {
        (true, _) => usize::MAX,
        (false, true) => 1,
        (false, false) => MOST_LINES,
    };
    let mut lines: Vec<String> = row.reasons.iter().take(most).map(sentence).collect();
    if let (Some(last), more @ 1..) = (lines.last_mut(), row.reasons.len().saturating_sub(most)) {
        *last += &format!(" (and {more} more)");
    }
    lines
}

/// The drivers that serve both the code and the GPU.
fn drivers(row: &Row) -> String {
    let Some(gpu) = row.gpu.capability() else { return "-".to_owned() };
    let Some(floor) = row.min_driver else {
        return if row.verdict == Verdict::Yes { "unknown" } else { "-" }.to_owned();
    };
    let floor = Branch::first_for(gpu).map_or(floor, |first| first.max(floor));
    match Branch::last_for(gpu) {
        Some(last) if last < floor => "-".to_owned(),
        Some(last) if last == floor => floor.to_string(),
        Some(last) => format!("{floor} to {last}"),
        None => format!("{floor}+"),
    }
}

fn cell(&Tally { support, matching, native, total, min_driver, .. }: &Tally) -> String {
    let form = if native == 0 { "PTX" } else { "machine code" };
    let driver = min_driver.map_or(String::new(), |floor| format!(", driver {floor}+"));
    match support {
        Support::None => "no code".to_owned(),
        Support::Unchecked => "no kernels".to_owned(),
        Support::Doubtful => format!("doubtful, with only strays in {matching} of {total}"),
        Support::Partial | Support::Full => format!("{form}, {matching} of {total}{driver}"),
    }
}

/// Rows of cells as aligned text.
#[doc(hidden)]
pub fn align(rows: &[Vec<String>]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &Vec<String>| {
        let padded = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width - cell.chars().count())
        };
        join(row.iter().zip(&widths).map(padded), "  ").trim_end().to_owned()
    };
    join(rows.iter().map(line), "\n")
}
