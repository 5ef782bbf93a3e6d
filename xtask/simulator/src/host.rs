//! The simulated machine, as the `ARCHFIT_SIM_*` variables describe it.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{env, process, thread};

use crate::error::Code;

pub static HOST: LazyLock<Host> = LazyLock::new(|| {
    Host::read().unwrap_or_else(|problem| {
        eprintln!("simulated driver: {problem}");
        process::abort()
    })
});

const MOST_GPUS: usize = 64;
const DEADLINE: Duration = Duration::from_secs(30);

/// A driver branch, its CUDA version as `cuDriverGetVersion` gives it, and its PTX version.
#[rustfmt::skip]
const BRANCHES: [(u32, u32, u32); 26] = [
    (0, 10020, 65), (450, 11000, 70), (455, 11010, 71), (460, 11020, 72), (465, 11030, 73),
    (470, 11040, 74), (495, 11050, 75), (510, 11060, 76), (515, 11070, 77), (520, 11080, 78),
    (525, 12000, 80), (530, 12010, 81), (535, 12020, 82), (545, 12030, 83), (550, 12040, 84),
    (555, 12050, 85), (560, 12060, 85), (565, 12070, 86), (570, 12080, 87), (575, 12090, 88),
    (580, 13000, 90), (590, 13010, 91), (595, 13020, 92), (610, 13030, 93), (615, 13040, 94),
    (620, 13050, 95),
];

pub struct Host {
    pub driver: String,
    /// 12060 is 12.6.
    pub cuda_version: u32,
    /// 85 is 8.5.
    pub ptx_version: u32,
    pub accepts_all: bool,
    pub deadline: Duration,
    pub gpus: Vec<Gpu>,
    faults: Vec<Fault>,
}

pub struct Gpu {
    /// Its place in `ARCHFIT_SIM_GPUS`.
    pub number: usize,
    pub name: String,
    pub major: u32,
    pub minor: u32,
    pub total_bytes: usize,
    pub free_bytes: usize,
    pub is_mig_slice: bool,
    pub is_integrated: bool,
    pub compute_mode: ComputeMode,
}

/// With the numbers that CUDA and NVML both use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ComputeMode {
    Default = 0,
    Prohibited = 2,
    Exclusive = 3,
}

struct Fault {
    /// `launch`, or `launch@1` for one GPU.
    place: String,
    effect: String,
    /// How many more calls it hits.
    left: AtomicU32,
}

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The digits at the start of `text`.
pub fn leading_number(text: &str) -> Option<u32> {
    text.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// The last driver branch whose CUDA version is at most this one.
pub fn branch_with(cuda_version: u32) -> u32 {
    BRANCHES.iter().rfind(|row| row.1 <= cuda_version).map_or(0, |row| row.0)
}

impl Host {
    fn read() -> Result<Self, String> {
        let driver = variable("ARCHFIT_SIM_DRIVER").unwrap_or("580.65.06".to_owned());
        let branch = leading_number(&driver).unwrap_or(0);
        let (_, cuda_version, ptx_version) =
            BRANCHES[BRANCHES.partition_point(|row| row.0 <= branch) - 1];
        let mut gpus = Vec::new();
        let list = variable("ARCHFIT_SIM_GPUS").unwrap_or_default();
        for (number, text) in list.split_terminator(';').take(MOST_GPUS).enumerate() {
            let problem = || format!("`{text}` is not NAME:CAPABILITY:TOTAL_MIB:FREE_MIB");
            gpus.push(Gpu::parse(number, text).ok_or_else(problem)?);
        }
        let deadline = match variable("ARCHFIT_SIM_DEADLINE") {
            None => DEADLINE,
            Some(text) => (text.parse().ok())
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .ok_or(format!("ARCHFIT_SIM_DEADLINE is `{text}`, and not a number of seconds"))?,
        };
        let faults = variable("ARCHFIT_SIM_FAULTS").unwrap_or_default();
        Ok(Self {
            driver,
            cuda_version,
            ptx_version,
            accepts_all: variable("ARCHFIT_SIM_ACCEPTS_ALL").is_some_and(|value| value == "1"),
            deadline,
            gpus,
            faults: faults.split(',').filter_map(Fault::parse).collect(),
        })
    }

    /// The error that is set for this step. It does not return from a hang or a crash.
    pub fn fault(&self, step: &str, gpu: Option<&Gpu>) -> Result<(), Code> {
        let is_here = |fault: &&Fault| match fault.place.split_once('@') {
            Some((place, number)) => {
                place == step && gpu.is_some_and(|gpu| number.parse() == Ok(gpu.number))
            }
            None => fault.place == step,
        };
        let Some(fault) = self.faults.iter().find(is_here) else { return Ok(()) };
        if fault
            .left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1))
            .is_err()
        {
            return Ok(());
        }
        match &*fault.effect {
            "hang" => loop {
                thread::park();
            },
            "crash" => crash(),
            code => Code::check(leading_number(code).unwrap_or(0)),
        }
    }
}

impl Fault {
    fn parse(text: &str) -> Option<Self> {
        let (place, effect) = text.split_once('=')?;
        let (effect, times) = match effect.split_once('*') {
            Some((effect, times)) => (effect, times.parse().ok()?),
            None => (effect, u32::MAX),
        };
        Some(Self { place: place.to_owned(), effect: effect.to_owned(), left: times.into() })
    }
}

impl Gpu {
    fn parse(number: usize, text: &str) -> Option<Self> {
        let fields: Vec<&str> = text.split(':').collect();
        let [name, capability, total, free, flags @ ..] = &fields[..] else { return None };
        let (major, minor) = capability.split_once('.')?;
        let bytes = |mib: &str| mib.trim().parse::<usize>().ok()?.checked_mul(1 << 20);
        Some(Self {
            number,
            name: (*name).to_owned(),
            major: major.trim().parse::<u16>().ok()?.into(),
            minor: minor.trim().parse::<u16>().ok()?.into(),
            total_bytes: bytes(total)?,
            free_bytes: bytes(free)?,
            is_mig_slice: flags.contains(&"mig"),
            is_integrated: flags.contains(&"integrated"),
            compute_mode: match flags {
                _ if flags.contains(&"prohibited") => ComputeMode::Prohibited,
                _ if flags.contains(&"exclusive") => ComputeMode::Exclusive,
                _ => ComputeMode::Default,
            },
        })
    }

    /// 86 is 8.6.
    pub fn arch(&self) -> u32 {
        self.major * 10 + self.minor
    }

    pub fn capability(&self) -> String {
        format!("{}.{}", self.major, self.minor)
    }

    /// What a block can have if its kernel asks for more than the usual 48 KiB.
    pub fn most_shared_bytes(&self) -> usize {
        1024 * match self.arch() {
            ..70 => 48,
            70..75 => 96,
            75..80 => 64,
            80 | 87 => 163,
            90..120 => 227,
            _ => 99,
        }
    }

    /// The CUDA version whose driver was the first to know it. A Jetson's comes with its system.
    pub fn first_cuda_version(&self) -> u32 {
        match self.arch() {
            80 => 11000,
            86 => 11010,
            89 | 90 => 11080,
            100 | 120 => 12080,
            103 | 121 => 12090,
            107 => 13040,
            _ => 0,
        }
    }

    /// Each GPU has a bus to itself.
    pub fn pci_bus(&self) -> u32 {
        self.number as u32 + 1
    }

    pub fn uuid(&self, of_slice: bool) -> [u8; 16] {
        let mut bytes = [0; 16];
        (bytes[0], bytes[15]) = (0xa0 + self.number as u8, of_slice.into());
        bytes
    }

    pub fn uuid_text(&self, of_slice: bool) -> String {
        let ([first, .., last], kind) = (self.uuid(of_slice), if of_slice { "MIG" } else { "GPU" });
        format!("{kind}-{first:02x}000000-0000-0000-0000-0000000000{last:02x}")
    }
}

/// Dies as a faulty driver would, whatever handler the program has set.
fn crash() -> ! {
    const SIGSEGV: c_int = 11;
    const SIG_DFL: usize = 0;
    unsafe extern "C" {
        fn signal(number: c_int, handler: usize) -> usize;
        safe fn raise(number: c_int) -> c_int;
    }
    // SAFETY: the default action is always a valid handler.
    unsafe { signal(SIGSEGV, SIG_DFL) };
    raise(SIGSEGV);
    process::abort()
}
