//! Holds an image's bytes against its config. It knows nothing of how the image was built.

mod gpu_code;
mod libraries;
mod pack;
mod runtime;
#[cfg(test)]
mod tests;

use archfit::catalog::Catalog;

use crate::config::Variant;
use crate::contents::{Contents, Reader};
use crate::finding::{Finding, Severity};
use crate::oci::Image;

/// An image, and what it is supposed to be.
struct Subject<'a> {
    variant: &'a Variant,
    /// As the config gives it, for all variants.
    declared: &'a Catalog,
    image: &'a Image,
    contents: Contents,
    /// The layers that archfit wrote, without the base.
    own_contents: Contents,
}

/// Every finding about the image, with the waived ones turned into warnings.
pub fn audit(
    variant: &Variant,
    declared: &Catalog,
    image: &Image,
    reader: &Reader,
) -> Vec<Finding> {
    let findings = match read(variant, declared, image, reader) {
        Ok(subject) => judge(&subject),
        Err(error) => vec![rebuild(format!("{error:#}"))],
    };
    findings.into_iter().map(|finding| finding.in_variant(&variant.name)).collect()
}

fn read<'a>(
    variant: &'a Variant,
    declared: &'a Catalog,
    image: &'a Image,
    reader: &Reader,
) -> anyhow::Result<Subject<'a>> {
    let (mut contents, mut own_contents) = (Contents::default(), Contents::default());
    for (layer, changes) in image.manifest.layers.iter().zip(reader.layers(image)?) {
        contents.apply(&changes);
        if variant.base.is_none()
            || layer.annotations.contains_key(crate::conventions::LAYER_ANNOTATION)
        {
            own_contents.apply(&changes);
        }
    }
    Ok(Subject { variant, declared, image, contents, own_contents })
}

fn judge(subject: &Subject) -> Vec<Finding> {
    let checks = [pack::check, gpu_code::check, libraries::check, runtime::check];
    apply_waivers(subject.variant, checks.iter().flat_map(|check| check(subject)).collect())
}

fn apply_waivers(variant: &Variant, findings: Vec<Finding>) -> Vec<Finding> {
    let waive = |finding: Finding| {
        let waiver = finding
            .file
            .as_ref()
            .and_then(|file| variant.waivers.iter().find(|waiver| waiver.covers(file)));
        match waiver {
            Some(waiver) => Finding {
                severity: Severity::Warning,
                hint: format!("waived: {}", waiver.reason),
                ..finding
            },
            None => finding,
        }
    };
    findings.into_iter().map(waive).collect()
}

/// For what only a stale or altered image can show.
fn rebuild(message: String) -> Finding {
    Finding::error(message, format!("run `{} images` to build it again", crate::command_name()))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
