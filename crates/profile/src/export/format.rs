//! The names and file extensions of the formats.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::escape::escape;

/// A form that a profile can be rendered in. It parses from its [`name`](Self::name).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// The report for a terminal.
    #[default]
    Text,
    /// The profile itself, as it is saved.
    Json,
    /// The report of Frida's Profiler.
    Xml,
    /// Folded stacks, for flame graph tools.
    Folded,
    /// speedscope's JSON.
    Speedscope,
    /// pprof's gzipped protocol buffer.
    #[cfg(feature = "pprof")]
    Pprof,
    /// The worst calls' timelines as Chrome trace events, for Perfetto.
    Trace,
    /// A flame graph.
    Svg,
    /// One self-contained page.
    Html,
    /// A histogram for each function, for Prometheus.
    OpenMetrics,
}

/// The name is not that of a [`Format`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no format `{}`; use one of {}", escape(.0), names())]
pub struct UnknownFormat(String);

fn names() -> String {
    Format::ALL.iter().map(|format| format.name()).collect::<Vec<_>>().join(", ")
}

impl Format {
    /// Every format of this build.
    pub const ALL: &[Self] = &[
        Self::Text,
        Self::Json,
        Self::Xml,
        Self::Folded,
        Self::Speedscope,
        #[cfg(feature = "pprof")]
        Self::Pprof,
        Self::Trace,
        Self::Svg,
        Self::Html,
        Self::OpenMetrics,
    ];

    /// The name, the media type, and the endings of file names.
    fn facts(self) -> (&'static str, &'static str, &'static [&'static str]) {
        const PLAIN: &str = "text/plain; charset=utf-8";
        const JSON: &str = "application/json";
        match self {
            Self::Text => ("text", PLAIN, &[".txt"]),
            Self::Json => ("json", JSON, &[".json"]),
            Self::Xml => ("xml", "application/xml", &[".xml"]),
            Self::Folded => ("folded", PLAIN, &[".folded", ".collapsed"]),
            Self::Speedscope => ("speedscope", JSON, &[".speedscope.json", ".speedscope"]),
            #[cfg(feature = "pprof")]
            Self::Pprof => ("pprof", "application/gzip", &[".pprof", ".pb.gz"]),
            Self::Trace => ("trace", JSON, &[".trace.json", ".trace"]),
            Self::Svg => ("svg", "image/svg+xml", &[".svg"]),
            Self::Html => ("html", "text/html; charset=utf-8", &[".html", ".htm"]),
            Self::OpenMetrics => {
                ("openmetrics", "application/openmetrics-text; version=1.0.0; charset=utf-8", &[".om"])
            }
        }
    }

    /// Its name, as `--format` takes it.
    pub fn name(self) -> &'static str {
        self.facts().0
    }

    /// Its `Content-Type` in HTTP.
    pub fn media_type(self) -> &'static str {
        self.facts().1
    }

    /// The format that a file's extension stands for, in either case. `a.trace.json` is a trace, not a profile.
    pub fn of_path(path: impl AsRef<Path>) -> Option<Self> {
        let name = path.as_ref().file_name()?.to_string_lossy().to_ascii_lowercase();
        let endings = Self::ALL.iter().flat_map(|&format| format.facts().2.iter().map(move |ending| (ending, format)));
        let matching = endings.filter(|(ending, _)| name.ends_with(*ending));
        matching.max_by_key(|(ending, _)| ending.len()).map(|(_, format)| format)
    }

    /// Whether it must be kept off a terminal.
    pub fn is_binary(self) -> bool {
        self.media_type() == "application/gzip"
    }
}

impl FromStr for Format {
    type Err = UnknownFormat;

    fn from_str(name: &str) -> Result<Self, UnknownFormat> {
        let found = Self::ALL.iter().find(|format| format.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownFormat(name.to_owned()))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}
