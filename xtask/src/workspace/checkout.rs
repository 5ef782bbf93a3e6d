//! What is being built: a commit, and the files that differ from it.

use std::env;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use xshell::Shell;

use super::{Project, Uncommitted};
use crate::support::hint::{Explain, hinted};

pub struct Checkout {
    pub commit: Option<String>,
    /// `SOURCE_DATE_EPOCH` or the commit's time, and never the clock's.
    pub time: Timestamp,
    pub uncommitted: Uncommitted,
    pub rustc: String,
}

impl Checkout {
    /// Read before the build, so that an edit made during it counts as a later change.
    pub fn read(project: &Project) -> Result<Self> {
        let (rustc, uncommitted) =
            rayon::join(|| rustc_version(&project.paths.root), || Uncommitted::read(project));
        let head = project.history().head.as_ref();
        let epoch = env::var("SOURCE_DATE_EPOCH").ok().filter(|epoch| !epoch.is_empty());
        let seconds = epoch.as_deref().or(head.map(|head| &*head.seconds)).unwrap_or("0");
        let time = seconds.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
        Ok(Self {
            commit: project.commit().map(str::to_owned),
            time: time
                .explain(|| hinted("SOURCE_DATE_EPOCH is not a time", "give seconds since 1970"))?,
            uncommitted: uncommitted?,
            rustc: rustc?,
        })
    }

    pub fn is_dirty(&self) -> bool {
        self.commit.is_none() || self.uncommitted.is_dirty()
    }
}

/// Empty where there is none.
fn rustc_version(root: &Path) -> Result<String> {
    let shell = Shell::new()?;
    shell.change_dir(root);
    Ok(shell.cmd("rustc").arg("--version").ignore_stderr().read().unwrap_or_default())
}
