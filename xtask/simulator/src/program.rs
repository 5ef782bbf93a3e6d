//! A decoded kernel, with the functions that it calls. Running it looks up no name.
//!
//! Every operand is a slot of the register file. Constants, parameters and special registers have
//! slots too, which are filled before a warp starts.

use std::sync::Arc;

use crate::formula::{Fragment, Lanewise, Product, Update};
use crate::ptx::{Space, Type, Variable};

/// An index into a warp's register file.
pub type Slot = usize;
/// Takes the results that nobody wants.
pub const SINK: Slot = 0;
pub const CARRY: Slot = 1;

/// Where each space appears among generic addresses. No host allocation is up there.
pub const SHARED_WINDOW: u64 = 0xffff_0001 << 32;
pub const LOCAL_WINDOW: u64 = 0xffff_0002 << 32;
pub const PARAMETER_WINDOW: u64 = 0xffff_0003 << 32;
/// A function's address is this plus its index in the module.
pub const FUNCTION_WINDOW: u64 = 0xffff_0004 << 32;
/// Dynamic shared memory is at 0, and the shared variables follow this far apart, so that an overrun
/// of one does not land in the next.
pub const SHARED_SPACING: u64 = 1 << 20;

#[derive(Default)]
pub struct Program {
    /// The kernel starts at 0.
    pub steps: Vec<Step>,
    pub slots: usize,
    pub constants: Vec<(Slot, u64)>,
    /// The kernel's arguments, by their type and offset.
    pub arguments: Vec<(Slot, Type, usize)>,
    pub specials: Vec<(Slot, Special)>,
    /// By index in the module. Only the functions that the kernel can reach are there.
    pub routines: Vec<Option<Routine>>,
    pub frame_bytes: usize,
    /// The static shared variables that it uses.
    pub shared: Vec<Variable>,
    /// How much of a GPU's shared memory they would take.
    pub shared_bytes: usize,
}

pub struct Routine {
    pub start: usize,
    /// Holds the local address of its frame.
    pub frame: Slot,
    pub frame_bytes: usize,
    /// What a recursive call must put back.
    pub registers: Vec<Slot>,
    pub parameters: Vec<Place>,
    pub results: Vec<Place>,
}

/// Where an argument or a result of a call is.
#[derive(Clone, Copy)]
pub enum Place {
    Register(Slot),
    Frame { offset: usize, bytes: usize },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Special {
    ThreadIndex(usize),
    BlockIndex(usize),
    BlockSize(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// A mask of the lanes below this one, of this one and of those above, each if it is wanted.
    LaneMask([bool; 3]),
    DynamicSharedBytes,
}

pub struct Step {
    /// Where the instruction is in the text.
    pub at: usize,
    /// A predicate, and the value for which a lane takes part.
    pub guard: Option<(Slot, bool)>,
    pub action: Action,
}

pub enum Action {
    Compute {
        to: Slot,
        from: [Slot; 4],
        function: Lanewise,
        second: Option<(Slot, Lanewise)>,
    },
    Unpack {
        to: Vec<Slot>,
        from: Slot,
        bits: u32,
    },
    Clock {
        to: Slot,
    },
    /// `polls` marks a load that may be waiting for another thread's store.
    Load {
        to: Vec<Slot>,
        address: Address,
        element: Type,
        polls: bool,
    },
    Store {
        from: Vec<Slot>,
        address: Address,
        element: Type,
    },
    Atomic(Atomic),
    Copying(Copying),
    Fence,
    Branch(usize),
    BranchTable {
        index: Slot,
        targets: Vec<usize>,
    },
    Call(Call),
    Return,
    /// Gives the address of new local memory. `mask` has the bits of `bytes` that count.
    GrowStack {
        to: Slot,
        bytes: Slot,
        mask: u64,
        alignment: usize,
    },
    RestoreStack {
        top: Slot,
        mask: u64,
    },
    Exit,
    Trap,
    ActiveMask {
        to: Slot,
    },
    Collective(Collective),
    Matrix(Matrix),
    Barrier(Barrier),
}

/// The address is `(base + offset) & mask`.
#[derive(Clone, Copy)]
pub struct Address {
    pub space: Space,
    pub base: Slot,
    pub offset: u64,
    pub mask: u64,
}

pub struct Atomic {
    pub to: Slot,
    pub from: [Slot; 2],
    pub address: Address,
    pub element: Type,
    pub in_global: Update,
    pub in_shared: Update,
}

/// `cp.async`
pub enum Copying {
    /// `read` holds how many of the bytes are read. The rest are zeros.
    Start {
        to: Address,
        from: Address,
        bytes: usize,
        read: Slot,
    },
    Commit,
    /// Leaves this many of the newest groups pending.
    WaitForAllBut(u64),
    WaitForAll,
}

pub enum Matrix {
    Multiply { to: Vec<Slot>, from: [Vec<Slot>; 3], product: Arc<Product> },
    Transpose { to: Slot, from: Slot },
    LoadRows(Rows),
    StoreRows(Rows),
    LoadTile(Box<Tile>),
    StoreTile(Box<Tile>),
}

/// The operands of `wmma.load` and `wmma.store`.
pub struct Tile {
    pub slots: Vec<Slot>,
    pub fragment: Fragment,
    pub address: Address,
    /// Holds the number of elements from one row to the next, or from one column.
    pub stride: Slot,
    pub by_rows: bool,
}

/// The operands of `ldmatrix` and `stmatrix`, with a slot for each matrix.
pub struct Rows {
    pub slots: Vec<Slot>,
    pub address: Address,
    pub transposes: bool,
}

pub struct Call {
    pub callee: Callee,
    pub arguments: Vec<Place>,
    pub results: Vec<Place>,
}

#[derive(Clone, Copy)]
pub enum Callee {
    /// The slot holds the function's address.
    Function(Slot),
    Print,
    FailAssertion,
}

/// An instruction that the lanes in `members` run together.
pub struct Collective {
    pub exchange: Exchange,
    pub members: Slot,
    pub to: [Slot; 2],
    pub from: [Slot; 3],
}

pub enum Exchange {
    Wait,
    Shuffle(Shuffle),
    Vote(Vote),
    Match { wants_all: bool, mask: u64 },
    Reduce(Update),
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}

#[derive(Clone, Copy)]
pub enum Vote {
    All,
    Any,
    Uniform,
    Ballot,
    Count,
}

pub struct Barrier {
    pub number: Slot,
    /// Without it, the barrier is for the whole block.
    pub threads: Option<Slot>,
    /// `bar.arrive` does not.
    pub waits: bool,
    /// All of a warp must wait at this very instruction.
    pub is_aligned: bool,
    /// `bar.red`: the vote, its result and its predicate.
    pub vote: Option<(Vote, Slot, Slot)>,
}

impl Space {
    /// What turns one of its addresses into a generic one.
    pub fn window(self) -> u64 {
        match self {
            Self::Shared => SHARED_WINDOW,
            Self::Local => LOCAL_WINDOW,
            Self::Parameter => PARAMETER_WINDOW,
            _ => 0,
        }
    }

    /// Where `address` is, if an instruction names this space.
    pub fn of(self, address: u64) -> Self {
        if self == Self::Generic { Self::of_generic(address) } else { self }
    }

    pub fn of_generic(address: u64) -> Self {
        match address >> 32 << 32 {
            SHARED_WINDOW => Self::Shared,
            LOCAL_WINDOW => Self::Local,
            PARAMETER_WINDOW => Self::Parameter,
            _ => Self::Global,
        }
    }
}
