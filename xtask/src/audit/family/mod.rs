//! `verify`: the audit and a launch, for a family of images that anything built.

mod claim;
mod coverage;
mod member;
mod rules;
mod runtime;
mod usable;
mod user;

use crate::audit::installed::{self, Comparison, MayDiffer};
use crate::support::finding::Finding;

pub use claim::{Claim, Named, parse_waiver};
pub use member::Member;

/// What holds between the images: one version of each package, and one UID.
pub fn compare(members: &[Member], may_differ: &[String]) -> (Comparison, Vec<Finding>) {
    let installed: Vec<_> = members.iter().map(|one| (&*one.name, &one.installed)).collect();
    let users: Vec<_> = members.iter().map(|one| (&*one.name, &one.user)).collect();
    let mut packages = installed::compare(
        &installed,
        &MayDiffer { patterns: may_differ, setting: "--may-differ" },
    );
    let mut findings = std::mem::take(&mut packages.findings);
    findings.extend(user::compare(&users, may_differ));
    (packages, findings)
}
