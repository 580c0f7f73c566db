//! pprof's gzipped protocol buffer. The field numbers are those of `profile.proto` in google/pprof.

use std::collections::HashMap;
use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::Weight;
use super::stacks::Frames;
use crate::escape::escape;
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
    let signed = |figure: u64| i64::try_from(figure).unwrap_or(i64::MAX);
    let mut frames = Frames::new(profile);
    let sample = profile.paths.iter().map(|path| Sample {
        location_id: frames.stack(path).into_iter().rev().map(|frame| frame as u64 + 1).collect(),
        value: [path.calls, path.samples, path.self_time].map(signed).into(),
    });
    let mut proto = Proto { sample: sample.collect(), ..Proto::default() };

    let mut indexes = HashMap::new();
    // pprof prints names as they are, so they are escaped here.
    let mut string = |text: &str| {
        *indexes.entry(text.to_owned()).or_insert_with(|| {
            proto.string_table.push(escape(text).into_owned());
            proto.string_table.len() as i64 - 1
        })
    };
    string("");
    let types = [("calls", "count"), ("samples", "count"), ("wall", "nanoseconds")];
    proto.sample_type = types.map(|(name, unit)| ValueType { name: string(name), unit: string(unit) }).into();
    proto.default_sample_type = string(if weight == Weight::Samples { "samples" } else { "wall" });
    proto.comment = vec![string(&profile.title())];
    for (frame, id) in frames.all.iter().zip(1..) {
        proto.function.push(Function { id, name: string(&frame.name), filename: string(frame.module) });
        proto.location.push(Location { id, line: vec![Line { function_id: id }] });
    }
    proto.time_nanos = signed(profile.started);
    proto.duration_nanos = signed(profile.duration);

    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&proto.encode_to_vec()).and_then(|()| gzip.finish()).expect("writing to memory can't fail")
}
