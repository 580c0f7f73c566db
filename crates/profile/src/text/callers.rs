//! A call's callers, from the program's own code outwards, with the frames of std and runtimes folded.

use super::page::{GAP, Page, Style};
use super::{stacks, units};
use crate::model::StackFrame;
use crate::own_code::runtime_frames;

pub(super) const USUAL_FRAMES: usize = 4;

enum Piece<'a> {
    Frame(&'a StackFrame),
    Folded(&'a [StackFrame]),
}

/// Where every frame is a runtime's, as for a hook inside libc, none is folded.
fn pieces(frames: &[StackFrame]) -> Vec<Piece<'_>> {
    let is_runtime = runtime_frames(frames);
    let has_others = is_runtime.contains(&false);
    let mut pieces = Vec::new();
    let mut rest = frames;
    for run in is_runtime.chunk_by(|one, next| one == next) {
        let (these, outer) = rest.split_at(run.len());
        if run[0] && has_others {
            pieces.push(Piece::Folded(these));
        } else {
            pieces.extend(these.iter().map(Piece::Frame));
        }
        rest = outer;
    }
    pieces
}

fn folded(count: usize) -> String {
    format!("{} of std and runtimes folded", units::counted(count, "frame"))
}

/// The nearest callers on one line, innermost first. Its text is not escaped yet.
pub fn callers_line(frames: &[StackFrame]) -> String {
    line(frames, USUAL_FRAMES)
}

pub(super) fn line(frames: &[StackFrame], most: usize) -> String {
    let mut texts = Vec::new();
    let mut shown = 0;
    let mut folded_frames = 0;
    let mut follows_fold = false;
    for piece in pieces(frames) {
        match piece {
            Piece::Folded(run) => {
                folded_frames += run.len();
                follows_fold = shown > 0;
            }
            Piece::Frame(_) if shown == most => {
                texts.push("...".to_owned());
                break;
            }
            Piece::Frame(frame) => {
                texts.extend(std::mem::take(&mut follows_fold).then(|| "...".to_owned()));
                texts.push(stacks::located(&StackFrame { inlined: false, ..frame.clone() }));
                shown += 1;
            }
        }
    }
    let line = texts.join(" < ");
    if folded_frames == 0 { line } else { format!("{line}; {}", folded(folded_frames)) }
}

/// All the callers, one to a line.
pub(super) fn write_in_full(page: &mut Page, frames: &[StackFrame]) {
    if frames.is_empty() {
        return;
    }
    page.heading("Callers, innermost first");
    for piece in pieces(frames) {
        match piece {
            Piece::Frame(frame) => page.paragraph(GAP, Style::Plain, &(frame.short_name() + &stacks::location(frame))),
            Piece::Folded(run) => {
                let ends = match run {
                    [inner, .., outer] => format!("{} to {}", inner.short_name(), outer.short_name()),
                    _ => run.iter().map(StackFrame::short_name).collect(),
                };
                page.paragraph(GAP, Style::Dim, &format!("... {}: {ends}", folded(run.len())));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::examples::running;

    fn from(frames: &str) -> String {
        callers_line(&running(0, frames).frames)
    }

    #[test]
    fn it_starts_at_own_code() {
        let expected = "rank (shop.c:9) < main (shop.c:20); 2 frames of std and runtimes folded";
        assert_eq!(from("std::__insertion_sort std::sort rank:9 main:20"), expected);
    }

    #[test]
    fn a_fold_between_own_frames_leaves_a_mark() {
        let expected = "serve (shop.c:9) < ... < main (shop.c:20); 1 frame of std and runtimes folded";
        assert_eq!(from("serve:9 tokio::block_on main:20"), expected);
    }

    #[test]
    fn folded_frames_take_no_room_from_own_ones() {
        assert_eq!(from("a std::b c d e f"), "a < ... < c < d < e < ...; 1 frame of std and runtimes folded");
    }

    #[test]
    fn callers_that_are_all_a_runtimes_are_shown() {
        assert_eq!(from("std::a std::b"), "std::a < std::b");
    }

    #[test]
    fn an_address_comes_with_its_module() {
        assert_eq!(from("0x11a0"), "shop+0x11a0");
    }
}
