//! The worker's side of the protocol, for samplers that are not Python.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, bail};
use bytemuck::Pod;

use super::protocol::{Open, Reply, Request, read_batch, read_header, write_array, write_header};
use crate::limits;
use crate::sampler::{Answer, Host, Timer, load_native};
use crate::source::Source;
use crate::tree::read_limited;

pub fn serve() -> Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    if let Err(error) = answer_requests(&mut socket) {
        write_header(&mut socket, &Reply::Error { message: format!("{error:#}") })
            .context("a worker is started by samplegate itself")?;
    }
    Ok(())
}

fn answer_requests(socket: &mut UnixStream) -> Result<()> {
    let Request::Open(open) = read_header(socket)? else { bail!("the first request must be `open`") };
    let mut sampler = load(&open)?;
    write_header(socket, &Reply::Ready { profile: Box::new(sampler.profile().clone()) })?;
    loop {
        match read_header(socket) {
            Ok(Request::Mask { layout, options }) => {
                let Answer { output, trace } = sampler.mask(&read_batch(socket, layout)?, &options)?;
                reply(socket, Answer { output: output.map(|masked| masked.0), trace })?;
            }
            Ok(Request::Sample { layout, options, draws }) => {
                let answer = sampler.sample(&read_batch(socket, layout)?, draws, &options)?;
                reply(socket, answer)?;
            }
            Ok(Request::Stage { layout, function }) => {
                let staged = sampler.stage(&read_batch(socket, layout)?, function)?;
                write_header(socket, &Reply::Staged { staged })?;
            }
            Ok(Request::Time { cache }) => {
                write_header(socket, &Reply::Timed { microseconds: sampler.time(cache)? })?
            }
            Ok(Request::TimedOutput) => {
                reply(socket, Answer::untraced(Ok(sampler.timed_output()?.bytes().to_vec())))?
            }
            Ok(Request::Open(_)) => bail!("the sampler is open already"),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

fn load(open: &Open) -> Result<Box<dyn Timer>> {
    let bytes = match open.entry.as_str() {
        "" => Vec::new(),
        entry => read_limited(&open.root.join(entry), limits::SOURCE_BYTES)?,
    };
    load_native(
        &Source::single_file(open.kind, &open.entry, bytes),
        &Host::new(open.device, Some(open.python.clone()))?,
    )
}

fn reply<T: Pod>(socket: &mut UnixStream, Answer { output, trace }: Answer<Vec<T>>) -> io::Result<()> {
    match output {
        Ok(values) => {
            write_header(socket, &Reply::Done { trace })?;
            write_array(socket, &values)
        }
        // A fault can leave a CUDA context, or the emulator's memory, unusable.
        Err(fault) => write_header(socket, &Reply::Fault { fault, trace, restart: true }),
    }
}
