//! Turns the linker's complaint about a CUDA library into the package that has it.

use std::collections::BTreeSet;

use archfit::binary::gpu_libraries::CudaLibrary;

use crate::config;

/// How GNU ld, lld and rustc itself say it. The library's name follows.
const COMPLAINTS: [&str; 3] =
    ["cannot find -l", "unable to find library -l", "could not find native static library `"];

/// The next step, if the compiler's `messages` name a CUDA library that is missing.
pub(super) fn hint(messages: &str) -> Option<String> {
    let mut packages = BTreeSet::new();
    for rest in COMPLAINTS.iter().flat_map(|complaint| messages.split(complaint).skip(1)) {
        let name = rest.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next()?;
        let plain = name.trim_end_matches("_static");
        packages.extend(
            CudaLibrary::named(plain).map(|library| library.package_to_link(plain != name)),
        );
    }
    (!packages.is_empty()).then(|| config::how_to_add(&Vec::from_iter(packages)))
}

#[cfg(test)]
mod tests {
    use super::hint;

    #[test]
    fn each_linkers_complaint_names_the_package() {
        let messages = "ld: cannot find -lcuda: No such file\nlld: unable to find library -lcublasLt\n\
                        could not find native static library `curand_static`, perhaps";
        assert!(
            hint(messages)
                .unwrap()
                .starts_with("add cuda-driver-dev, libcublas-dev, libcurand-static to")
        );
        assert_eq!(hint("\"-lcuda\" \"-lpng\"\nld: cannot find -lpng"), None);
    }
}
