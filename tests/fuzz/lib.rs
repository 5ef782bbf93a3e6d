use archfit::gpu_code::GpuCode;
use archfit::inspect::{Findings, Inspection, Question, Report};

/// Scans `bytes`, and takes the result through everything that `inspect` does with it.
pub fn inspect(bytes: &[u8]) -> GpuCode {
    let code = GpuCode::scan(bytes);
    judge("file", bytes);
    // The layer cache and the catalog store these, and must be able to read them back.
    let stored = serde_json::to_vec(&code).expect("any result can be stored");
    assert_eq!(serde_json::from_slice::<GpuCode>(&stored).ok().as_ref(), Some(&code));
    code
}

/// Reads `bytes` as a file of any kind, and judges what it holds.
pub fn judge(path: &str, bytes: &[u8]) -> Report {
    let stored = serde_json::to_vec(&Findings::of_bytes(path, bytes)).expect("it can be stored");
    let mut inspection = Inspection::default();
    inspection.add_findings(path, &serde_json::from_slice(&stored).expect("it can be read back"));
    let mut question = Question::default();
    question.details = true;
    let report = inspection.report(&question);
    let text = report.to_text(&question);
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    report
}

/// Without this, nearly every change to a header would stop at its checksum.
pub fn with_tar_checksums(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for block in bytes.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    bytes
}
