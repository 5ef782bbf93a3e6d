//! What a config asks of conda-forge.

use anyhow::{Context, Result, ensure};
use rattler_conda_types::{MatchSpec, ParseStrictness};

/// A conda match spec, such as `libopencv 4.13.* headless*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spec {
    pub text: String,
    pub package: String,
}

impl Spec {
    pub fn new(text: &str) -> Result<Self> {
        let spec = parse(text)?;
        ensure!(
            spec.channel.is_none() && spec.url.is_none(),
            "packages come from conda-forge only"
        );
        let name = spec.name.as_exact().context("it must name one package")?;
        Ok(Self {
            text: text.split_whitespace().collect::<Vec<_>>().join(" "),
            package: name.as_normalized().to_owned(),
        })
    }

    pub fn match_spec(&self) -> Result<MatchSpec> {
        parse(&self.text)
    }

    /// Whether `specs` name the package, and none of them chooses its build.
    pub fn leave_build_open(specs: &[Self], package: &str) -> bool {
        let mut own = specs.iter().filter(|spec| spec.package == package).peekable();
        own.peek().is_some() && own.all(|spec| spec.match_spec().is_ok_and(|it| it.build.is_none()))
    }
}

fn parse(text: &str) -> Result<MatchSpec> {
    Ok(MatchSpec::from_str(text, ParseStrictness::Lenient)?)
}

/// Adds each of `defaults` whose package is not named yet.
pub(super) fn with_defaults(mut specs: Vec<Spec>, defaults: &[String]) -> Vec<Spec> {
    for default in defaults.iter().filter_map(|text| text.parse::<Spec>().ok()) {
        if !specs.iter().any(|spec| spec.package == default.package) {
            specs.push(default);
        }
    }
    specs
}
