//! pprof's gzipped protocol buffer. The field numbers are those of `profile.proto` in google/pprof.

use std::collections::HashMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::Weight;
use super::stacks::Frames;
use crate::escape::escape;
use crate::flame::Flame;
use crate::model::Profile;

#[derive(Message)]
struct Proto {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// The leaf comes first.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// It has no system name, which keeps pprof from demangling or trimming the name.
#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

pub(super) fn render(profile: &Profile, weight: Weight) -> Vec<u8> {
    let mut builder = Builder::new(profile);
    let types = [("calls", "count"), ("samples", "count"), ("wall", "nanoseconds")];
    builder.set_types(&types, if weight == Weight::Samples { "samples" } else { "wall" });
    let mut frames = Frames::new(profile);
    for path in &profile.paths {
        builder.proto.sample.push(Sample {
            location_id: frames.stack(path).into_iter().rev().map(|frame| frame as u64 + 1).collect(),
            value: [path.calls, path.samples, path.self_time].map(signed).into(),
        });
    }
    for frame in &frames.all {
        let function = builder.add_function(&frame.name, frame.module);
        builder.add_location(function, 0);
    }
    builder.finish()
}

/// Each step has its source file and line, for `pprof -lines` and `-list`.
pub(super) fn render_flame(run: &Profile, flame: &Flame) -> Vec<u8> {
    let mut builder = Builder::new(run);
    builder.set_types(&[("wall", "nanoseconds")], "wall");
    builder.comment(&flame.title);
    let mut functions = HashMap::new();
    let mut locations = HashMap::new();
    for (steps, time) in &flame.stacks {
        let mut location_id = Vec::new();
        for step in steps.iter().rev() {
            let file = step.file.as_ref().unwrap_or(&step.module);
            let function =
                *functions.entry((&step.name, file)).or_insert_with(|| builder.add_function(&step.name, file));
            let line = step.line.unwrap_or(0);
            location_id
                .push(*locations.entry((function, line)).or_insert_with(|| builder.add_location(function, line)));
        }
        builder.proto.sample.push(Sample { location_id, value: vec![signed(*time)] });
    }
    builder.finish()
}

fn signed(figure: u64) -> i64 {
    i64::try_from(figure).unwrap_or(i64::MAX)
}

struct Builder {
    proto: Proto,
    strings: HashMap<String, i64>,
}

impl Builder {
    fn new(run: &Profile) -> Self {
        let proto = Proto { time_nanos: signed(run.started), duration_nanos: signed(run.duration), ..Proto::default() };
        let mut builder = Self { proto, strings: HashMap::new() };
        builder.string("");
        builder.comment(&run.title());
        builder
    }

    /// pprof prints names as they are, so they are escaped here.
    fn string(&mut self, text: &str) -> i64 {
        *self.strings.entry(text.to_owned()).or_insert_with(|| {
            self.proto.string_table.push(escape(text).into_owned());
            self.proto.string_table.len() as i64 - 1
        })
    }

    fn comment(&mut self, text: &str) {
        let comment = self.string(text);
        self.proto.comment.push(comment);
    }

    fn set_types(&mut self, names_and_units: &[(&str, &str)], default: &str) {
        for (name, unit) in names_and_units {
            let value_type = ValueType { name: self.string(name), unit: self.string(unit) };
            self.proto.sample_type.push(value_type);
        }
        self.proto.default_sample_type = self.string(default);
    }

    /// Ids count from 1.
    fn add_function(&mut self, name: &str, file: &str) -> u64 {
        let id = self.proto.function.len() as u64 + 1;
        let function = Function { id, name: self.string(name), filename: self.string(file) };
        self.proto.function.push(function);
        id
    }

    fn add_location(&mut self, function_id: u64, line: u32) -> u64 {
        let id = self.proto.location.len() as u64 + 1;
        self.proto.location.push(Location { id, line: vec![Line { function_id, line: line.into() }] });
        id
    }

    fn finish(self) -> Vec<u8> {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(&self.proto.encode_to_vec()).and_then(|()| gzip.finish()).expect("writing to memory can't fail")
    }
}
