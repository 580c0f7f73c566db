//! Puts into words where a call came from, and where it waited.

use slowcall_cpython::LIBRARY_FOLDERS;
use slowcall_protocol::Builder;
use slowcall_record::Ticks;
use slowcall_record::layout::AwaitRow;

use super::api::{Api, Object};
use super::buffer::{Buffer, file_name};
use super::codes::Handle;
use super::frames::{Code, Frame};
use super::objects::Characters;
use super::session::{Session, Texts};
use super::suspended::{Chain, SteppedCall};

const MOST_CALLERS: usize = 64;
/// More than a caller's line takes, unless its path is very long.
const LINE_BYTES: usize = 512;
const OFFSET_BITS: u32 = u64::BITS - Handle::BITS;

/// A frame's callers, as [`Stack::Text`](slowcall_record::explanation::Stack) has them.
pub fn callers<'a>(api: &Api, frame: Frame, room: &'a mut [u8]) -> &'a [u8] {
    let mut text = Buffer::new(room);
    let frames = core::iter::successors(frame.caller(api), |frame| frame.caller(api));
    let functions = frames.filter_map(|frame| Some((frame, frame.code(api).filter(|_| frame.globals(api).is_some())?)));
    for (frame, code) in functions.take(MOST_CALLERS) {
        if text.free() < LINE_BYTES {
            break;
        }
        text.push_string(api, code.qualified_name(api));
        text.push(b"\t");
        text.push_string(api, code.file(api));
        text.push(b"\t");
        if let Some(line) = api.line_of(code.0, frame.offset(api, code)) {
            text.push_number(line);
        }
        text.push(b"\n");
    }
    text.into_bytes()
}

/// Where a frame will be waiting once `yielder` has yielded `yielded`. That is itself, or one that a throw has reached.
pub fn chain(session: &Session, mut frame: Frame, yielder: Frame, yielded: Option<Object>) -> Chain {
    let api = &session.api;
    let mut is_in_throw = true;
    let mut chain = Chain::default();
    for link in &mut chain {
        let Some(code) = frame.code(api) else { break };
        let Some(handle) = session.handle_of(code) else { break };
        let offset = frame.offset(api, code) as u64;
        if offset >> OFFSET_BITS != 0 {
            break;
        }
        *link = handle.0 << OFFSET_BITS | offset;
        is_in_throw &= frame != yielder;
        let Some(awaited) = frame.awaited(api, code, yielded.filter(|_| frame == yielder), is_in_throw) else { break };
        frame = awaited;
    }
    chain
}

/// The words of the [`AwaitRow`]s for a call's waits.
pub fn awaits<'a>(session: &Session, call: &SteppedCall, texts: &mut Texts, room: &'a mut [u64]) -> &'a [u64] {
    let api = &session.api;
    let mut rows = Builder::new(room);
    for waits in call.waits.iter().map(|waits| waits.get()).filter(|waits| waits.count > 0) {
        let place = |&link: &u64| {
            let code = session.codes().code_of(Handle(link >> OFFSET_BITS))?;
            Some((code, (link % (1 << OFFSET_BITS)) as i32))
        };
        let places = || waits.chain.iter().map_while(place).zip(1..=u64::MAX);
        // How a library waits is its own affair, so the chain ends at the first of its functions.
        let last_own = places().filter(|&((code, _), _)| !is_librarys(api, code)).last();
        let deepest = last_own.map_or(u64::MAX, |(_, depth)| depth + 1);
        for ((code, offset), depth) in places().take_while(|&(_, depth)| depth <= deepest) {
            let mut path = Buffer::new(&mut texts.path);
            path.push_string(api, code.file(api));
            let mut name = Buffer::new(&mut texts.name);
            name.push_string(api, code.qualified_name(api));
            name.push(b" (");
            name.push(file_name(path.finish()).as_bytes());
            if let Some(line) = api.line_of(code.0, offset) {
                name.push(b":");
                name.push_number(line);
            }
            name.push(b")");
            let row = AwaitRow {
                depth,
                start: waits.start.saturating_sub(call.polled.get().started),
                duration: if waits.count == 1 { waits.total } else { Ticks::ZERO },
                waited: waits.total,
                waits: waits.count.into(),
                is_cancelled: waits.was_cancelled,
            };
            rows.extend(row.words(name.finish().as_bytes()));
        }
    }
    let len = rows.needed();
    room.get(..len).unwrap_or(room)
}

fn is_librarys(api: &Api, code: Code) -> bool {
    let Some(Characters::Ascii(path)) = api.characters(code.file(api)) else { return false };
    let mut tails = (0..path.len()).filter_map(|start| path.get(start..).filter(|tail| tail.first() == Some(&b'/')));
    tails.any(|tail| LIBRARY_FOLDERS.iter().any(|folder| tail.starts_with(folder.as_bytes())))
}
