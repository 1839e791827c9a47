//! The worker's side of the protocol, for samplers that are not Python.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result, anyhow, bail};
use evidence::FaultKind;

use super::protocol::{Open, Reply, Request, read_batch, read_header, write_header};
use crate::call::{Answer, Call, Fault, Trace, VerifyCall};
use crate::exhaustion;
use crate::sampler::Timer;

pub type Load = fn(&Open) -> Result<Box<dyn Timer>>;

pub fn serve(load: Load) -> Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // A panic is a bug in samplegate, and must not be reported as a crash of the sampler.
    let served = catch_unwind(AssertUnwindSafe(|| answer_requests(&mut socket, load)));
    let error = match served {
        Ok(Ok(())) => return Ok(()),
        Ok(Err(error)) => error,
        Err(_) if exhaustion::has_happened() => Fault::new(FaultKind::Machine, exhaustion::MESSAGE).into(),
        Err(_) => anyhow!("this is a bug in samplegate: its worker panicked"),
    };
    let message = format!("{error:#}");
    let reply = match error.downcast_ref::<Fault>() {
        Some(&Fault { kind: kind @ FaultKind::Machine, .. }) => {
            Reply::Fault { fault: Fault::new(kind, message), trace: Trace::default(), restart: true }
        }
        _ => Reply::Error { message },
    };
    write_header(&mut socket, &reply).context("a worker is started by samplegate itself")
}

fn answer_requests(socket: &mut UnixStream, load: Load) -> Result<()> {
    let Request::Open(open) = read_header(socket)? else { bail!("the first request must be `open`") };
    let mut sampler = load(&open)?;
    write_header(socket, &Reply::Ready { profile: Box::new(sampler.profile().clone()) })?;
    // A fault can leave a CUDA context, or the C++ emulator's memory, unusable.
    let restart = !sampler.profile().execution.is_executor();
    loop {
        match read_header(socket) {
            Ok(Request::Call { function, layout, options, draws }) => {
                let batch = &read_batch(socket, layout)?;
                reply(socket, sampler.call(Call { function, batch, draws, options: &options })?, restart)?;
            }
            Ok(Request::Verify { verifier, layout, drafts, options }) => {
                let logits = &read_batch(socket, layout)?;
                let call = VerifyCall { verifier: &verifier, logits, drafts: &drafts, options: &options };
                reply(socket, sampler.verify(call)?, restart)?;
            }
            Ok(Request::Stage { layout, function }) => {
                let staged = sampler.stage(&read_batch(socket, layout)?, function)?;
                write_header(socket, &Reply::Staged { staged })?;
            }
            Ok(Request::Time { cache }) => {
                write_header(socket, &Reply::Timed { microseconds: sampler.time(cache)? })?
            }
            Ok(Request::TimedOutput) => {
                reply(socket, Answer::untraced(Ok(sampler.timed_output()?)), restart)?
            }
            Ok(Request::Profile) => {
                write_header(socket, &Reply::Ready { profile: Box::new(sampler.profile().clone()) })?
            }
            Ok(Request::Open(_)) => bail!("the sampler is open already"),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

fn reply(socket: &mut UnixStream, Answer { output, trace }: Answer, restart: bool) -> io::Result<()> {
    match output {
        Ok(output) => {
            write_header(socket, &Reply::Done { trace })?;
            socket.write_all(output.bytes())
        }
        Err(fault) => write_header(socket, &Reply::Fault { fault, trace, restart }),
    }
}
