use archfit::gpu_code::GpuCode;
use archfit::inspect::{Inspection, Machine};

/// Scans `bytes`, and takes the result through everything that `inspect` does with it.
pub fn inspect(bytes: &[u8]) -> GpuCode {
    let code = GpuCode::scan(bytes);
    let mut inspection = Inspection::default();
    inspection.add("file".to_owned(), code.clone());
    inspection.to_text(&Machine::default());
    inspection.to_json(&Machine::default()).expect("any result has a JSON form");
    // The layer cache and the catalog store these, and must be able to read them back.
    let stored = serde_json::to_vec(&code).expect("any result can be stored");
    assert_eq!(serde_json::from_slice::<GpuCode>(&stored).ok().as_ref(), Some(&code));
    code
}
