#![no_main]

use std::io::Write;

// ELF and PE files and compressed cubins, both whole and through the window that a large member gets.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    gzip.write_all(bytes).unwrap();
    let whole = archfit_fuzz::judge("libnvrtc.so.12", bytes);
    let streamed = archfit_fuzz::judge("libnvrtc.so.12", &gzip.finish().unwrap());
    // A stream may keep too little to find the section that never runs.
    let has_section = bytes.windows(14).any(|name| name == b"__nv_relfatbin");
    if whole.skipped.is_empty() && streamed.skipped.is_empty() && !has_section {
        let [whole, streamed] = [whole, streamed]
            .map(|report| report.files.into_iter().map(|file| (file.archs, file.gfx)));
        assert!(whole.eq(streamed));
    }
});
