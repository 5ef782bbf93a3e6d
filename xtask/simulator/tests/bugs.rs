//! Bugs that a GPU often forgives, each beside the sound kernel that is closest to it.
//!
//! The kernels run in one block of 64 threads, and leave a float at the address in `o`.
#![cfg(feature = "driver")]

use std::time::Duration;

use archfit_simulator::error::Failure;
use archfit_simulator::interpreter::{Launch, Module};
use archfit_simulator::memory::Memory;

fn run(body: &str) -> Result<f32, Failure> {
    let ptx = format!(
        ".version 7.8\n.target sm_80\n.address_size 64\n.extern .shared .f32 dynamic[];
         .entry k(.param .u64 output) {{
         .reg .pred p, first, last; .reg .b32 t, at, v, w; .reg .b64 o;
         .shared .f32 a[64], b[64];
         ld.param.u64 o, [output]; mov.u32 t, %tid.x; setp.eq.u32 first, t, 0; setp.eq.u32 last, t, 63;
         mov.u32 at, a; mad.lo.u32 at, t, 4, at;
         {body}\n}}"
    );
    let (module, mut memory) = (Module::new(ptx)?, Memory::new());
    let output = memory.allocate(8, Some(0)).unwrap();
    module.place_variables(&mut memory, 0)?;
    let launch = Launch {
        grid: [1; 3],
        block: [64, 1, 1],
        dynamic_shared_bytes: 16,
        arguments: &output.to_le_bytes(),
        gpu: 0,
        deadline: Duration::from_secs(60),
    };
    module.kernel("k")?.launch(&launch, &memory)?;
    Ok(f32::from_le_bytes(memory.bytes(output, 4).unwrap().as_chunks().0[0]))
}

#[track_caller]
fn assert_fails(body: &str, code: u32, words: &str) {
    let failure = run(body).expect_err(body);
    assert!(failure.code.number() == code && failure.reason.contains(words), "{failure:?}");
}

#[track_caller]
fn assert_gives(body: &str, expected: f32) {
    assert_eq!(run(body).unwrap(), expected, "{body}");
}

#[test]
fn an_atomic_sum_that_was_never_zeroed_fails() {
    assert_fails("atom.global.add.f32 v, [o], 1.0;", 719, "never zeroed");
    assert_fails("red.shared.add.f32 [a], 1.0;", 719, "never zeroed");
    assert_fails("red.add.f64 [o], 1.0;", 719, "never zeroed");
    assert_gives("@first st.f32 [o], 0.0; bar.sync 0; red.add.f32 [o], 1.0;", 64.0);
}

#[test]
fn a_plain_sum_that_was_never_zeroed_is_not_a_number() {
    for sum in ["ld.f32 v, [o];", "ld.shared.f32 v, [a];", "ld.u16 w, [o]; cvt.f32.f16 v, w;", ""] {
        let body = format!("@!first ret; {sum} add.f32 v, v, 1.0; st.f32 [o], v;");
        assert!(run(&body).unwrap().is_nan(), "{sum}");
    }
}

#[test]
fn an_overrun_from_one_shared_array_into_another_fails() {
    assert_fails(
        "st.shared.f32 [at+4], 1.0;",
        700,
        "offset 256 of the shared variable `a`, which has 256",
    );
    assert_fails("ld.shared.f32 v, [b+-4];", 700, "offset -4 of the shared variable `b`");
    assert_fails(
        "cvta.shared.u64 o, b; ld.f32 v, [o+256]; mov.u32 w, dynamic;",
        700,
        "variable `b`",
    );
    assert_fails(
        "ld.shared.f32 v, [dynamic+-4];",
        700,
        "offset -4 of the block's dynamic shared memory",
    );
    assert_gives(
        "st.shared.f32 [at], 1.0; bar.sync 0; ld.shared.f32 v, [a+252]; st.f32 [o], v;",
        1.0,
    );
}

#[test]
fn a_barrier_that_some_lanes_go_round_fails() {
    let kernel = |others: &str| {
        format!(
            "st.shared.f32 [at], 64.0; setp.ge.u32 p, t, 40; @p bra {others}; bar.sync 0;
             after: @!first bra end; ld.shared.f32 v, [a+156]; st.f32 [o], v; end: ret;
             aside: @last st.f32 [o+4], 0.0; bra end;"
        )
    };
    assert_fails(&kernel("after"), 719, "divergent barrier");
    assert_gives(&kernel("end"), 64.0);
    assert_gives(&kernel("aside"), 64.0);
}

/// A compiler merges the last store of an early return with that of the other threads.
#[test]
fn an_early_return_may_share_its_last_store() {
    let body = "setp.ge.u32 p, t, 40; @p bra tail; bar.sync 0; tail: st.f32 [o], 1.0;";
    assert_gives(body, 1.0);
}

#[test]
fn a_warp_may_not_split_over_two_aligned_barriers() {
    let kernel = |split: u32, barrier: &str| {
        format!(
            "setp.ge.u32 p, t, {split}; @p bra other; {barrier} 0; bra end;
             other: {barrier} 0; end: st.f32 [o], 1.0;"
        )
    };
    assert_fails(&kernel(40, "bar.sync"), 719, "divergent barrier");
    assert_fails(&kernel(40, "barrier.sync.aligned"), 719, "divergent barrier");
    assert_gives(&kernel(40, "barrier.sync"), 1.0);
    assert_gives(&kernel(32, "bar.sync"), 1.0);
}

#[test]
fn a_shuffle_from_a_lane_that_has_exited_is_not_a_number() {
    let sum = |steps: &[u32]| {
        let step = |step| format!("shfl.sync.down.b32 w, v, {step}, 31, -1; add.f32 v, v, w;");
        let steps: String = steps.iter().map(step).collect();
        run(&format!("setp.ge.u32 p, t, 16; @p ret; mov.f32 v, 4.0; {steps} @first st.f32 [o], v;"))
    };
    assert!(sum(&[16, 8, 4, 2, 1]).unwrap().is_nan());
    assert_eq!(sum(&[8, 4, 2, 1]).unwrap(), 64.0);
}

#[test]
fn a_missing_barrier_fails_a_launch_of_one_block() {
    for (writer, reader) in [("first", "last"), ("last", "first")] {
        for place in ["volatile.shared.f32 [a]", "global.f32 [o+4]"] {
            let (kind, address) = place.split_once(' ').unwrap();
            let kernel = |barrier: &str| {
                format!(
                    "@{writer} st.{place}, 64.0; {barrier}
                     @{reader} ld.{kind} v, {address}; @{reader} st.f32 [o], v;"
                )
            };
            assert_fails(&kernel(""), 719, "a barrier is missing");
            assert_gives(&kernel("bar.sync 0;"), 64.0);
        }
    }
}

#[test]
fn a_launch_of_one_block_takes_effect_once() {
    let body = "@!first ret; ld.u32 v, [o]; add.u32 v, v, 3; st.u32 [o], v; st.u8 [o+1], 0;";
    assert_eq!(run(body).unwrap().to_bits(), 2);
}

#[test]
fn an_order_that_the_kernel_leaves_open_is_no_bug() {
    let any_writer = "cvt.rn.f32.u32 v, t; st.f32 [o], v;";
    let by_ticket = "@first st.shared.u32 [a], 0; bar.sync 0; atom.shared.add.u32 w, [a], 1;
                     cvt.rn.f32.u32 v, w; @first st.f32 [o], v;";
    for body in [any_writer, by_ticket] {
        assert!((0.0..64.0).contains(&run(body).unwrap()));
    }
    let unused = "@first st.shared.f32 [a], 1.0; ld.shared.f32 v, [a]; @first st.f32 [o], v;";
    assert_gives(unused, 1.0);
}
