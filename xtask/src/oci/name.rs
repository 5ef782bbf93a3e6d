//! Image names. Written by hand because the usual regex takes longer to compile than a whole run.

const DEFAULT_REGISTRY: &str = "docker.io";

/// The registry, if the name starts with one, and the rest.
fn split_registry(name: &str) -> (Option<&str>, &str) {
    match name.split_once('/') {
        Some((host, path)) if host.contains(['.', ':']) || host == "localhost" => {
            (Some(host), path)
        }
        _ => (None, name),
    }
}

/// Whether it is a name without a tag or a digest, such as `ghcr.io/you/app`.
pub fn is_repository(name: &str) -> bool {
    let is_word = |word: &str| {
        !word.is_empty()
            && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
    };
    let is_component = |component: &str| {
        let plain = component.replace("__", ".");
        plain.split(['.', '_']).all(|part| {
            !part.starts_with('-') && !part.ends_with('-') && is_word(&part.replace('-', ""))
        })
    };
    let (host, path) = split_registry(name);
    let is_host = |host: &str| {
        host.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
            && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-:[]".contains(c))
    };
    name.len() <= 255 && host.is_none_or(is_host) && path.split('/').all(is_component)
}

/// Whether it is a repository, with or without a tag and a digest.
pub fn is_reference(name: &str) -> bool {
    let (name, digest) =
        name.split_once('@').map_or((name, None), |(name, digest)| (name, Some(digest)));
    let repository = name
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(name, |(repository, _)| repository);
    is_repository(repository) && digest.is_none_or(|digest| digest.parse::<super::Digest>().is_ok())
}

/// With the default registry spelled out, as containerd wants it.
pub fn qualified(name: &str) -> String {
    match split_registry(name) {
        (None | Some(DEFAULT_REGISTRY), path) if !path.contains('/') => {
            format!("{DEFAULT_REGISTRY}/library/{path}")
        }
        (None, path) => format!("{DEFAULT_REGISTRY}/{path}"),
        (Some(_), _) => name.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_follow_the_distribution_spec() {
        for name in ["a", "f/a__b--c.d_e", "localhost:5000/a", "Host.example/a/b", "[::1]:5000/a"] {
            assert!(is_repository(name) && is_reference(&format!("{name}:1.0")), "{name}");
        }
        for name in ["", "App", "a:1", "a/", "-a", "a..b", "a___b", "a b", "a.example/", "a@b"] {
            assert!(!is_repository(name), "{name}");
        }
        assert!(!is_reference("a@sha256:12"));
        assert_eq!(qualified("a:1"), "docker.io/library/a:1");
        assert_eq!(qualified("a/b:1"), "docker.io/a/b:1");
        assert_eq!(qualified("localhost/a:1"), "localhost/a:1");
    }
}
