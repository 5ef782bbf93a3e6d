//! A kernel for each form of the matrix instructions.
//!
//! Its argument is the address of a table with a row for each lane. The row has [`REGISTERS`] words
//! of 8 bytes for each of the operands d, a, b and c.
#![allow(dead_code, reason = "NVIDIA's compiler is given only the kernels")]

pub const REGISTERS: usize = 8;

const HEADING: &str =
    ".version 8.7\n.target sm_90\n.address_size 64\n.visible .entry run(.param .u64 table) {";

#[derive(Clone, Copy)]
pub struct Mma {
    pub shape: [usize; 3],
    pub layouts: &'static str,
    /// Of d, a, b and c.
    pub types: [&'static str; 4],
    pub suffix: &'static str,
}

pub fn bits(name: &str) -> usize {
    match name {
        "e4m3" | "e5m2" => 8,
        _ => name.trim_start_matches(char::is_alphabetic).parse().unwrap(),
    }
}

pub fn products() -> Vec<Mma> {
    let mut forms = Vec::new();
    let mut add = |shapes: &[[usize; 3]], layouts, types, suffix| {
        forms.extend(shapes.iter().map(|&shape| Mma { shape, layouts, types, suffix }));
    };
    for layouts in ["row.col", "row.row", "col.col", "col.row"] {
        for [d, c] in [["f16", "f16"], ["f32", "f16"], ["f32", "f32"]] {
            add(&[[8, 8, 4]], layouts, [d, "f16", "f16", c], "");
        }
    }
    let mut add = |shapes: &[[usize; 3]], sum, [a, b]: [&'static str; 2], suffix| {
        add(shapes, "row.col", [sum, a, b, sum], suffix);
    };
    for sum in ["f16", "f32"] {
        add(&[[16, 8, 8], [16, 8, 16]], sum, ["f16"; 2], "");
        for factors in [["e4m3", "e4m3"], ["e4m3", "e5m2"], ["e5m2", "e4m3"], ["e5m2", "e5m2"]] {
            add(&[[16, 8, 16], [16, 8, 32]], sum, factors, "");
        }
    }
    add(&[[16, 8, 8], [16, 8, 16]], "f32", ["bf16"; 2], "");
    add(&[[16, 8, 4], [16, 8, 8]], "f32", ["tf32"; 2], "");
    add(&[[8, 8, 4], [16, 8, 4], [16, 8, 8], [16, 8, 16]], "f64", ["f64"; 2], "");
    for suffix in ["", ".satfinite"] {
        for factors in [["s8", "s8"], ["s8", "u8"], ["u8", "s8"], ["u8", "u8"]] {
            add(&[[8, 8, 16], [16, 8, 16], [16, 8, 32]], "s32", factors, suffix);
        }
        for factors in [["s4", "s4"], ["s4", "u4"], ["u4", "s4"], ["u4", "u4"]] {
            add(&[[8, 8, 32], [16, 8, 32], [16, 8, 64]], "s32", factors, suffix);
        }
    }
    for suffix in [".and.popc", ".xor.popc"] {
        add(&[[8, 8, 128], [16, 8, 128], [16, 8, 256]], "s32", ["b1"; 2], suffix);
    }
    forms
}

impl Mma {
    pub fn name(&self) -> String {
        let ([m, n, k], types) = (self.shape, self.types.join("."));
        format!("mma.sync.aligned.m{m}n{n}k{k}.{}.{types}{}", self.layouts, self.suffix)
    }

    /// How many products a warp computes at once.
    pub fn count(&self) -> usize {
        if self.shape == [8, 8, 4] && self.types[1] == "f16" { 4 } else { 1 }
    }

    /// How many elements of an operand each lane has.
    pub fn elements(&self, operand: usize) -> usize {
        let [m, n, k] = self.shape;
        [m * n, m * k, k * n, m * n][operand] * self.count() / 32
    }

    pub fn ptx(&self) -> String {
        let operands = [0, 1, 2, 3].map(|operand| {
            vector(operand, self.elements(operand) * bits(self.types[operand]).min(32) / 32)
        });
        let word = if self.types[0] == "f64" { "f64" } else { "b32" };
        kernel(word, &format!("{} {};", self.name(), operands.join(", ")))
    }
}

/// The forms of `wmma`, whose layouts are those of a, b and then c and d.
pub fn tile_products() -> Vec<Mma> {
    let mut forms = Vec::new();
    for layouts in ["row.col.row", "row.col.col", "col.row.row"] {
        let mut add = |shape, [d, a, c]: [&'static str; 3], suffix| {
            forms.push(Mma { shape, layouts, types: [d, a, a, c], suffix });
        };
        for shape in [[16, 16, 16], [32, 8, 16], [8, 32, 16]] {
            for [d, c] in [["f16", "f16"], ["f32", "f16"], ["f16", "f32"], ["f32", "f32"]] {
                add(shape, [d, "f16", c], "");
            }
            add(shape, ["f32", "bf16", "f32"], "");
            add(shape, ["s32", "s8", "s32"], "");
            add(shape, ["s32", "u8", "s32"], ".satfinite");
        }
        add([16, 16, 8], ["f32", "tf32", "f32"], "");
        add([8, 8, 4], ["f64"; 3], "");
        if layouts.starts_with("row.col") {
            add([8, 8, 32], ["s32", "s4", "s32"], "");
            add([8, 8, 32], ["s32", "u4", "s32"], "");
            add([8, 8, 128], ["s32", "b1", "s32"], ".xor.popc");
        }
    }
    forms
}

/// In elements. c has none, and so is dense.
pub const STRIDE: usize = 256;
/// A kernel of `wmma` takes no table, but d, a, b and c, each in this many bytes.
pub const TILE_BYTES: usize = 32 * STRIDE * 8;

pub fn tile_product(form: &Mma) -> String {
    let ([m, n, k], layouts) = (form.shape, Vec::from_iter(form.layouts.split('.')));
    let registers = |operand: usize| match (operand, form.types[operand]) {
        (1 | 2, "f16") => vector(operand, 8),
        (_, name) => {
            vector(operand, [m * n, m * k, k * n, m * n][operand] * bits(name).min(32) / 1024)
        }
    };
    let [d, a, b, c] = [0, 1, 2, 3].map(registers);
    let [d_type, a_type, b_type, c_type] = form.types;
    let types = if a_type == "f16" { format!("{d_type}.{c_type}") } else { form.types.join(".") };
    let (before, after) = if a_type == "b1" { (form.suffix, "") } else { ("", form.suffix) };
    let [a_layout, b_layout, layout] = layouts[..] else { panic!("three layouts") };
    let (shape, word) = (format!("m{m}n{n}k{k}"), if a_type == "f64" { "f64" } else { "b32" });
    let [at_a, at_b, at_c] = [1, 2, 3].map(|operand| operand * TILE_BYTES);
    format!(
        "{HEADING} .reg .{word} d<8>, a<8>, b<8>, c<8>; .reg .b64 at; ld.param.u64 at, [table];
         wmma.load.a.sync.aligned.{a_layout}.{shape}.{a_type} {a}, [at+{at_a}], {STRIDE};
         wmma.load.b.sync.aligned.{b_layout}.{shape}.global.{b_type} {b}, [at+{at_b}], {STRIDE};
         wmma.load.c.sync.aligned.{layout}.{shape}.{c_type} {c}, [at+{at_c}];
         wmma.mma{before}.sync.aligned.{a_layout}.{b_layout}.{shape}.{types}{after} {d}, {a}, {b}, {c};
         wmma.store.d.sync.aligned.{layout}.{shape}.{d_type} [at], {d}, {STRIDE};\n}}"
    )
}

/// `ldmatrix` and `stmatrix`: the number of matrices, and whether they are transposed.
pub const ROW_FORMS: [(usize, bool); 6] =
    [(1, false), (2, false), (4, false), (1, true), (2, true), (4, true)];

/// Each lane owns a row of shared memory, which starts as its a and ends as its c, and gives the
/// instruction the row that its b0 names. d is loaded, or stored.
pub fn rows(opcode: &str, count: usize, transposes: bool, is_generic: bool) -> String {
    let (space, address) = if is_generic { ("", "[generic]") } else { (".shared", "[b0]") };
    let registers = vector(0, count);
    let operands =
        if opcode == "ldmatrix" { [&*registers, address] } else { [address, &*registers] };
    let (trans, operands) = (if transposes { ".trans" } else { "" }, operands.join(", "));
    let body = format!(
        ".shared .align 16 .b8 tile[512]; .reg .b32 start, own; .reg .b64 generic;
         mov.u32 start, tile; mad.lo.u32 own, lane, 16, start; mad.lo.u32 b0, b0, 16, start;
         cvt.u64.u32 generic, b0; cvta.shared.u64 generic, generic;
         st.shared.v4.b32 [own], {{a0, a1, a2, a3}}; bar.sync 0;
         {opcode}.sync.aligned.m8n8.x{count}{trans}{space}.b16 {operands}; bar.sync 0;
         ld.shared.v4.b32 {{c0, c1, c2, c3}}, [own];"
    );
    kernel("b32", &body)
}

pub fn transpose() -> String {
    kernel("b32", "movmatrix.sync.aligned.m8n8.trans.b16 d0, a0;")
}

/// Every kernel, with a name.
pub fn kernels() -> Vec<(String, String)> {
    let mut kernels: Vec<_> = products().iter().map(|form| (form.name(), form.ptx())).collect();
    for opcode in ["ldmatrix", "stmatrix"] {
        for (count, transposes) in ROW_FORMS {
            for is_generic in [false, true] {
                kernels.push((opcode.to_owned(), rows(opcode, count, transposes, is_generic)));
            }
        }
    }
    kernels.extend(
        tile_products().iter().map(|form| (format!("w{}", form.name()), tile_product(form))),
    );
    kernels.push(("movmatrix".to_owned(), transpose()));
    kernels
}

fn vector(operand: usize, count: usize) -> String {
    let names: Vec<_> = (0..count).map(|index| register(operand * REGISTERS + index)).collect();
    format!("{{{}}}", names.join(", "))
}

fn register(index: usize) -> String {
    format!("{}{}", ["d", "a", "b", "c"][index / REGISTERS], index % REGISTERS)
}

fn kernel(word: &str, body: &str) -> String {
    let (mut loads, mut stores) = (String::new(), String::new());
    for index in 0..4 * REGISTERS {
        loads += &format!("ld.{word} {}, [row+{}];\n", register(index), 8 * index);
        stores += &format!("st.{word} [row+{}], {};\n", 8 * index, register(index));
    }
    let row_bytes = 4 * REGISTERS * 8;
    format!(
        "{HEADING}
         .reg .{word} d<8>, a<8>, b<8>, c<8>; .reg .b32 lane; .reg .b64 row;
         mov.u32 lane, %laneid; ld.param.u64 row, [table]; mad.wide.u32 row, lane, {row_bytes}, row;
         {loads}{body}\n{stores}ret;\n}}\n"
    )
}
