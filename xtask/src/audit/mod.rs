//! Holds an image's bytes against its config. It knows nothing of how the image was built.

pub mod bytes;
pub mod family;
pub mod installed;
mod layout;
#[cfg(test)]
mod tests;

use archfit::catalog::Catalog;

use crate::config::{Variant, Waiver};
use crate::image::contents::{Contents, Reader};
use crate::oci::Image;
use crate::support::finding::{Finding, Severity};
use bytes::rebuild;
use layout::Subject;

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
    findings.into_iter().map(|finding| variant.mark(finding)).collect()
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
            || layer.annotations.contains_key(crate::image::conventions::LAYER_ANNOTATION)
        {
            own_contents.apply(&changes);
        }
    }
    Ok(Subject { variant, declared, image, contents, own_contents })
}

fn judge(subject: &Subject) -> Vec<Finding> {
    let (variant, catalog) = (subject.variant, layout::catalog(subject).ok());
    let catalog = catalog.map(|catalog| catalog.for_platform(variant.target.platform));
    let mut findings = bytes::check(&bytes::Subject {
        contents: &subject.contents,
        own_contents: &subject.own_contents,
        run: &subject.image.config.config,
        target: variant.target,
        has_base: variant.base.is_some(),
        claim: variant.gpu.as_ref(),
        waivers: &variant.waivers,
        advertised: catalog.as_ref().and_then(|catalog| catalog.current()?.gpu.as_ref()),
    });
    findings.extend(layout::check(subject));
    apply_waivers(&variant.waivers, findings)
}

pub fn apply_waivers(waivers: &[Waiver], findings: Vec<Finding>) -> Vec<Finding> {
    let waive = |finding: Finding| {
        let waiver = finding
            .file
            .as_ref()
            .and_then(|file| waivers.iter().find(|waiver| waiver.covers(file)));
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
