//! Reads files, and the files inside archives, as streams and within limits.

mod disk;
mod format;
mod limits;
mod links;
mod python;
mod stream;
mod tar_members;
mod tarball;
mod zip;
mod zstd;

use std::fs::File;
use std::io::{self, Read, Seek};

use super::facts::Facts;
use super::findings::{Findings, Item};
use super::mapping;
use crate::gpu_code::MOST_ENTRIES;
use crate::text::file_name;
use format::{Format, START, read_start};
use limits::{DEEPEST, Usage, refusal, require};

pub(super) use disk::read_path;
pub use limits::{LARGEST_ARCHIVE, MOST_KEPT};
pub use tar_members::{TarMember, for_each_tar_member};

/// Layers hide and replace each other's files, so reading them as archives would mislead.
const IS_AN_IMAGE: &str = "it is a container image; `cargo archfit inspect` reads those";

/// What was found, by path.
pub(super) type Items = Vec<(String, Item)>;

/// Reads one file, with all that is inside it.
struct Reader<'a> {
    items: Items,
    usage: &'a Usage,
    depth: usize,
}

impl Findings {
    /// Reads a file that is one of many, as in an image. What cannot be read is listed as skipped.
    pub fn of_bytes(path: &str, bytes: &[u8]) -> Self {
        Self::below(path, Reader::run_inside(path, |reader| reader.bytes(path, bytes)))
    }

    /// The same for a file of any size, which `path` need only name.
    pub fn of_file(path: &str, file: &File) -> Self {
        Self::below(path, Reader::run_inside(path, |reader| reader.file(path, file)))
    }

    fn below(path: &str, mut items: Items) -> Self {
        for (item_path, _) in &mut items {
            item_path.drain(..path.len());
        }
        Self { items }
    }
}

impl<'a> Reader<'a> {
    fn new(usage: &'a Usage) -> Self {
        Self { items: Vec::new(), usage, depth: 0 }
    }

    /// Reads a file of a folder or an image, whose failure is not that of the whole.
    fn run_inside(path: &str, read: impl FnOnce(&mut Reader) -> io::Result<()>) -> Items {
        let usage = Usage::default();
        let mut reader = Reader { depth: 1, ..Reader::new(&usage) };
        if let Err(error) = read(&mut reader) {
            reader.items.clear();
            reader.skip(path, explain(&error), true);
        }
        reader.items
    }

    fn file(&mut self, path: &str, mut file: &File) -> io::Result<()> {
        file.rewind()?;
        let start = read_start(&mut file, START)?;
        match Format::of(&start) {
            Format::Plain if start.len() < START => self.bytes(path, &start),
            Format::Plain => mapping::with_bytes(file, |bytes| self.bytes(path, bytes))?,
            Format::Zip => {
                let (zip, length) = (file.try_clone()?, file.metadata()?.len());
                self.deeper(|reader| {
                    zip::read(reader, path, &rawzip::FileReader::from(zip), length)
                })
            }
            _ => self.stream(path, &mut (&start[..]).chain(io::BufReader::new(file))),
        }
    }

    fn bytes(&mut self, path: &str, mut bytes: &[u8]) -> io::Result<()> {
        match Format::of(bytes) {
            Format::Plain if !python::is_list(path) => {
                self.add_file(path, Facts::of_bytes(path, bytes));
                Ok(())
            }
            Format::Zip => {
                self.deeper(|reader| zip::read(reader, path, &bytes, bytes.len() as u64))
            }
            _ => self.stream(path, &mut bytes),
        }
    }

    fn stream(&mut self, path: &str, rest: &mut dyn Read) -> io::Result<()> {
        let start = read_start(rest, START)?;
        let whole: &mut dyn Read = &mut (&start[..]).chain(rest);
        let usage = self.usage;
        match Format::of(&start) {
            Format::Plain if python::is_list(path) => {
                let names = python::names(path, &read_start(whole, python::LARGEST_LIST)?);
                usage.keep(names.iter().map(|name| name.len() + size_of::<String>()).sum());
                self.add(path, Item::Installed(names));
            }
            Format::Plain => self.add_file(path, stream::facts(path, whole)?),
            Format::Zip => self.deeper(|reader| zip::read_stream(reader, path, whole))?,
            Format::Tar => self.deeper(|reader| tarball::read(reader, path, whole))?,
            Format::Compressed(codec) => {
                self.deeper(|reader| reader.stream(path, &mut usage.meter(codec.reader(whole))))?;
            }
            // Apt keeps its package lists so, in many an image.
            Format::Unsupported(format::LZ4) if self.depth > 0 && path.contains("/apt/lists/") => {
                self.skip(path, "it is a compressed list of packages", false);
            }
            // Most stand for a model's weights.
            Format::LfsPointer if self.depth > 0 && !format::is_named_as_code(file_name(path)) => {
                self.skip(path, "it is a Git LFS pointer", false);
            }
            Format::LfsPointer => {
                return Err(refusal("it is only a Git LFS pointer; run `git lfs pull`"));
            }
            Format::Unsupported(what) => {
                return Err(refusal(format!("it is {what}, which is not read; unpack it first")));
            }
        }
        Ok(())
    }

    /// Reads a member of an archive, or says why not.
    fn member(&mut self, path: &str, bytes: &mut dyn Read) -> io::Result<()> {
        let first_item = self.items.len();
        let result = self.stream(path, bytes).inspect_err(|_| self.items.truncate(first_item));
        self.skip_on_failure(path, result)
    }

    /// One bad member does not spoil the others. A limit that was reached does.
    fn skip_on_failure(&mut self, path: &str, result: io::Result<()>) -> io::Result<()> {
        if let Err(error) = result {
            self.skip(path, explain(&error), true);
        }
        self.usage.check()
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        require(self.depth < DEEPEST, || {
            "it lies too deep in archives; unpack it first".to_owned()
        })?;
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    fn add_file(&mut self, path: &str, facts: Facts) {
        if facts.has_too_many {
            self.skip(path, format!("it has more than {MOST_ENTRIES} modules; split it"), true);
        } else if facts.is_damaged {
            self.skip(path, "part of it is cut off or damaged; download it again", true);
        }
        if facts.is_of_interest(path) {
            self.usage.keep(facts.size_in_memory());
            self.add(path, Item::File(Box::new(facts)));
        }
    }

    fn skip(&mut self, path: &str, reason: impl Into<String>, may_hide_code: bool) {
        self.add(path, Item::Skipped { reason: reason.into(), may_hide_code });
    }

    fn skip_special(&mut self, path: &str) {
        self.skip(path, "it is a device, a pipe or a socket", false);
    }

    fn add(&mut self, path: &str, item: Item) {
        self.usage.keep(path.len() + size_of::<(String, Item)>());
        self.items.push((path.to_owned(), item));
    }
}

fn member_path(archive: &str, name: &str) -> String {
    format!("{archive}!/{}", name.trim_start_matches("./").trim_start_matches('/'))
}

/// The cause of a failure, and the next step.
fn explain(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::Unsupported => error.to_string(),
        io::ErrorKind::NotFound => format!("{error}; check the path"),
        _ if error.raw_os_error().is_some() => error.to_string(),
        _ => format!("it is cut off or damaged ({error}); download it again"),
    }
}
