//! The matrix instructions against plain matrices, laid out by the PTX manual's table for each form.
#![cfg(feature = "driver")]

mod matrices;

use std::collections::HashMap;
use std::time::Duration;

use archfit_simulator::interpreter::{Launch, Module};
use archfit_simulator::memory::Memory;
use fastrand::Rng;
use matrices::{Mma, REGISTERS, ROW_FORMS, STRIDE, TILE_BYTES, bits};

/// By lane, operand and register.
type Table = [[[u64; REGISTERS]; 4]; 32];
const D: usize = 0;
const A: usize = 1;
const B: usize = 2;
const C: usize = 3;

fn run(ptx: String, mut table: Table) -> Table {
    let words = table.as_flattened_mut().as_flattened_mut();
    let bytes = run_on(ptx, words.iter().flat_map(|word| word.to_le_bytes()).collect());
    for (word, bytes) in words.iter_mut().zip(bytes.as_chunks().0) {
        *word = u64::from_le_bytes(*bytes);
    }
    table
}

fn run_on(ptx: String, bytes: Vec<u8>) -> Vec<u8> {
    let (module, mut memory) = (Module::new(ptx).unwrap(), Memory::new());
    let address = memory.allocate(bytes.len(), Some(0)).unwrap();
    memory.bytes(address, bytes.len()).unwrap().copy_from_slice(&bytes);
    module.place_variables(&mut memory, 0).unwrap();
    let launch = Launch {
        grid: [1; 3],
        block: [32, 1, 1],
        dynamic_shared_bytes: 0,
        arguments: &address.to_le_bytes(),
        gpu: 0,
        deadline: Duration::MAX,
    };
    module.kernel("run").unwrap().launch(&launch, &memory).unwrap();
    memory.bytes(address, bytes.len()).unwrap().to_vec()
}

/// The row and the column of a lane's element `i`, from "Matrix Fragments for mma".
fn position(form: &Mma, operand: usize, lane: usize, i: usize) -> (usize, usize) {
    let (group, thread) = (lane >> 2, lane % 4);
    let [m, _, k] = form.shape;
    let lower = |is_upper: bool| if is_upper { group } else { group + 8 };
    let from = |first: usize, added: usize| if i >= first { added } else { 0 };
    if form.count() == 4 {
        let high = if lane < 16 { 0 } else { 4 };
        return match operand {
            A if form.layouts.starts_with("row") => (thread + high, i),
            A => (i % 4 + high, thread),
            B if form.layouts.ends_with("row") => (thread, i + high),
            B => (i, thread + high),
            _ if form.types[operand] == "f16" => (thread + high, i),
            _ => ((lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)),
        };
    }
    match (operand, bits(form.types[A]), m, k) {
        (C | D, _, 8, _) => (group, thread * 2 + i),
        (C | D, ..) => (lower(i < 2), thread * 2 + (i & 1)),
        (A, 64, 8, 4) => (group, thread),
        (A, 32 | 64, 16, 4) => (lower(i == 0), thread),
        (A, 32 | 64, 16, 8) => (lower(i == 0 || i == 2), thread + from(2, 4)),
        (A, 64, 16, 16) if i.is_multiple_of(2) => (group, i * 2 + thread),
        (A, 64, 16, 16) => (group + 8, i * 2 - 2 + thread),
        (A, 16, 16, 8) => (lower(i < 2), thread * 2 + (i & 1)),
        (A, 16, 16, 16) => (lower(matches!(i, 0..2 | 4..6)), thread * 2 + (i & 1) + from(4, 8)),
        (A, 8, 8, 16) => (group, thread * 4 + i),
        (A, 8, 16, 16) => (lower(i < 4), thread * 4 + (i & 3)),
        (A, 8, 16, 32) => (lower(matches!(i, 0..4 | 8..12)), thread * 4 + (i & 3) + from(8, 16)),
        (A, 4, 8, 32) => (group, thread * 8 + i),
        (A, 4, 16, 32) => (lower(i < 8), thread * 8 + (i & 7)),
        (A, 4, 16, 64) => (lower(matches!(i, 0..8 | 16..24)), thread * 8 + (i & 7) + from(16, 32)),
        (A, 1, 8, 128) => (group, thread * 32 + i),
        (A, 1, 16, 128) => (lower(i < 32), thread * 32 + (i & 31)),
        (A, 1, 16, 256) => {
            (lower(matches!(i, 0..32 | 64..96)), thread * 32 + (i & 31) + from(64, 128))
        }
        (B, 32 | 64, ..) => (thread + i * 4, group),
        (B, 16, ..) => (thread * 2 + (i & 1) + from(2, 8), group),
        (B, 8, ..) => (thread * 4 + (i & 3) + from(4, 16), group),
        (B, 4, ..) => (thread * 8 + (i & 7) + from(8, 32), group),
        (B, 1, ..) => (thread * 32 + (i & 31) + from(32, 128), group),
        _ => panic!("{} has no table", form.name()),
    }
}

/// The bits of a whole number that the type holds exactly.
fn encode(name: &str, value: i64) -> u64 {
    let (exponent_bits, fraction_bits) = match name {
        "f64" => return (value as f64).to_bits(),
        "f32" | "tf32" => (8, 23),
        "f16" => (5, 10),
        "bf16" => (8, 7),
        "e4m3" => (4, 3),
        "e5m2" => (5, 2),
        _ => return value as u64 & ((1 << bits(name)) - 1),
    };
    let Some(power) = value.unsigned_abs().checked_ilog2() else { return 0 };
    let exponent = u64::from(power) + (1 << (exponent_bits - 1)) - 1;
    let fraction = (value.unsigned_abs() - (1 << power)) << fraction_bits >> power;
    (u64::from(value < 0) << exponent_bits | exponent) << fraction_bits | fraction
}

/// Floats are small enough that no order of a sum rounds. Integers cover their whole range.
fn draw(name: &str, random: &mut Rng) -> i64 {
    match name {
        "s32" => [i32::MIN + 40, 0, i32::MAX - 40][random.usize(..3)] as i64 + random.i64(-40..=40),
        "s8" | "s4" => random.i64(-1 << (bits(name) - 1)..1 << (bits(name) - 1)),
        "u8" | "u4" | "b1" => random.i64(0..1 << bits(name)),
        _ => random.i64(-7..=7),
    }
}

/// One element of d, where `value` gives an element of a, b or c.
fn plain_product(
    form: &Mma,
    value: impl Fn(usize, usize, usize) -> i64,
    row: usize,
    column: usize,
) -> i64 {
    let mut sum = value(C, row, column);
    for k in 0..form.shape[2] {
        let (a, b) = (value(A, row, k), value(B, k, column));
        sum += if form.suffix == ".xor.popc" { a ^ b } else { a * b };
    }
    if form.suffix == ".satfinite" { sum.clamp(i32::MIN.into(), i32::MAX.into()) } else { sum }
}

#[test]
fn every_wmma_gives_the_plain_product() {
    let mut random = Rng::with_seed(22);
    for form in matrices::tile_products() {
        let ([m, n, k], layouts) = (form.shape, Vec::from_iter(form.layouts.split('.')));
        let sizes = [(m, n), (m, k), (k, n), (m, n)];
        let places = |operand: usize| {
            let (rows, columns) = sizes[operand];
            (0..rows * columns).map(move |at| (at / columns, at % columns))
        };
        let put = |bytes: &mut [u8], operand: usize, (row, column), value| {
            let by_rows = layouts[[2, 0, 1, 2][operand]] == "row";
            let (line, along, length) = if by_rows { (row, column, n) } else { (column, row, m) };
            let (name, stride) = (form.types[operand], if operand == C { length } else { STRIDE });
            let bit: usize = (line * stride + along) * bits(name);
            let bytes = &mut bytes[operand * TILE_BYTES + bit / 8..];
            for (to, byte) in bytes.iter_mut().zip((encode(name, value) << (bit % 8)).to_le_bytes())
            {
                *to |= byte;
            }
        };
        let (mut bytes, mut values) = (vec![0; 4 * TILE_BYTES], HashMap::new());
        for operand in [A, B, C] {
            for place in places(operand) {
                let value = draw(form.types[operand], &mut random);
                values.insert((operand, place), value);
                put(&mut bytes, operand, place, value);
            }
        }
        let got = run_on(matrices::tile_product(&form), bytes.clone());
        for (row, column) in places(D) {
            let value = |operand, row, column| values[&(operand, (row, column))];
            put(&mut bytes, D, (row, column), plain_product(&form, value, row, column));
        }
        assert!(got == bytes, "w{}", form.name());
    }
}

#[test]
fn every_mma_gives_the_plain_product() {
    let mut random = Rng::with_seed(22);
    for form in matrices::products() {
        let (mut table, mut values) = (Table::default(), HashMap::new());
        let place = |operand, lane: usize, i| {
            (if form.count() == 4 { lane % 16 / 4 } else { 0 }, position(&form, operand, lane, i))
        };
        let put = |registers: &mut [u64; REGISTERS], operand: usize, i: usize, value| {
            let (name, width) = (form.types[operand], bits(form.types[operand]).min(32));
            registers[i * width / 32] |= encode(name, value) << (i * width % 32);
        };
        for (lane, row) in table.iter_mut().enumerate() {
            for operand in [A, B, C] {
                for i in 0..form.elements(operand) {
                    let value = draw(form.types[operand], &mut random);
                    assert!(values.insert((operand, place(operand, lane, i)), value).is_none());
                    put(&mut row[operand], operand, i, value);
                }
            }
        }
        for (lane, got) in run(form.ptx(), table).iter().enumerate() {
            let mut expected = [0; REGISTERS];
            for i in 0..form.elements(D) {
                let (product, (row, column)) = place(D, lane, i);
                let value = |operand, row, column| values[&(operand, (product, (row, column)))];
                put(&mut expected, D, i, plain_product(&form, value, row, column));
            }
            assert_eq!(got[D], expected, "{}, lane {lane}", form.name());
        }
    }
}

#[test]
fn tf32_ignores_the_low_bits_of_its_factors() {
    let form = matrices::products().into_iter().find(|form| form.types[A] == "tf32").unwrap();
    let almost_one = [encode("f32", 1) | 0x1fff; REGISTERS];
    let table = run(form.ptx(), [[[0; REGISTERS], almost_one, almost_one, [0; REGISTERS]]; 32]);
    assert_eq!(table[0][D][0], encode("f32", form.shape[2] as i64));
}

fn random_table(random: &mut Rng) -> Table {
    [(); 32].map(|()| [(); 4].map(|()| [(); REGISTERS].map(|()| random.u32(..).into())))
}

fn half(registers: &[u64], index: usize) -> u16 {
    (registers[index / 2] >> (index % 2 * 16)) as u16
}

/// An element of the 8 by 8 matrix in one register, of which four lanes hold each row.
fn element(table: &Table, operand: usize, register: usize, row: usize, column: usize) -> u16 {
    half(&table[4 * row + column / 2][operand][register..], column % 2)
}

#[test]
fn ldmatrix_and_stmatrix_move_the_rows_that_the_lanes_name() {
    let mut random = Rng::with_seed(22);
    for opcode in ["ldmatrix", "stmatrix"] {
        for ((count, transposes), is_generic) in
            ROW_FORMS.into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let (mut table, mut named) = (random_table(&mut random), Vec::from_iter(0..32));
            random.shuffle(&mut named);
            for (lane, row) in table.iter_mut().enumerate() {
                // The other lanes' addresses are not used.
                row[B][0] = if lane < 8 * count { named[lane] as u64 } else { 1000 };
            }
            let after = run(matrices::rows(opcode, count, transposes, is_generic), table);
            let (registers, memory) = if opcode == "ldmatrix" {
                (&after, &table.map(|row| row[A]))
            } else {
                (&table, &after.map(|row| row[C]))
            };
            for index in 0..64 * count {
                let (matrix, row, column) = (index / 64, index / 8 % 8, index % 8);
                let in_memory = half(&memory[named[8 * matrix + row]], column);
                let (row, column) = if transposes { (column, row) } else { (row, column) };
                assert_eq!(
                    element(registers, D, matrix, row, column),
                    in_memory,
                    "{opcode} x{count}"
                );
            }
        }
    }
}

#[test]
fn movmatrix_transposes() {
    let table = run(matrices::transpose(), random_table(&mut Rng::with_seed(22)));
    for (row, column) in (0..64).map(|index| (index / 8, index % 8)) {
        assert_eq!(element(&table, D, 0, row, column), element(&table, A, 0, column, row));
    }
}
