//! speedscope's JSON: the call tree as a sampled profile, then the timeline of each function's worst call.

use serde::Serialize;

use super::Weight;
use super::stacks::Frames;
use crate::escape::escape;
use crate::flame::Flame;
use crate::model::{CallPath, Function, Profile};
use crate::{json, units};

#[derive(Serialize)]
struct File<'a> {
    #[serde(rename = "$schema")]
    schema: &'a str,
    name: &'a str,
    exporter: &'a str,
    shared: Shared<'a>,
    profiles: Vec<View>,
}

#[derive(Serialize)]
struct Shared<'a> {
    frames: Vec<Frame<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "str::is_empty")]
    file: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    #[serde(flatten)]
    data: Data,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Data {
    Sampled { samples: Vec<Vec<usize>>, weights: Vec<u64> },
    Evented { events: Vec<Event> },
}

#[derive(Serialize)]
struct Event {
    #[serde(rename = "type")]
    kind: char,
    at: u64,
    frame: usize,
}

pub(super) fn render(profile: &Profile, weight: Weight) -> String {
    let mut frames = Frames::new(profile);
    let name = if weight == Weight::Samples { "All calls, by samples" } else { "All calls, by time" };
    let mut views = vec![tree(name, &profile.paths, weight, &mut frames)];
    views.extend(profile.functions.iter().filter_map(|function| timeline(function, &mut frames)));
    file(profile, &frames, views)
}

/// A view for each flame, and then the timelines if they are wanted.
pub(super) fn render_flames(profile: &Profile, flames: &[Flame], with_timelines: bool) -> String {
    let paths: Vec<_> = flames.iter().map(Flame::paths).collect();
    let mut frames = Frames::new(profile);
    let mut views = Vec::new();
    for (flame, paths) in flames.iter().zip(&paths) {
        views.push(tree(&escape(&flame.title), paths, Weight::Inside, &mut frames));
    }
    if with_timelines {
        views.extend(profile.functions.iter().filter_map(|function| timeline(function, &mut frames)));
    }
    file(profile, &frames, views)
}

fn file(profile: &Profile, frames: &Frames, profiles: Vec<View>) -> String {
    json::to_string(&File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: &profile.title(),
        exporter: concat!("slowcall@", env!("CARGO_PKG_VERSION")),
        shared: Shared {
            frames: frames.all.iter().map(|frame| Frame { name: &frame.name, file: frame.module }).collect(),
        },
        profiles,
    })
}

fn tree<'a>(name: &str, paths: &'a [CallPath], weight: Weight, frames: &mut Frames<'a>) -> View {
    let paths = paths.iter().filter(|path| weight.of(path) > 0);
    let mut stacks: Vec<_> = paths.map(|path| (frames.stack(path), weight.of(path))).collect();
    // The first view draws samples in file order, so paths with one caller must be neighbours.
    stacks.sort_unstable();
    let (samples, weights): (Vec<_>, Vec<_>) = stacks.into_iter().unzip();
    let unit = if weight == Weight::Samples { "none" } else { "nanoseconds" };
    let end_value = weights.iter().copied().fold(0, u64::saturating_add);
    View { name: name.into(), unit, start_value: 0, end_value, data: Data::Sampled { samples, weights } }
}

fn timeline<'a>(function: &'a Function, frames: &mut Frames<'a>) -> Option<View> {
    let call = function.worst.first().filter(|call| !call.timeline.is_empty())?;
    let length = call.wall(function)?;
    let root = frames.index(&function.name, Some(function.id));
    let mut events = vec![Event { kind: 'O', at: 0, frame: root }];
    let mut open = vec![(None, Event { kind: 'C', at: length, frame: root })];
    for (index, span) in call.nested(length).into_iter().enumerate() {
        while let Some((_, close)) = open.pop_if(|(opened, _)| *opened != span.parent) {
            events.push(close);
        }
        let frame = frames.index(span.name, None);
        events.push(Event { kind: 'O', at: span.start, frame });
        open.push((Some(index), Event { kind: 'C', at: span.end, frame }));
    }
    events.extend(open.into_iter().rev().map(|(_, close)| close));
    let cost = units::cost(call.cost, &function.unit);
    let name = escape(&format!("Worst call of {}: {cost} {}", function.name, call.description)).trim_end().to_owned();
    Some(View { name, unit: "nanoseconds", start_value: 0, end_value: length, data: Data::Evented { events } })
}
