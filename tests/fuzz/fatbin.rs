#![no_main]

use archfit::gpu_code::GpuCode;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let scanned = archfit_fuzz::inspect(bytes);
    if let Ok(validated) = GpuCode::from_fatbin(bytes) {
        assert_eq!(validated, scanned);
    }
});
