//! The small values of images.yaml. Each checks itself as it is read, so its error gets a line.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use archfit::gpu::{Branch, CudaVersion, Target};
use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::schema::Base;
use super::spec::Spec;
use crate::support::hint::{Hinted, hinted};
use crate::support::reference::Reference;
use crate::support::size::ByteSize;
use crate::support::yaml::refuse;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text(pub String);

/// Safe as a file name and in a tag.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub String);

#[derive(Clone, Debug)]
pub struct Repository(pub String);

#[derive(Clone, Copy, Debug)]
pub struct Toolkit(pub CudaVersion);

#[derive(Clone, Copy, Debug)]
pub struct Driver(pub Branch);

#[derive(Clone, Copy, Debug)]
pub struct Arch {
    pub target: Target,
    pub with_ptx: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Debug)]
pub struct AbsolutePath(pub String);

/// Where `image.files` puts something.
#[derive(Clone, Debug)]
pub struct Destination {
    /// Without a slash at its end, so the root is empty.
    pub path: String,
    /// Whether it was written as a folder to put the file into.
    pub is_folder: bool,
}

/// As an image's config writes it: `8080/tcp`.
#[derive(Clone, Debug)]
pub struct Port(pub String);

#[derive(Clone, Copy, Debug)]
pub struct Interval(pub Duration);

/// Gives a type `FromStr`, and `Deserialize` from any scalar.
macro_rules! scalar {
    ($name:ident, floats: $floats:literal, |$text:ident| $parse:expr) => {
        impl FromStr for $name {
            type Err = Hinted;

            fn from_str($text: &str) -> Result<Self, Hinted> {
                $parse
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = deserializer.deserialize_any(Scalar { floats: $floats })?;
                text.parse().map_err(refuse)
            }
        }
    };
}

fn invalid(text: &str, what: &str, hint: &str) -> Hinted {
    hinted(format!("`{text}` is not {what}"), hint)
}

pub(super) fn is_tag_text(text: &str) -> bool {
    text.len() <= 60 && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

scalar!(Text, floats: false, |text| Ok(Self(text.to_owned())));

scalar!(Name, floats: false, |text| {
    let is_valid = is_tag_text(text) && text.starts_with(|c: char| c.is_ascii_alphanumeric());
    let hint = "use up to 60 letters, digits, `.`, `_` and `-`, starting with a letter or digit";
    is_valid.then(|| Self(text.to_owned())).ok_or_else(|| invalid(text, "a valid name", hint))
});

scalar!(Repository, floats: false, |text| {
    let is_valid = text.parse::<Reference>().is_ok_and(|name| name.is_bare());
    let hint = "write it in lower case and without a tag, like ghcr.io/you/app";
    is_valid.then(|| Self(text.to_owned())).ok_or_else(|| invalid(text, "a repository", hint))
});

scalar!(Spec, floats: false, |text| Self::new(text).map_err(|error| {
    invalid(text, &format!("a conda spec ({error})"), "write it like `libcurand 10.*`")
}));

scalar!(Toolkit, floats: false, |text| {
    text.parse().map(Self).map_err(|_| invalid(text, "a CUDA version", "write major and minor, like \"12.6\""))
});

scalar!(Driver, floats: false, |text| {
    text.parse().map(Self).map_err(|_| invalid(text, "a driver branch", "write it like 550"))
});

scalar!(Arch, floats: true, |text| {
    let lower = text.to_ascii_lowercase().replace(' ', "");
    let bare = lower.strip_suffix("+ptx");
    match bare.unwrap_or(&lower).parse() {
        Ok(target) => Ok(Self { target, with_ptx: bare.is_some() }),
        Err(_) => Err(invalid(text, "an arch", "write each one like 86, 8.6, sm_86, 90a or 120+PTX")),
    }
});

scalar!(User, floats: false, |text| {
    let (uid, gid) = text.split_once(':').unwrap_or((text, text));
    match (uid.parse(), gid.parse()) {
        (Ok(uid), Ok(gid)) => Ok(Self { uid, gid }),
        _ => Err(invalid(text, "a numeric user", "write it like \"1000:1000\"")),
    }
});

scalar!(AbsolutePath, floats: false, |text| {
    let parts: Vec<&str> = text.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let is_valid = text.starts_with('/') && !parts.is_empty() && !parts.contains(&"..");
    let hint = "start it with `/`, name something below the root, and leave out `..`";
    is_valid.then(|| Self(format!("/{}", parts.join("/")))).ok_or_else(|| invalid(text, "an absolute path", hint))
});

scalar!(Destination, floats: false, |text| {
    let is_root = matches!(text, "/" | "/.");
    let path = if is_root { String::new() } else { text.parse::<AbsolutePath>()?.0 };
    Ok(Self { path, is_folder: text.ends_with('/') || text.ends_with("/.") })
});

scalar!(Port, floats: false, |text| {
    let (number, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    match (number.parse::<u16>(), protocol) {
        (Ok(number @ 1..), "tcp" | "udp" | "sctp") => Ok(Self(format!("{number}/{protocol}"))),
        _ => Err(invalid(text, "a port", "write it like 8080 or 53/udp")),
    }
});

scalar!(Interval, floats: false, |text| {
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| signed.try_into().ok());
    duration.map(Self).ok_or_else(|| invalid(text, "a duration", "write it like 30s or 1m 30s"))
});

scalar!(ByteSize, floats: false, |text| {
    const UNITS: [(&str, f64); 6] =
        [("kB", 1e3), ("MB", 1e6), ("GB", 1e9), ("KiB", 1024.0), ("MiB", 1_048_576.0), ("GiB", 1_073_741_824.0)];
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let factor = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit)).map(|(_, factor)| factor);
    match (number.trim().parse::<f64>(), factor) {
        (Ok(number), Some(factor)) if number > 0.0 => Ok(Self((number * factor) as u64)),
        _ => Err(invalid(text, "a size", "write it with a unit, like 45 MB or 1.5 GiB")),
    }
});

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.uid, self.gid)
    }
}

/// Any scalar as text. A float has lost its spelling, so it is refused where that matters.
struct Scalar {
    floats: bool,
}

impl Visitor<'_> for Scalar {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a single value")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<String, E> {
        Ok(text.to_owned())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<String, E> {
        Ok(value.to_string())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<String, E> {
        if self.floats {
            return Ok(format!("{value:?}"));
        }
        let message =
            format!("YAML reads this as the float {value:?}, which cannot tell 12.1 from 12.10");
        Err(refuse(hinted(message, "put the value in quotes")))
    }
}

/// `base: ubuntu:24.04` is short for `base: { image: ubuntu:24.04 }`.
pub(super) fn base<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Base>, D::Error> {
    struct ShortOrLong;

    impl<'de> Visitor<'de> for ShortOrLong {
        type Value = Base;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an image's name, or a mapping with `image` or `dockerfile`")
        }

        fn visit_str<E: de::Error>(self, image: &str) -> Result<Base, E> {
            Ok(Base { image: Some(image.to_owned()), ..Base::default() })
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Base, A::Error> {
            Base::deserialize(de::value::MapAccessDeserializer::new(map))
        }
    }

    let base = deserializer.deserialize_any(ShortOrLong)?;
    if base.dockerfile.is_none() && (base.target.is_some() || !base.args.is_empty()) {
        let hint = "give `dockerfile` instead of `image`, or leave them out";
        return Err(refuse(hinted("`target` and `args` are for a Dockerfile", hint)));
    }
    if let Some(name) = base.args.keys().find(|name| name.is_empty() || name.contains('=')) {
        return Err(refuse(invalid(name, "an argument's name", "write each one as `NAME: value`")));
    }
    match (&base.image, &base.dockerfile, &base.context) {
        (Some(image), None, None) if image.parse::<Reference>().is_err() => {
            Err(refuse(invalid(image, "an image's name", "write it like ubuntu:24.04")))
        }
        (Some(_), None, None) | (None, Some(_), _) => Ok(Some(base)),
        _ => Err(refuse(hinted(
            "a base is one or the other",
            "give `image`, or `dockerfile` with an optional `context`",
        ))),
    }
}

/// An entry of `locks`: a lock file of another tool, and the part of it that a variant installs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(remote = "Self", deny_unknown_fields, rename_all = "kebab-case")]
pub struct OtherLock {
    pub file: String,
    #[serde(default)]
    pub extras: Vec<String>,
    /// Dependency groups, beyond the default ones. An empty list turns those off.
    pub groups: Option<Vec<String>>,
    /// `false` leaves only the groups that are named.
    pub default_groups: Option<bool>,
    /// A member of a uv workspace, or `*` for all of them.
    pub package: Option<String>,
    /// One of pixi's.
    pub environment: Option<String>,
    /// Globs of the packages whose build is meant, though it does not suit the variant.
    #[serde(default)]
    pub allow_builds: Vec<String>,
    /// From the command line: each is any of the above, which only the file can tell.
    #[serde(skip)]
    pub parts: Vec<String>,
}

/// `uv.lock` is short for `{ file: uv.lock }`.
impl<'de> Deserialize<'de> for OtherLock {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShortOrLong)
    }
}

struct ShortOrLong;

impl<'de> Visitor<'de> for ShortOrLong {
    type Value = OtherLock;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a lock file's path, or a mapping with `file` and `extras`")
    }

    fn visit_str<E: de::Error>(self, file: &str) -> Result<OtherLock, E> {
        Ok(OtherLock { file: file.to_owned(), ..OtherLock::default() })
    }

    fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<OtherLock, A::Error> {
        OtherLock::deserialize(de::value::MapAccessDeserializer::new(map))
    }
}
