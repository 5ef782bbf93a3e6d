//! Answers "will this run on my GPU?" for files, folders and packages.
//!
//! ```no_run
//! use archfit::inspect::{Inspection, Question, Verdict};
//!
//! let mut inspection = Inspection::default();
//! inspection.read("torch-2.8.0-cp312-cp312-manylinux_2_28_x86_64.whl".as_ref())?;
//! let question = Question::new(vec![archfit::gpu::identify("GTX 1080 Ti")?], None);
//! assert_eq!(inspection.report(&question).generations[0].verdict, Verdict::No);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod amd;
mod compilers;
mod distributions;
mod facts;
mod findings;
mod judge;
mod mapping;
mod parts;
mod question;
mod read;
mod render;
mod report;
mod standing;
mod systems;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use crate::binary::gpu_libraries::is_for_developers;
use crate::gpu::{Chip, Vendor};
use amd::Rocm;
use distributions::Distributions;
use facts::File;
use findings::Item;
use judge::Case;

pub use findings::{Findings, Skipped};
pub use question::Question;
#[doc(hidden)]
pub use read::{LARGEST_ARCHIVE, MOST_KEPT, TarMember, for_each_tar_member};
pub use render::align;
pub use report::{Cause, FileReport, PtxFloor, Reason, Report, Row, Verdict};

/// What was read of several files, which are judged together.
#[derive(Debug, Default)]
pub struct Inspection {
    files: Vec<File>,
    distributions: Distributions,
    /// Each image's name and platform.
    images: Vec<(String, String)>,
    /// With its target, if it is a link out of its folder.
    skipped: Vec<(Skipped, Option<PathBuf>)>,
    /// The arguments of [`Inspection::read`], with their links followed.
    roots: Vec<PathBuf>,
    /// From the name of a ptxas of Triton's to the path that is used in its place.
    ptxas_paths: BTreeMap<String, String>,
    /// Whether `HSA_XNACK=1` is set.
    has_xnack: bool,
}

impl Inspection {
    /// Reads a file, an archive, a folder, a pipe or, for `-`, standard input. It fails if `path`
    /// cannot be read at all. What cannot be read inside it is listed in [`Report::skipped`].
    pub fn read(&mut self, path: &Path) -> io::Result<()> {
        for (path, item) in read::read_path(path)? {
            self.add_item(path, item);
        }
        self.roots.extend(path.canonicalize());
        Ok(())
    }

    /// Adds a file that was read before.
    pub fn add_findings(&mut self, path: &str, findings: &Findings) {
        for (rest, item) in &findings.items {
            self.add_item(format!("{path}{rest}"), item.clone());
        }
    }

    /// Says that the program is made of these containers of the file at `path`. Each of them must
    /// then have code for the GPU, where a library may choose among its own.
    pub fn add_own_modules(&mut self, path: &str, indexes: Vec<usize>) {
        if let Some(file) = self.files.iter_mut().find(|file| file.path == path) {
            file.own_modules = indexes;
        }
    }

    /// Says that the files are those of an image for `platform`, such as `linux/arm64`.
    pub fn add_image(&mut self, name: String, platform: String) {
        self.images.push((name, platform));
    }

    /// Says that Triton is told to use the file at `path` in place of its own `name`.
    pub fn replace_ptxas(&mut self, name: &str, path: String) {
        self.ptxas_paths.insert(name.to_owned(), path);
    }

    /// Says that `HSA_XNACK=1` is set, so that those of AMD's GPUs that have that mode are in it.
    pub fn turn_xnack_on(&mut self) {
        self.has_xnack = true;
    }

    /// The `.dist-info` folder or the wheel that the file at `path` belongs to.
    pub fn distribution_of<'a>(&'a self, path: &'a str) -> Option<&'a str> {
        self.distributions.of(path).map(|(distribution, _)| distribution)
    }

    fn add_item(&mut self, path: String, item: Item) {
        match item {
            Item::File(facts) => {
                self.files.push(File { path, facts: *facts, own_modules: Vec::new() })
            }
            Item::Installed(names) => self.distributions.add_list(&path, &names),
            Item::Wheel => self.distributions.add_wheel(&path),
            Item::Skipped { reason, may_hide_code } => {
                self.skipped.push((Skipped { path, reason, may_hide_code }, None));
            }
            Item::LinkOut { reason, target } => {
                self.skipped.push((Skipped { path, reason, may_hide_code: false }, Some(target)));
            }
        }
    }

    /// What was not read, or is not judged.
    pub fn skipped(&self) -> Vec<Skipped> {
        let was_read = |target: &PathBuf| self.roots.iter().any(|root| target.starts_with(root));
        let mut list = Vec::new();
        for (mut skipped, target) in self.skipped.iter().cloned() {
            if target.is_some_and(|target| !was_read(&target)) {
                skipped.reason += ", outside the folder; name that too";
                skipped.may_hide_code = true;
            }
            skipped.may_hide_code &= !self.distributions.is_in_tests(&skipped.path);
            list.push(skipped);
        }
        list.extend(self.test_data().map(|path| Skipped {
            path: path.to_owned(),
            reason: "it is test data of a Python package".to_owned(),
            may_hide_code: false,
        }));
        list
    }

    /// The files whose GPU code is not judged, because only a Python package's tests use it.
    fn test_data(&self) -> impl Iterator<Item = &str> {
        self.files.iter().filter(|file| self.is_test_data(file)).map(|file| &*file.path)
    }

    fn is_test_data(&self, File { path, facts, .. }: &File) -> bool {
        facts.binary.is_none() && facts.has_code() && self.distributions.is_in_tests(path)
    }

    /// What every verdict says of Python distributions that were installed over each other.
    pub fn overwrites(&self) -> Vec<Reason> {
        self.distributions.overwrites(&self.files)
    }

    /// The files that decide on `vendor`'s GPUs, and whether they have kernels. Beside its own, the
    /// other vendor's count only in a distribution that has nothing else, and so cannot use the GPU.
    fn subjects<'a>(&self, judged: &[&'a File], vendor: Vendor) -> (Vec<&'a File>, bool) {
        let those = |test: &dyn Fn(&File) -> bool| {
            Vec::from_iter(judged.iter().copied().filter(|file| test(file)))
        };
        let mut own = those(&|file| file.facts.has_kernels_for(vendor));
        let others = those(&|it| it.facts.has_kernels() && !it.facts.has_kernels_for(vendor));
        let has_kernels = !own.is_empty();
        if !has_kernels {
            own = those(&|it| !it.facts.has_kernels() && it.facts.links_libraries_of(vendor));
        }
        if own.is_empty() && others.is_empty() {
            return (those(&|file| file.facts.links_libraries_of(vendor.other())), false);
        }
        let distribution = |file: &File| self.distribution_of(&file.path).map(str::to_owned);
        let served: HashSet<_> = own.iter().map(|file| distribution(file)).collect();
        let is_stranded = |file: &&File| {
            let name = distribution(file);
            !has_kernels
                || name.is_some() && !served.contains(&name) && !vendor.other().has_file(&file.path)
        };
        own.extend(others.into_iter().filter(is_stranded));
        (own, has_kernels)
    }

    /// The verdict for each GPU of `question`, or for each generation if it names none.
    pub fn report(&self, question: &Question) -> Report {
        let mut judged = Vec::from_iter(self.files.iter().filter(|file| !self.is_test_data(file)));
        let listed = Vec::from_iter(judged.iter().copied().filter(|file| file.facts.has_code()));
        // No program runs these. They are judged only where they are all that was asked about.
        let judges_all = !question.needs_every_file
            && self.images.is_empty()
            && listed.iter().all(|it| !it.facts.has_kernels() || is_for_developers(&it.path));
        let is_judged = |file: &&File| judges_all || !is_for_developers(&file.path);
        judged.retain(is_judged);

        let mut gpus: Vec<Chip> = question.gpus.iter().map(|card| card.chip).collect();
        if gpus.is_empty() {
            gpus = systems::generations(&self.images, &self.files, question);
        }
        let (machine, _) = systems::machine(question);
        let (skipped, rocm) = (self.skipped(), Rocm::among(&self.files));
        let (mut cases, mut notes) = (BTreeMap::new(), Vec::new());
        for vendor in gpus.iter().map(|gpu| gpu.vendor()).collect::<BTreeSet<_>>() {
            let (subjects, has_kernels) = self.subjects(&judged, vendor);
            let mut foreign = systems::foreign(&self.images, &subjects, &self.files, &machine);
            notes.extend(systems::notes(&foreign, question));
            foreign.retain(|(path, _)| subjects.iter().all(|file| file.path != *path));
            let mut standing_reasons = self.overwrites();
            if vendor == Vendor::Amd {
                notes.extend(rocm.note(&subjects));
                if !self.images.is_empty() {
                    standing_reasons.extend(rocm.lost_kernels(&self.files));
                }
            }
            let is_strict = question.needs_every_file;
            let case = Case {
                question,
                listed: &listed,
                has_kernels,
                parts: parts::parts(&subjects, &self.files, &self.distributions, is_strict),
                compilers: compilers::shipped(&self.files, &self.ptxas_paths),
                foreign,
                skipped: &skipped,
                rocm: &rocm,
                standing_reasons,
            };
            cases.insert(vendor, case);
        }
        notes.dedup();
        notes.extend(systems::cpu_level_note(&self.files));
        let compilers = cases.get(&Vendor::Nvidia).into_iter().flat_map(|case| &case.compilers);
        let ptx_floors = Vec::from_iter(compilers.filter_map(|it| it.ptx_floor()));
        let is_unmet = |floor: &&PtxFloor| question.driver.is_none_or(|it| it < floor.driver);
        notes.extend(ptx_floors.iter().filter(is_unmet).map(PtxFloor::to_string));

        let row = |gpu: Chip| {
            let as_set_up = match gpu {
                Chip::Amd(gfx) if self.has_xnack => gfx.with_xnack().into(),
                _ => gpu,
            };
            Row { gpu, ..cases[&gpu.vendor()].row(as_set_up) }
        };
        let generations: Vec<Row> = gpus.into_iter().map(row).collect();
        let asked = generations.iter().take(question.gpus.len());
        let reasons = asked.flat_map(|row| &row.reasons);
        let problems = reasons.filter(|reason| reason.verdict == Verdict::No);
        Report {
            schema: 1,
            platform: self.images.first().map(|(_, platform)| platform.clone()),
            files: listed.iter().map(|file| file.describe(is_judged(file))).collect(),
            problems: problems.map(Reason::to_string).collect(),
            generations,
            notes,
            skipped: skipped.clone(),
            ptx_floors,
        }
    }
}
