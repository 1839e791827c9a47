//! Loads, stores and copies.

use super::form::Form;
use super::lanewise::nothing;
use super::movement::SPACES;
use crate::error::Result;
use crate::link::{Argument, Symbol};
use crate::program::{Action, AsyncCopy, Matrix, Order, Scope, Semantics, Slot, Transfer, Uniform};
use crate::report::{AccessKind, Space};
use crate::syntax::ast::Type;

/// Caches are not modelled, so these hints are ignored.
#[rustfmt::skip]
const CACHE_HINTS: [&str; 19] = [
    "ca", "cg", "cs", "lu", "wb", "wt", "nc",
    "L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last", "L1::no_allocate",
    "L2::evict_normal", "L2::evict_unchanged", "L2::evict_first", "L2::evict_last",
    "L2::64B", "L2::128B", "L2::256B",
];

pub const SCOPES: [(&str, Scope); 4] =
    [("cta", Scope::Block), ("cluster", Scope::Cluster), ("gpu", Scope::Device), ("sys", Scope::Device)];

pub const ORDERS: [(&str, Order); 4] = [
    ("relaxed", Order { acquire: false, release: false }),
    ("acquire", Order { acquire: true, release: false }),
    ("release", Order { acquire: false, release: true }),
    ("acq_rel", Order { acquire: true, release: true }),
];

/// Consumes `.L2::cache_hint`, and the policy that is then the last operand.
pub fn cache_policy(form: &mut Form<'_>) -> Result<()> {
    form.ignore(&CACHE_HINTS);
    if form.take("L2::cache_hint") { form.operand().map(drop) } else { Ok(()) }
}

fn semantics(form: &mut Form<'_>) -> Result<Option<Semantics>> {
    if form.take("volatile") || form.take("cv") {
        return Ok(Some(Semantics { order: Order::default(), scope: Scope::Device }));
    }
    form.take("weak");
    form.choose(&ORDERS).map(|order| Ok(Semantics { order, scope: form.one_of(&SCOPES)? })).transpose()
}

/// `ld`, `ldu` and `st`.
pub fn transfer(form: &mut Form<'_>) -> Result<Action> {
    let is_store = form.mnemonic == "st";
    let (space, strong, ty) = (form.choose(&SPACES), semantics(form)?, form.ty()?);
    let count = form.choose(&[("v2", 2), ("v4", 4), ("v8", 8)]).unwrap_or(1);
    if ty == Type::Pred || count * ty.bytes().div_ceil(4) as usize > Transfer::MAX_PIECES {
        return form.refuse();
    }
    let (address, elements) = if is_store {
        (form.address(space)?, form.operand_list()?)
    } else {
        let elements = form.operand_list()?;
        (form.address(space)?, elements)
    };
    if elements.len() != count {
        return form.malformed("has the wrong number of elements");
    }
    cache_policy(form)?;

    let (mut pieces, mut widened) = (Vec::new(), Vec::new());
    for element in elements {
        let pair = if is_store { form.source(element, ty)? } else { form.destination(element, ty)? };
        pieces.push(pair.low);
        if ty.bits() == 64 {
            pieces.push(pair.high);
        } else if !is_store && form.is_wide(element) {
            widened.push(pair);
        }
    }
    if ty.bits() >= 32
        && widened.is_empty()
        && let Some(action) = read_param(form, &pieces)
    {
        return Ok(action);
    }
    if is_store && address.space == Some(Space::Param) {
        return form.malformed("cannot change a kernel's parameter");
    }
    let site = form.site(if is_store { AccessKind::Write } else { AccessKind::Read }, strong)?;
    let piece_bytes = ty.bytes().min(4) as usize;
    let transfer = Box::new(Transfer { site, address, piece_bytes, pieces, signed: ty.is_signed(), widened });
    Ok(if is_store { Action::Store(transfer) } else { Action::Load(transfer) })
}

/// A load of one or two words at a constant offset in the kernel's parameters becomes a move from a uniform.
fn read_param(form: &mut Form<'_>, pieces: &[Slot]) -> Option<Action> {
    let [_, Argument::Address(base, offset)] = &form.operation.arguments[..] else { return None };
    let Argument::Symbol(Symbol::Param(start), 0) = **base else { return None };
    let start = start.checked_add(u32::try_from(*offset).ok()?)? as usize;
    let last = form.linked.signature.params.last()?;
    let bytes = 4 * pieces.len();
    if pieces.len() > 2 || !start.is_multiple_of(bytes) || start + bytes > last.offset + last.size {
        return None;
    }
    let words = (start as u32..).step_by(4).map(Uniform::Param);
    let moves: Vec<_> = pieces.iter().zip(words).map(|(&piece, word)| [piece, form.uniform(word)]).collect();
    Some(form.copy(&moves))
}

/// `ldmatrix` and `stmatrix`.
pub fn matrix(form: &mut Form<'_>) -> Result<Action> {
    ["sync", "aligned", "m8n8", "b16"].into_iter().try_for_each(|modifier| form.require(modifier))?;
    let (count, transposed) = (form.one_of(&[("x1", 1), ("x2", 2), ("x4", 4)])?, form.take("trans"));
    let space = form.choose(&[("shared", Space::Shared), ("shared::cta", Space::Shared)]);
    let is_store = form.mnemonic == "stmatrix";
    let (address, fragments) = if is_store {
        (form.address(space)?, form.operand_list()?)
    } else {
        let fragments = form.operand_list()?;
        (form.address(space)?, fragments)
    };
    if fragments.len() != count {
        return form.malformed("has the wrong number of fragments");
    }
    let mut slot = |fragment| {
        if is_store { form.source(fragment, Type::B32) } else { form.destination(fragment, Type::B32) }
    };
    let fragments = fragments.iter().map(|fragment| Ok(slot(fragment)?.low)).collect::<Result<_>>()?;
    let site = form.site(if is_store { AccessKind::Write } else { AccessKind::Read }, None)?;
    let matrix = Box::new(Matrix { site, address, fragments, transposed });
    Ok(if is_store { Action::StoreMatrix(matrix) } else { Action::LoadMatrix(matrix) })
}

/// `cp.async`
pub fn copy(form: &mut Form<'_>) -> Result<Action> {
    form.require("async")?;
    if form.take("commit_group") {
        return Ok(Action::CommitCopies);
    } else if form.take("wait_all") {
        return Ok(Action::AwaitCopies(None));
    } else if form.take("wait_group") {
        return Ok(Action::AwaitCopies(Some(form.immediate()? as u32)));
    } else if form.take("bulk") {
        form.require("prefetch")?;
        return cache_hint(form);
    }
    form.one_of(&[("shared", ()), ("shared::cta", ())])?;
    form.require("global")?;
    let (to, from) = (form.address(Some(Space::Shared))?, form.address(Some(Space::Global))?);
    let bytes @ (4 | 8 | 16) = form.immediate()? else { return form.malformed("copies 4, 8 or 16 bytes") };
    let policies = usize::from(form.operation.opcode.contains("cache_hint"));
    let source_bytes = match form.peek().filter(|_| form.operation.arguments.len() > 3 + policies) {
        None => form.literal(bytes as u32),
        Some(ignore @ Argument::Register(..)) if form.predicate(ignore).is_ok() => return form.refuse(),
        Some(_) => form.input_word()?,
    };
    cache_policy(form)?;
    let (read_site, write_site) = (form.site(AccessKind::Read, None)?, form.site(AccessKind::Write, None)?);
    Ok(Action::StartCopy(Box::new(AsyncCopy {
        read_site,
        write_site,
        from,
        to,
        bytes: bytes as usize,
        source_bytes,
    })))
}

/// Prefetches, which cannot fault, and `createpolicy`, whose result is opaque.
pub fn cache_hint(form: &mut Form<'_>) -> Result<Action> {
    form.ignore(&CACHE_HINTS);
    form.ignore(&["global", "local", "L1", "L2", "L2::cache_hint"]);
    let action = if form.mnemonic == "createpolicy" {
        ["fractional", "b64"].into_iter().try_for_each(|modifier| form.require(modifier))?;
        let policy = form.output(Type::B64)?;
        form.copy(&[[policy.low, Slot::ZERO], [policy.high, Slot::ZERO]])
    } else {
        form.address(None)?;
        nothing()
    };
    form.consumed = form.operation.arguments.len();
    Ok(action)
}
