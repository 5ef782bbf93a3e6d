//! The files on which a kernel's compile depended, so that a cached fatbin is never stale.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::oci::Digest;
use crate::support::files;

/// Each file's digest, or `None` for one that was not there.
#[derive(Serialize, Deserialize)]
pub(super) struct Inputs(BTreeMap<PathBuf, Option<Digest>>);

impl Inputs {
    /// `read` is what the compiler read, apart from the toolchain's headers. `None` means that the
    /// result must not be cached.
    ///
    /// A file that the compiler looked for and did not find matters too: `__has_include` may ask
    /// for it, or it may hide one of the toolkit's headers. Such a name is in quotes somewhere.
    pub fn record(read: &[PathBuf], started: SystemTime) -> Option<Self> {
        let folders: BTreeSet<&Path> = read.iter().filter_map(|path| path.parent()).collect();
        let mut paths: BTreeSet<PathBuf> = read.iter().cloned().collect();
        for path in read {
            let text = String::from_utf8_lossy(&std::fs::read(path).ok()?).into_owned();
            if probes_a_computed_name(&text) {
                return None;
            }
            let directives =
                text.lines().filter(|line| line.contains('#') || line.contains("include"));
            for name in directives.flat_map(|line| line.split('"').skip(1).step_by(2)) {
                paths.extend(folders.iter().map(|folder| folder.join(name)));
            }
        }
        // A file that was saved during the compile may not be the one that nvcc read.
        if paths.iter().any(|path| path.is_file() && files::was_changed_since(path, started)) {
            return None;
        }
        Some(Self(paths.into_iter().map(|path| (path.clone(), digest(&path))).collect()))
    }

    pub fn are_current(&self) -> bool {
        self.0.iter().all(|(path, then)| digest(path) == *then)
    }
}

fn digest(path: &Path) -> Option<Digest> {
    path.is_file().then(|| Digest::of_file(path).ok())?
}

/// Whether `__has_include` is given a macro, whose value only the compiler knows.
fn probes_a_computed_name(text: &str) -> bool {
    let mut arguments = text
        .split("__has_include")
        .skip(1)
        .filter_map(|rest| rest.trim_start_matches("_next").trim_start().strip_prefix('('));
    arguments.any(|argument| !argument.trim_start().starts_with(['"', '<']))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::{Duration, SystemTime};

    use super::Inputs;

    #[test]
    fn a_header_that_appears_later_is_a_change() {
        for (source, header, is_change) in [
            ("#if __has_include(\"tuning.h\")\n#endif", "tuning.h", true),
            (
                "#if defined(__has_include) && \\\n __has_include( \"tuning.h\" )\n#endif",
                "tuning.h",
                true,
            ),
            ("#include \"cuda_fp16.h\"", "cuda_fp16.h", true),
            ("#if __has_include(\"tuning.h\")\n#endif", "other.h", false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let read = [folder.path().join("kernel.cu")];
            fs::write(&read[0], source).unwrap();
            let inputs = Inputs::record(&read, SystemTime::now() + Duration::from_secs(1)).unwrap();
            assert!(inputs.are_current());
            fs::write(folder.path().join(header), "").unwrap();
            assert_eq!(inputs.are_current(), !is_change, "{source} and {header}");
        }
    }

    #[test]
    fn a_probe_for_a_macro_is_never_cached() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "#if __has_include(QUOTE(TUNING))\n#endif").unwrap();
        assert!(Inputs::record(&[file.path().to_owned()], SystemTime::now()).is_none());
    }
}
