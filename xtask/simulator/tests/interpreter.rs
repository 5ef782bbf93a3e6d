//! The interpreter on its own, with no driver around it.
#![cfg(feature = "driver")]

use std::time::Duration;

use archfit_simulator::cases::{
    self, BLOCK, DYNAMIC_SHARED_BYTES, GRID, KERNEL, OUTPUT_BYTES, WITNESS,
};
use archfit_simulator::error::Failure;
use archfit_simulator::interpreter::{Launch, Module};
use archfit_simulator::memory::Memory;

/// The result of the witness.
fn run(ptx: String, deadline: Duration) -> Result<u64, Failure> {
    let (module, mut memory) = (Module::new(ptx)?, Memory::new());
    let output = memory.allocate(OUTPUT_BYTES, Some(0)).unwrap();
    module.place_variables(&mut memory, 0)?;
    let launch = Launch {
        grid: GRID,
        block: BLOCK,
        dynamic_shared_bytes: DYNAMIC_SHARED_BYTES as usize,
        arguments: &output.to_le_bytes(),
        gpu: 0,
        deadline,
    };
    module.kernel(KERNEL)?.launch(&launch, &memory)?;
    Ok(u64::from_le_bytes(memory.bytes(output, OUTPUT_BYTES).unwrap().as_chunks().0[WITNESS]))
}

fn run_body(top: &str, body: &str) -> Result<u64, Failure> {
    run(cases::module("sm_80", top, body), Duration::MAX)
}

#[track_caller]
fn assert_fails(outcome: Result<u64, Failure>, code: u32, words: &str) {
    let failure = outcome.expect_err(words);
    assert!(failure.code.number() == code && failure.reason.contains(words), "{failure:?}");
}

#[test]
fn every_case_gives_its_value() {
    let mut wrong = Vec::new();
    for case in cases::all() {
        match run(case.ptx, Duration::MAX) {
            Ok(value) if value.abs_diff(case.expected) <= case.tolerance => {}
            other => wrong.push(format!("{}: `{}` gave {other:x?}", case.place, case.last_line)),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn what_is_not_known_fails_by_name_even_if_it_is_not_reached() {
    for (body, words) in [
        ("wgmma.fence.sync.aligned;", "`wgmma.fence.sync.aligned` is not known"),
        ("cp.async.bulk.commit_group;", "`cp.async.bulk.commit_group` is not known"),
        (
            "mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16 {r, r}, {r, r}, {r, r}, {r, r}, r, 0;",
            "`mma.sp.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16` is not known",
        ),
        ("bra over; frob.u32 r, t; over:", "`frob.u32` is not known"),
        ("add.frob.u32 r, t, t;", "`add.frob.u32` is not known"),
        ("prmt.b32.f4e r, t, t, t;", "`prmt.b32.f4e` is not known"),
        ("ld.shared::cluster.u32 r, [t];", "`ld.shared::cluster.u32` is not known"),
        ("tex.1d.v4.s32.s32 {r, r, r, r}, [da, {t}];", "operands of `tex`"),
        ("max.f32 r, r, r, r;", "not known with these operands, at `max.f32 r, r, r, r`"),
        (".local .b32 x<2>; ld.local.u32 r, [x1];", "`x1` is not known"),
        ("mov.u32 r, %smid;", "`%smid` is not known"),
        ("mov.u32 %tid.x, t;", "not known with these operands"),
    ] {
        assert_fails(run_body("", body), 801, words);
    }
    assert_fails(run_body(".extern .func malloc();", "call malloc;"), 801, "`malloc` is not known");
}

#[test]
fn an_unknown_instruction_in_another_kernel_does_no_harm() {
    assert_eq!(run_body(".entry other() { frob [{}]; }", "mov.u32 r, t;").unwrap(), 37);
}

#[test]
fn an_access_outside_its_space_is_out_of_bounds() {
    for (body, words) in [
        (
            "ld.param.u64 da, [output]; st.u8 [da+1024], 0;",
            "offset 1024 of an allocation, which has 1024",
        ),
        (
            "ld.param.u64 da, [output]; ld.v2.u64 {d, db}, [da+1016];",
            "a read of 16 bytes is out of bounds",
        ),
        (
            "ld.param.u64 da, [output]; atom.add.u32 r, [da+-4], 1;",
            "a write of 4 bytes is out of bounds",
        ),
        ("cp.async.ca.shared.global [0], [0], 4;", "0x0 is in no allocation"),
        ("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r}, [256];", "a read of 16 bytes"),
        ("alloca.u64 da, 8; ld.local.u8 r, [da+8];", "local memory, which has 8"),
        ("alloca.u64 da, -1;", "stack grew out of bounds"),
        ("ld.global.u32 r, [0];", "0x0 is in no allocation"),
        ("ld.shared.u8 r, [256];", "shared memory, which has 256"),
        (".local .b32 own; ld.local.u32 r, [own+4];", "local memory, which has 4"),
        ("ld.param.u32 r, [output+8];", "arguments, which has 8"),
        ("cvta.param.u64 da, output; st.u32 [da], 0;", "read-only arguments"),
    ] {
        assert_fails(run_body("", body), 700, words);
    }
    assert_fails(
        run_body(".func down() { call down; }", "call down;"),
        700,
        "stack grew out of bounds",
    );
    assert_fails(run_body("", "ld.shared.u32 r, [2];"), 716, "misaligned");
}

#[test]
fn a_fault_names_its_thread_and_its_instruction() {
    let body = "setp.eq.u32 pa, t, 41;\n@pa trap;";
    assert_fails(run_body("", body), 719, "thread [41, 0, 0], at `@pa trap` (line 13 of the PTX)");
}

#[test]
fn a_breakpoint_stops_the_kernel() {
    assert_fails(run_body("", "brkpt;"), 719, "at `brkpt`");
}

#[test]
fn a_kernel_that_never_ends_is_stopped() {
    for body in [
        "again: bra again;",
        "again: bar.sync 0; bra again;",
        "shr.u32 ra, t, 5; bar.sync ra;",
        "and.b32 ra, t, 1; setp.eq.u32 pa, ra, 0; @pa bar.warp.sync -1; bar.sync 0;",
    ] {
        assert_fails(
            run(cases::module("sm_80", "", body), Duration::from_millis(50)),
            702,
            "deadline",
        );
    }
}

#[test]
fn threads_that_have_left_hold_up_no_barrier_and_no_vote() {
    let body = "setp.gt.u32 pa, t, 39; @pa exit; bar.sync 0; vote.sync.ballot.b32 r, !pa, -1;";
    assert_eq!(run_body("", body).unwrap(), 0xff);
}

#[test]
fn a_missing_barrier_gives_a_wrong_result() {
    let exchange = |barrier: &str| {
        let body = format!(
            "shl.b32 ra, t, 2; st.shared.u32 [ra], t; {barrier} xor.b32 ra, ra, 128; ld.shared.u32 rb, [ra];
             xor.b32 rb, rb, 32; setp.eq.u32 pa, rb, t; bar.red.popc.u32 r, 0, pa;"
        );
        run_body("", &body).unwrap()
    };
    assert_eq!((exchange("bar.sync 0;"), exchange("")), (64, 32));
}

#[test]
fn a_copy_lands_only_when_it_is_waited_for() {
    let after = |wait: &str| {
        let body = format!(
            "shl.b32 ra, t, 2; st.shared.u32 [ra], 1; cp.async.ca.shared.global [ra], [word], 4;
             {wait} ld.shared.u32 r, [ra];"
        );
        run_body(".global .u32 word = 2;", &body).unwrap()
    };
    assert_eq!(after("cp.async.commit_group; cp.async.wait_group 0;"), 2);
    assert_eq!(after("cp.async.commit_group; cp.async.wait_group 1;"), 1);
    assert_eq!(after("cp.async.wait_group 0;"), 1);
    assert_eq!(after("bar.sync 0;"), 1);
}

#[test]
fn a_matrix_instruction_waits_for_its_whole_warp() {
    let transpose = "movmatrix.sync.aligned.m8n8.trans.b16 r, ra;";
    let late = format!(
        "mov.b32 ra, 0; setp.eq.u32 pa, t, 40; @pa bra aside; back: {transpose} bra end;
         aside: mov.b32 ra, 0x70000; bra back; end:"
    );
    assert_eq!(run_body("", &late).unwrap(), 7);
    let gone = format!("setp.eq.u32 pa, t, 40; @pa exit; {transpose}");
    assert_fails(run_body("", &gone), 719, "needs all 32 lanes");
}

#[test]
fn a_failed_assertion_says_what_it_asserted() {
    let top = ".extern .func __assertfail(); .global .b8 text[] = {120, 0};";
    let body = "mov.u64 da, text; call __assertfail, (da, da, 7, da, 1);";
    assert_fails(run_body(top, body), 710, "the assertion `x` failed in x:7");
}

#[test]
fn launch_bounds_are_kept() {
    let bounded = |bounds: &str| {
        let ptx =
            cases::module("sm_80", "", "").replace("output) {", &format!("output) {bounds} {{"));
        run(ptx, Duration::MAX)
    };
    assert!(bounded(".maxntid 32, 2, 1 .minnctapersm 2").is_ok());
    assert_fails(bounded(".maxntid 32"), 1, "allow 32 threads a block, not 64");
    assert_fails(bounded(".reqntid 32, 2"), 1, "requires a block of [32, 2, 1]");
    assert_fails(bounded(".reqnctapercluster 2"), 801, "`.reqnctapercluster` is not known");
}

#[test]
fn a_malformed_module_is_refused() {
    assert_fails(
        run_body(".func f(.global .u32 x) {}", "call f, (t);"),
        218,
        "a parameter must be",
    );
    let ptx = cases::module("sm_80", "", "");
    assert_fails(
        run(ptx[..ptx.len() - 2].to_owned(), Duration::MAX),
        218,
        "ends inside these braces",
    );
}

/// The host's own `f32` arithmetic is the reference for the general rounding code, which the directed modes use.
#[test]
fn the_general_rounding_agrees_with_the_hosts() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..300 {
        let [a, b, c] = [(); 3].map(|()| (random.f32() - 0.5) * 2_f32.powi(random.i32(-20..20)));
        let operands = [a, b, c].map(|value| format!("0f{:08X}", value.to_bits())).join(", ");
        let result = |mode: &str| {
            f32::from_bits(
                run_body("", &format!("fma.{mode}.ftz.f32 r, {operands};")).unwrap() as u32
            )
        };
        let (nearest, down, up) = (result("rn"), result("rm"), result("rp"));
        assert_eq!(nearest, a.mul_add(b, c), "{operands}");
        assert!(
            [down, up].contains(&nearest) && [down, down.next_up()].contains(&up),
            "{operands}"
        );
        assert_eq!(result("rz"), if nearest > 0.0 { down } else { up }, "{operands}");
    }
}
