//! The shortcuts that handle a whole warp at once, against what its lanes do one by one.
#![cfg(feature = "driver")]

use std::time::Duration;

use archfit_simulator::interpreter::{Launch, Module};
use archfit_simulator::memory::Memory;
use fastrand::Rng;

const DATA_BYTES: usize = 100;

/// Runs one warp, in which each lane has its input in `a` and `b` and leaves its result in `d`.
/// `data` is the address of bytes that count up from 0. A failure is given by its code.
fn run(body: &str, inputs: [[i32; 2]; 32]) -> Result<Vec<u64>, u32> {
    let ptx = format!(
        ".version 7.8\n.target sm_80\n.address_size 64\n.entry k(.param .u64 table, .param .u64 bytes) {{
         .reg .pred p; .reg .b32 lane, a, b, r; .reg .b64 own, data, d; mov.u32 lane, %laneid;
         ld.param.u64 own, [table]; ld.param.u64 data, [bytes]; mad.wide.u32 own, lane, 8, own;
         ld.v2.b32 {{a, b}}, [own]; mov.b64 d, 0; {body} st.b64 [own], d; }}"
    );
    let (module, mut memory) = (Module::new(ptx).unwrap(), Memory::new());
    let table = inputs.as_flattened().iter().flat_map(|input| input.to_le_bytes()).collect();
    let addresses = [table, Vec::from_iter(0..DATA_BYTES as u8)].map(|bytes| {
        let address = memory.allocate(bytes.len(), Some(0)).unwrap();
        memory.bytes(address, bytes.len()).unwrap().copy_from_slice(&bytes);
        address
    });
    module.place_variables(&mut memory, 0).unwrap();
    let arguments = addresses.map(u64::to_le_bytes);
    let launch = Launch {
        grid: [1; 3],
        block: [32, 1, 1],
        dynamic_shared_bytes: 0,
        arguments: arguments.as_flattened(),
        gpu: 0,
        deadline: Duration::MAX,
    };
    module
        .kernel("k")
        .unwrap()
        .launch(&launch, &memory)
        .map_err(|failure| failure.code.number())?;
    let results = memory.bytes(addresses[0], 32 * 8).unwrap().as_chunks().0;
    Ok(results.iter().copied().map(u64::from_le_bytes).collect())
}

/// Lanes that meet at two instructions take the general path.
#[test]
fn a_shuffle_gives_the_same_whether_or_not_the_warp_is_together() {
    let mut random = Rng::with_seed(22);
    for mode in ["up", "down", "bfly", "idx"].repeat(25) {
        let inputs = [(); 32].map(|()| [random.i32(..), random.i32(..)]);
        let shuffle = format!("shfl.sync.{mode}.b32 r|p, a, a, b, -1;");
        let result = "selp.b32 a, 1, 0, p; mov.b64 d, {r, a};";
        let apart =
            format!("setp.lt.u32 p, lane, 9; @p bra low; {shuffle} bra end; low: {shuffle} end:");
        let [together, apart] = [shuffle, apart].map(|it| run(&(it + result), inputs).unwrap());
        assert_eq!(together, apart, "{mode} of {inputs:?}");
    }
}

#[test]
fn a_load_checks_every_lane_that_takes_part_and_no_other() {
    let (mut random, mut outcomes) = (Rng::with_seed(22), Vec::new());
    for bytes in [1, 2, 4, 8].repeat(100) {
        let (end, is_whole) = (DATA_BYTES as i32, random.bool());
        let mut inputs = [(); 32].map(|()| {
            [random.i32(..).rem_euclid(end / bytes) * bytes, (is_whole || random.bool()).into()]
        });
        inputs[random.usize(..32)][0] =
            random.choice([0, end - bytes, end]).unwrap() + random.i32(-bytes..=1);
        let load = |[offset, takes_part]: [i32; 2]| match offset {
            _ if takes_part == 0 => Ok(0),
            _ if offset < 0 || offset + bytes > end => Err(700),
            _ if offset % bytes != 0 => Err(716),
            _ => Ok((0..bytes).map(|index| ((offset + index) as u64) << (8 * index)).sum()),
        };
        let bits = 8 * bytes;
        let body =
            format!("mad.wide.s32 data, a, 1, data; setp.ne.s32 p, b, 0; @p ld.u{bits} d, [data];");
        let outcome = run(&body, inputs);
        assert_eq!(outcome, inputs.into_iter().map(load).collect(), "{bytes} bytes at {inputs:?}");
        outcomes.push(outcome.err());
    }
    assert!([None, Some(700), Some(716)].iter().all(|outcome| outcomes.contains(outcome)));
}
