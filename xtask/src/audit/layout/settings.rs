//! The image's own environment lets the gate start the program, and means what it was meant to.

use std::collections::BTreeMap;
use std::path::Path;

use archfit::Backend;
use archfit::pack::CATALOG_FILE;

use super::{Recipe, Subject};
use crate::image::conventions::TIME_ZONES;
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let variables = subject.image.config.config.variables();
    let mut findings = gate_settings(subject, recipe, &variables);
    findings.extend(time_zone(subject, recipe, &variables));
    for (name, value) in &recipe.variant.image.env {
        if let Some(reference) = value.as_deref().and_then(|value| reference(value, &variables)) {
            let message = format!("{name} in `image.env` holds {reference}, which is not expanded");
            // A program may expand its own variables, but nothing expands a search path.
            findings.push(if ["PATH", "LD_LIBRARY_PATH"].contains(&&**name) {
                let hint = "write out every folder; those that archfit needs are added";
                Finding::error(message, hint)
            } else {
                Finding::warning(message, "write the value out")
            });
        }
    }
    findings
}

/// glibc takes a zone that it cannot find for UTC.
fn time_zone(
    subject: &Subject,
    recipe: &Recipe,
    variables: &BTreeMap<&str, &str>,
) -> Option<Finding> {
    let zone = recipe.variant.image.env.get("TZ")?.as_deref()?.trim_start_matches(':');
    // A rule such as `CET-1CEST,M3.5.0,M10.5.0/3` needs no file.
    let is_rule = zone.split('/').next()?.contains(|c: char| c.is_ascii_digit());
    let file = Path::new(variables.get("TZDIR").unwrap_or(&TIME_ZONES)).join(zone);
    let is_known =
        is_rule || ["", "UTC"].contains(&zone) || subject.contents.file(file.to_str()?).is_some();
    // A path may be mounted later.
    (!is_known && !zone.starts_with('/')).then(|| {
        Finding::error(
            format!("TZ is {zone}, and the image has no such time zone, so it would run in UTC"),
            "write it like Asia/Tokyo, and leave `image.time-zones` on",
        )
    })
}

fn gate_settings(
    subject: &Subject,
    recipe: &Recipe,
    variables: &BTreeMap<&str, &str>,
) -> Vec<Finding> {
    let options = match archfit::check_variables(variables.clone()) {
        Ok(options) => options,
        Err(errors) => {
            let finding = |error: &archfit::OptionsError| {
                Finding::error(
                    format!("the gate would refuse the image's environment: {error}"),
                    format!("correct {} under `image.env`, or set it to null", error.variable()),
                )
            };
            return errors.iter().map(finding).collect();
        }
    };
    let mut findings = Vec::new();
    let move_it = "move it under the `image.env` of each GPU variant";
    match (recipe.variant.gpu.is_some(), options.require_gpu, options.force) {
        (false, true, _) => findings.push(Finding::error(
            "ARCHFIT_REQUIRE_GPU is set in a CPU image, so the gate would never start its program",
            move_it,
        )),
        (false, _, Some(Backend::Cuda)) => findings.push(Finding::error(
            "ARCHFIT_FORCE=cuda is set in a CPU image, which has no GPU code",
            move_it,
        )),
        (true, true, Some(Backend::Cpu)) => findings.push(Finding::error(
            "ARCHFIT_REQUIRE_GPU and ARCHFIT_FORCE=cpu are both set, so the gate would never start \
             the program",
            "keep one of them under `image.env`",
        )),
        _ => {}
    }
    let pack = options.pack.display().to_string();
    let is_moved = pack != archfit::pack::DEFAULT_FOLDER;
    if is_moved && subject.contents.file(&format!("{pack}/{CATALOG_FILE}")).is_none() {
        findings.push(Finding::error(
            format!("ARCHFIT_PACK is {pack}, and the image has no pack there"),
            "leave it out of `image.env`",
        ));
    }
    findings
}

/// The first `${NAME}`, or `$NAME` of a variable that a Dockerfile would have had. Other dollar
/// signs, as in a password's hash, are meant.
fn reference(value: &str, variables: &BTreeMap<&str, &str>) -> Option<String> {
    for after in value.split('$').skip(1) {
        let braced = after.strip_prefix('{');
        let mut words = braced.unwrap_or(after).split(|c: char| !c.is_alphanumeric() && c != '_');
        let name = words.next().unwrap_or_default();
        let is_known = variables.contains_key(name) || name == "HOME" || name.ends_with("PATH");
        if is_known || braced.is_some() && !name.is_empty() {
            return Some(format!("${name}"));
        }
    }
    None
}
