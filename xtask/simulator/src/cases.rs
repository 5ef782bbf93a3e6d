//! The interpreter's test kernels, from `cases/`. The tests check each against its expected value,
//! and the bundle runs the same ones on a real driver.
//!
//! A case is some PTX and then `=> VALUE`, or `~> VALUE` where the last bits may differ. It runs in
//! two blocks of 64 threads, with the thread's index in `t`. It leaves its result in one of `p`,
//! `h`, `r` and `d`, which have 1, 16, 32 and 64 bits, and the value is that of thread 37. `a`, `b`
//! and `c` with one of those letters in front, as in `ra`, are spare. Lines before `---` are at the
//! module's top level, and a `.target` line sets the target of the cases below it.

pub const KERNEL: &str = "run_case";
pub const GRID: [u32; 3] = [2, 1, 1];
pub const BLOCK: [u32; 3] = [64, 1, 1];
/// The kernel's one argument is the address of this many bytes: 8 for each thread.
pub const OUTPUT_BYTES: usize = 2 * 64 * 8;
pub const DYNAMIC_SHARED_BYTES: u32 = 256;
/// The thread, of the first block, whose result a case states.
pub const WITNESS: usize = 37;

const FILES: [(&str, &str); 7] = [
    ("integer.txt", include_str!("../cases/integer.txt")),
    ("float.txt", include_str!("../cases/float.txt")),
    ("convert.txt", include_str!("../cases/convert.txt")),
    ("memory.txt", include_str!("../cases/memory.txt")),
    ("control.txt", include_str!("../cases/control.txt")),
    ("copies.txt", include_str!("../cases/copies.txt")),
    ("together.txt", include_str!("../cases/together.txt")),
];

pub struct Case {
    /// Its file, and the line on which it ends.
    pub place: String,
    /// That line's PTX.
    pub last_line: &'static str,
    pub ptx: String,
    pub expected: u64,
    /// By how much a result, read as an integer, may differ from it.
    pub tolerance: u64,
}

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for (file, text) in FILES {
        let (mut target, mut top, mut body) = ("sm_50", String::new(), String::new());
        for (number, line) in (1..).zip(text.lines()) {
            let exact = line.split_once("=>").map(|parts| (parts, 0));
            if let Some(((last_line, value), tolerance)) =
                exact.or(line.split_once("~>").map(|parts| (parts, 4)))
            {
                let ptx = module(target, &top, &format!("{body}{last_line};"));
                let expected =
                    parse(value.trim()).unwrap_or_else(|| panic!("{file}:{number} has no value"));
                let (place, last_line) = (format!("{file}:{number}"), last_line.trim());
                cases.push(Case { place, last_line, ptx, expected, tolerance });
                (top, body) = Default::default();
            } else if let Some(name) = line.strip_prefix(".target ") {
                target = name;
            } else if line == "---" {
                top = std::mem::take(&mut body);
            } else {
                body += &format!("{line}\n");
            }
        }
    }
    cases
}

fn parse(value: &str) -> Option<u64> {
    value.strip_prefix("0x").map_or(value.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

/// A module with `top` at its top level, and `body` in its kernel.
pub fn module(target: &str, top: &str, body: &str) -> String {
    let version = if target == "sm_90" { "8.0" } else { "7.8" };
    format!(
        ".version {version}\n.target {target}\n.address_size 64\n{top}
.visible .entry {KERNEL}(.param .u64 output) {{
.reg .pred p, pa, pb, pc;
.reg .b16 h, ha, hb, hc;
.reg .b32 r, ra, rb, rc, t;
.reg .b64 d, da, db, dc;
mov.pred p, 0; mov.b16 h, 0; mov.b32 r, 0; mov.b64 d, 0; mov.u32 t, %tid.x;
{{
{body}
}}
selp.b64 da, 1, 0, p; or.b64 d, d, da;
cvt.u64.u16 da, h; or.b64 d, d, da;
cvt.u64.u32 da, r; or.b64 d, d, da;
mov.u32 ra, %ctaid.x; mad.lo.u32 ra, ra, 64, t;
ld.param.u64 da, [output]; mad.wide.u32 da, ra, 8, da; st.u64 [da], d;
ret;
}}\n"
    )
}
