//! What one driver made of one check.

#[derive(PartialEq)]
pub enum Outcome {
    /// The buffers after the launch.
    Bytes(Vec<u8>),
    Error(u32),
    /// The gate's exit code.
    Exit(Option<i32>),
    /// What a program printed before it exited with 0.
    Printed(String),
    /// The process crashed, or took too long.
    Died(String),
}

impl Outcome {
    /// A line that a child printed.
    pub fn parse(line: &str) -> Option<Self> {
        if let Some(code) = line.strip_prefix("error ") {
            return code.parse().ok().map(Self::Error);
        }
        let hex = line.strip_prefix("bytes ")?;
        let byte = |at| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
        (0..hex.len()).step_by(2).map(byte).collect::<Option<_>>().map(Self::Bytes)
    }

    /// `self` is the machine's. A process that died never counts as agreeing.
    pub fn difference(&self, simulated: &Self, tolerance: u64) -> Option<String> {
        let (machine, simulator) = match (self, simulated) {
            (Self::Bytes(machine), Self::Bytes(simulator)) if machine.len() == simulator.len() => {
                let pairs = words(machine).zip(words(simulator)).enumerate();
                let mut differing = pairs.filter(|(_, (a, b))| a.abs_diff(*b) > tolerance);
                let (index, (machine, simulator)) = differing.next()?;
                let place =
                    format!("at byte {}, and {} more words differ", 8 * index, differing.count());
                (format!("{machine:#x}"), format!("{simulator:#x} {place}"))
            }
            (Self::Error(_) | Self::Exit(Some(_)) | Self::Printed(_), _) if self == simulated => {
                return None;
            }
            _ => (self.describe(), simulated.describe()),
        };
        Some(format!("the driver gave {machine}, and the simulator {simulator}"))
    }

    fn describe(&self) -> String {
        match self {
            Self::Bytes(_) | Self::Exit(Some(0)) => "success".to_owned(),
            Self::Error(code) => format!("error {code}"),
            Self::Exit(Some(code)) => format!("exit code {code}"),
            Self::Exit(None) => "no answer".to_owned(),
            Self::Printed(text) => format!("`{text}`"),
            Self::Died(status) => format!("no answer ({status})"),
        }
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes
        .chunks(8)
        .map(|word| word.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
