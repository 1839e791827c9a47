//! Wraps a few lines of PTX in a kernel, and runs them.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use samplegate_ptx::{Access, Card, Device, Error, Kernel, Launch, Module, Options, Report, Schedule};

pub const HEADER: &str = ".version 8.8\n.target sm_90\n.address_size 64\n";
pub const SCHEDULES: [Schedule; 5] =
    [Schedule::Even, Schedule::Reversed, Schedule::Seeded(1), Schedule::Seeded(2), Schedule::Seeded(3)];
/// Of each of the two buffers.
pub const WORDS: usize = 1 << 14;

/// A kernel around `body`, whose lines are the lines of `test.cu`.
///
/// `%t` is the thread, `%b` the block and `%g` the thread in the grid. `%out` and `%aux` are buffers, and `%o`
/// is the thread's word of `%out`. `tile` is shared memory, and `%s` the thread's word of it.
pub fn source(body: &str) -> String {
    let lines = body.lines().zip(1..).map(|(line, number)| format!(".loc 1 {number} 0\n{line}\n"));
    format!(
        "{HEADER}.file 1 \"test.cu\"
        .visible .entry test(.param .u64 out, .param .u64 aux) {{
            .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<16>, %t, %b, %g, %s; .reg .b64 %d<8>, %out, %aux, %o;
            .shared .align 16 .b8 tile[4096];
            ld.param.u64 %out, [out]; ld.param.u64 %aux, [aux];
            mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; mov.u32 %g, %ntid.x; mad.lo.u32 %g, %g, %b, %t;
            mad.wide.u32 %o, %g, 4, %out; mov.u32 %s, tile; mad.lo.u32 %s, %t, 4, %s;
            {}
        }}",
        lines.collect::<String>()
    )
}

pub fn decode(body: &str) -> Result<Kernel, Error> {
    Module::parse(source(body))?.kernel("test")
}

/// A launch of [`source`]. `%out` starts unwritten, and `%aux` as zeros.
#[derive(Clone)]
pub struct Test {
    pub body: String,
    pub card: Card,
    pub launch: Launch,
    pub options: Options,
}

pub struct Ran {
    pub report: Report,
    pub out: Vec<u32>,
    pub aux: Vec<u32>,
}

impl Test {
    pub fn new(blocks: u32, threads: u32, body: &str) -> Self {
        let options = Options { budget: 100_000, ..Options::default() };
        Self {
            body: body.into(),
            card: Card::default(),
            launch: Launch::new([blocks, 1, 1], [threads, 1, 1]),
            options,
        }
    }

    pub fn cluster(mut self, blocks: u32) -> Self {
        self.launch.cluster = Some([blocks, 1, 1]);
        self
    }

    pub fn under(&self, schedule: Schedule) -> Self {
        Self { options: Options { schedule, ..self.options }, ..self.clone() }
    }

    pub fn run(&self) -> Ran {
        self.run_on(&mut Device::new(self.card))
    }

    pub fn run_on(&self, device: &mut Device) -> Ran {
        let buffers = [device.memory.allocate(4 * WORDS), device.memory.upload(&[0; 4 * WORDS])];
        let launch = self.launch.clone().param(buffers[0].to_le_bytes()).param(buffers[1].to_le_bytes());
        let report = device.launch(&decode(&self.body).unwrap(), &launch, &self.options).unwrap();
        let [out, aux] = buffers.map(|buffer| words(device, buffer, WORDS));
        buffers.into_iter().for_each(|buffer| device.memory.free(buffer).unwrap());
        Ran { report, out, aux }
    }

    /// Under every schedule, with and without checkers, it is clean and each thread's word is as expected.
    #[track_caller]
    pub fn gives(&self, expected: impl Fn(u32) -> u32) {
        let expected: Vec<u32> = (0..self.launch.grid[0] * self.launch.block[0]).map(expected).collect();
        for (schedule, check) in
            SCHEDULES.into_iter().flat_map(|schedule| [(schedule, true), (schedule, false)])
        {
            let ran = Self { options: Options { schedule, check, ..self.options }, ..self.clone() }.run();
            assert_clean(&ran.report, schedule);
            assert_eq!(ran.out[..expected.len()], expected, "under {schedule:?}");
        }
    }

    /// The line of the body that has this text.
    #[track_caller]
    pub fn line(&self, text: &str) -> u32 {
        1 + self.body.lines().position(|line| line.contains(text)).expect("the body has the text") as u32
    }
}

#[track_caller]
pub fn assert_clean(report: &Report, schedule: Schedule) {
    let hazards: Vec<_> = report.hazards.iter().map(ToString::to_string).collect();
    assert!(
        report.fault.is_none() && !report.races_incomplete && hazards.is_empty(),
        "under {schedule:?}: {:?} {hazards:#?}",
        report.fault
    );
}

pub fn line_of(access: &Access) -> u32 {
    access.location.frames()[0].line
}

pub fn words(device: &Device, address: u64, count: usize) -> Vec<u32> {
    let bytes = device.memory.read(address, 4 * count).unwrap();
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// The same values on every run.
pub fn sample<S: Strategy>(strategy: S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

pub fn triples(operand: impl Strategy<Value = u64>) -> Vec<[u64; 3]> {
    sample(proptest::array::uniform3(operand), 4096)
}

/// Runs `code` once for each triple. It reads `a16`, `b32`, `c64` and so on, and writes one of `d16`, `d32`,
/// `d64` and `p`.
pub fn evaluate(code: &str, inputs: &[[u64; 3]]) -> Vec<u64> {
    let loads = ["a", "b", "c"].iter().zip([0, 8, 16]).map(|(name, at)| {
        // The narrow registers are cut from the wide one, so the bits above a type are not zero.
        format!("ld.global.b64 {name}64, [row+{at}]; mov.b64 {{{name}32, _}}, {name}64; mov.b32 {{{name}16, _}}, {name}32;")
    });
    let text = format!(
        "{HEADER}.entry test(.param .u64 rows, .param .u32 count) {{
            .reg .pred p, q; .reg .b16 a16, b16, c16, d16; .reg .b32 a32, b32, c32, d32, id, n;
            .reg .b64 a64, b64, c64, d64, row, part;
            mov.u32 id, %ctaid.x; mov.u32 n, %tid.x; mad.lo.u32 id, id, 64, n;
            ld.param.u32 n, [count]; setp.ge.u32 q, id, n; @q ret;
            ld.param.u64 row, [rows]; mad.wide.u32 row, id, 24, row;
            {}
            mov.pred p, 0; mov.b16 d16, 0; mov.b32 d32, 0; mov.b64 d64, 0;
            {code};
            cvt.u64.u32 part, d32; or.b64 d64, d64, part; cvt.u64.u16 part, d16; or.b64 d64, d64, part;
            @p or.b64 d64, d64, 1;
            st.global.b64 [row], d64;
        }}",
        loads.collect::<String>()
    );
    let kernel = Module::parse(text).unwrap().kernel("test").unwrap();
    let mut device = Device::new(Card::default());
    let rows =
        device.memory.upload(&inputs.as_flattened().iter().flat_map(|x| x.to_le_bytes()).collect::<Vec<_>>());
    let count = inputs.len() as u32;
    let launch = Launch::new([count.div_ceil(64), 1, 1], [64, 1, 1])
        .param(rows.to_le_bytes())
        .param(count.to_le_bytes());
    assert_clean(&device.launch(&kernel, &launch, &Options::default()).unwrap(), Schedule::Even);
    words(&device, rows, 6 * inputs.len())
        .chunks(6)
        .map(|row| u64::from(row[1]) << 32 | u64::from(row[0]))
        .collect()
}

#[track_caller]
pub fn check(code: &str, inputs: &[[u64; 3]], expected: impl Fn(u64, u64, u64) -> u64) {
    for (&[a, b, c], got) in inputs.iter().zip(evaluate(code, inputs)) {
        let expected = expected(a, b, c);
        assert!(got == expected, "{code} of {a:#x}, {b:#x}, {c:#x} gave {got:#x}, not {expected:#x}");
    }
}

/// One case, whose operands are literals in the code.
#[track_caller]
pub fn check_one(code: &str, expected: u64) {
    check(code, &[[0; 3]], |_, _, _| expected);
}
