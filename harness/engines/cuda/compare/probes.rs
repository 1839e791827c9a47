//! A small kernel for each form of instruction in forms.txt, whose head describes its notation.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::values::Kind;

pub const THREADS: u32 = 128;
pub const BLOCKS: u32 = 16;
/// A thread's inputs, and then its outputs, each in a word of 64 bits.
pub const OPERANDS: [char; 8] = ['a', 'b', 'c', 'd', 'x', 'y', 'z', 'w'];
pub const INPUTS: usize = 4;

/// What a form needs of a card and its driver.
#[derive(Clone, Copy, PartialEq)]
pub struct Needs {
    pub architecture: u32,
    /// The form exists only on that architecture, as with `sm_100a`.
    pub is_specific: bool,
    /// Such as 87, for PTX 8.7.
    pub version: u32,
}

pub struct Probe {
    /// The line of forms.txt, with its alternatives expanded.
    pub form: String,
    pub needs: Needs,
    /// The type of each of [`OPERANDS`] that the form uses.
    pub kinds: [Option<Kind>; 8],
    body: String,
}

pub fn all() -> Vec<Probe> {
    let (mut probes, mut needs) = (Vec::new(), None);
    for line in include_str!("forms.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some((target, version)) = line.strip_prefix("[sm_").and_then(|rest| rest.split_once(' ')) {
            let number =
                |text: &str| text.replace(['a', '.', ']'], "").parse().expect("a heading has numbers");
            let is_specific = target.ends_with('a');
            needs = Some(Needs { architecture: number(target), is_specific, version: number(version) });
        } else {
            let needs = needs.expect("a heading comes first");
            probes.extend(expand(line, &BTreeMap::new()).into_iter().map(|form| Probe::new(form, needs)));
        }
    }
    probes
}

fn expand(line: &str, chosen: &BTreeMap<&str, &str>) -> Vec<String> {
    let Some((before, rest)) = line.split_once('<') else { return vec![line.into()] };
    let (inside, after) = rest.split_once('>').expect("a choice ends");
    let (name, choices) =
        inside.split_once('=').unwrap_or(("", chosen.get(inside).copied().unwrap_or(inside)));
    let with = |choice| {
        let mut chosen = chosen.clone();
        chosen.insert(name, choice);
        expand(after, &chosen).into_iter().map(move |tail| format!("{before}{choice}{tail}"))
    };
    choices.split('|').flat_map(with).collect()
}

impl Probe {
    fn new(form: String, needs: Needs) -> Self {
        let (mut kinds, mut body) = ([None; 8], String::new());
        for statement in form.split_inclusive(';') {
            let own = opcode(statement).rsplit('.').find_map(Kind::named);
            let mut pieces = statement.split('$');
            body.extend(pieces.next());
            for piece in pieces {
                let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '.').unwrap_or(piece.len());
                let (name, stated) = piece[..end].split_once('.').unwrap_or((&piece[..end], ""));
                let slot =
                    OPERANDS.iter().position(|&operand| name.starts_with(operand)).expect("an operand");
                kinds[slot] = kinds[slot].or(Kind::named(stated)).or(own);
                write!(body, "%{name}{}", &piece[end..]).expect("a string takes it");
            }
            body.push('\n');
        }
        Self { form, needs, kinds, body }
    }

    pub fn opcodes(&self) -> impl Iterator<Item = &str> {
        self.form.split(';').map(opcode).filter(|opcode| !opcode.is_empty())
    }

    /// The type of each input. An input that the form does not name initialises memory, and takes the type of `b`.
    pub fn inputs(&self) -> [Kind; INPUTS] {
        std::array::from_fn(|slot| self.kinds[slot].or(self.kinds[1]).unwrap_or(Kind::Integer(64)))
    }

    fn kernel(&self, name: &str) -> String {
        let uses = |words: &[&str]| words.iter().any(|word| self.body.contains(word));
        let part = |is_used: bool, text: &'static str| if is_used { text } else { "" };
        let is_cluster = uses(&["%cluster", "%nclusterid", ".cluster.", "::cluster", "mapa"]);
        let (mut registers, mut loads, mut stores) = (String::new(), String::new(), String::new());
        for (slot, (name, kind)) in OPERANDS.into_iter().zip(self.kinds).enumerate() {
            let Some(kind) = kind else { continue };
            let (word, width) = (format!("[%global+{}]", 8 * slot), format!("b{}", kind.register_bits()));
            registers +=
                &format!(".reg .{} %{name};\n", if kind == Kind::Predicate { "pred" } else { &width });
            match (kind, slot < INPUTS) {
                (Kind::Predicate, true) => {
                    loads += &format!("ld.global.b32 %r0, {word}; setp.ne.b32 %{name}, %r0, 0;\n")
                }
                (Kind::Predicate, false) => {
                    stores += &format!("selp.b32 %r0, 1, 0, %{name}; st.global.b32 {word}, %r0;\n")
                }
                (_, true) => loads += &format!("ld.global.{width} %{name}, {word};\n"),
                (_, false) => stores += &format!("st.global.{width} {word}, %{name};\n"),
            }
        }
        let shape = part(is_cluster, ".reqnctapercluster 2, 1, 1");
        let shared = part(uses(&["%shared", "%generic", "tile"]), FILL_SHARED);
        let local = part(uses(&["%local"]), FILL_LOCAL);
        // No block may exit while another can still touch its shared memory.
        let (join, leave) = (part(is_cluster, JOIN_CLUSTER), part(is_cluster, CLUSTER_BARRIER));
        format!(
            ".visible .entry {name}(.param .u64 slots, .param .align 8 .b8 pair[8]) {shape} {{\n\
             {registers}{START}{loads}{shared}{local}{join}{leave}{}{stores}{leave}ret;\n}}\n",
            self.body
        )
    }
}

/// The first word of a statement, after any label, guard or brace.
fn opcode(statement: &str) -> &str {
    statement
        .split_whitespace()
        .find(|word| !word.starts_with(['@', '{']) && !word.ends_with(':'))
        .unwrap_or_default()
}

pub fn name(index: usize) -> String {
    format!("probe_{index}")
}

/// One module of these probes, which have the same needs. Each kernel is named by its index.
pub fn module(probes: &[&Probe], architecture: u32, version: u32) -> String {
    let suffix = if probes.iter().any(|probe| probe.needs.is_specific) { "a" } else { "" };
    let kernels: String =
        probes.iter().enumerate().map(|(index, probe)| probe.kernel(&name(index))).collect();
    format!(
        ".version {}.{}\n.target sm_{architecture}{suffix}\n{SHARED_BY_ALL}{kernels}",
        version / 10,
        version % 10
    )
}

const SHARED_BY_ALL: &str = "\
.address_size 64
.global .align 16 .u32 global_table[4] = {2, 3, 5, 7};
.const .align 16 .u32 const_table[4] = {11, 13, 17, 19};
.func (.param .b32 product) thrice(.param .b32 factor) {
.reg .b32 %value;
ld.param.b32 %value, [factor]; mul.lo.s32 %value, %value, 3; st.param.b32 [product], %value;
ret;
}
";

const START: &str = "\
.reg .pred %p<2>;
.reg .b32 %r<4>, %t, %shared, %shared_of_peer, %other_rank;
.reg .b64 %d<4>, %global, %local, %generic;
ld.param.u64 %global, [slots]; cvta.to.global.u64 %global, %global;
mov.u32 %t, %tid.x; mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 128, %t; mad.wide.u32 %global, %r0, 64, %global;
";

const FILL_SHARED: &str = "\
.shared .align 16 .b8 tile[4096];
mov.u32 %r0, tile; mad.lo.u32 %shared, %t, 32, %r0; xor.b32 %r1, %t, 64; mad.lo.u32 %shared_of_peer, %r1, 32, %r0;
cvt.u64.u32 %generic, %shared; cvta.shared.u64 %generic, %generic;
ld.global.v2.b64 {%d0, %d1}, [%global]; st.shared.v2.b64 [%shared], {%d0, %d1};
ld.global.v2.b64 {%d0, %d1}, [%global+16]; st.shared.v2.b64 [%shared+16], {%d0, %d1};
bar.sync 0;
";

const FILL_LOCAL: &str = "\
.local .align 16 .b8 own[32];
mov.u64 %local, own;
ld.global.v2.b64 {%d0, %d1}, [%global]; st.local.v2.b64 [%local], {%d0, %d1};
ld.global.v2.b64 {%d0, %d1}, [%global+16]; st.local.v2.b64 [%local+16], {%d0, %d1};
";

const JOIN_CLUSTER: &str = "mov.u32 %other_rank, %cluster_ctarank; xor.b32 %other_rank, %other_rank, 1;\n";
const CLUSTER_BARRIER: &str = "barrier.cluster.arrive; barrier.cluster.wait;\n";
