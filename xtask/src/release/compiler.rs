//! Which Rust compiled an image's gate. It may not be the workspace's, so the binary is asked.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::Result;
use flate2::bufread::MultiGzDecoder;

use crate::image::conventions::{BIN_FOLDER, GATE, LAYER_ANNOTATION};
use crate::oci::Image;

/// As `rustc --version` prints it. `None` where the linker dropped rustc's note.
pub(super) fn of_gate(image: &Image) -> Result<Option<String>> {
    let wanted = Path::new(BIN_FOLDER).join(GATE);
    let layers = image.manifest.layers.iter().rev();
    for layer in layers.filter(|layer| layer.annotations.contains_key(LAYER_ANNOTATION)) {
        let blob = BufReader::new(File::open(image.layout.blob_path(&layer.digest))?);
        for entry in tar::Archive::new(MultiGzDecoder::new(blob)).entries()? {
            let mut entry = entry?;
            if Path::new("/").join(entry.path()?) == wanted {
                let mut binary = Vec::new();
                entry.read_to_end(&mut binary)?;
                return Ok(noted_in(&binary));
            }
        }
    }
    Ok(None)
}

fn noted_in(binary: &[u8]) -> Option<String> {
    let range = archfit::binary::section(binary, ".comment")?;
    let notes = String::from_utf8_lossy(binary.get(range.start as usize..range.end as usize)?);
    let version = notes.split('\0').find_map(|note| note.strip_prefix("rustc version "))?;
    Some(format!("rustc {version}"))
}
