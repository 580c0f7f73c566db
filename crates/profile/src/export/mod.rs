//! The formats that other programs read, and the one way into every report.

mod folded;
mod format;
mod html;
mod markup;
mod metrics;
mod one_call;
#[cfg(feature = "pprof")]
mod pprof;
mod speedscope;
mod stacks;
mod svg;
mod trace;
mod trace_samples;
mod weight;
mod xml;

use std::path::Path;

pub use self::format::{Format, UnknownFormat};
pub use self::one_call::render_call;
pub use self::weight::{MissingWeight, UnknownWeight, Weight};
use crate::flame::Flame;
use crate::model::Profile;
use crate::save::{SaveError, write_whole};
use crate::text;

/// How to render a profile. Each format reads the options that concern it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RenderOptions {
    /// The layout of the text report. Its `sort` also orders the HTML report's table at first.
    pub text: text::Options,
    /// What gives a stack its width. With `None`, samples if there are any, and otherwise self time. A profile
    /// of stalls or spans alone has neither, and gets [`Weight::Inside`].
    pub weight: Option<Weight>,
    /// Put descriptions, which hold argument values, in OpenMetrics exemplars.
    pub exemplar_descriptions: bool,
}

impl Profile {
    /// The profile in this format. Only [`Format::is_binary`] formats are not UTF-8.
    ///
    /// It fails only when the options ask for a weight that the profile lacks.
    pub fn render(&self, format: Format, options: &RenderOptions) -> Result<Vec<u8>, MissingWeight> {
        let weight = || Weight::choose(self, options.weight);
        if let Some(rendered) = self.render_flame(format, options)? {
            return Ok(rendered);
        }
        Ok(match format {
            Format::Text if options.weight == Some(Weight::Inside) => {
                text::render_late_stacks(self, &self.late_flame()?, &options.text).into()
            }
            Format::Text => text::render(self, &options.text).into(),
            Format::Json => self.to_json().into(),
            Format::Xml => self.to_xml().into(),
            Format::Folded => folded::render(self, weight()?).into(),
            Format::Speedscope => speedscope::render(self, weight()?).into(),
            #[cfg(feature = "pprof")]
            Format::Pprof => pprof::render(self, weight()?),
            Format::Trace => trace::render(self).into(),
            Format::Svg => svg::render(self, weight()?).into(),
            Format::Html => html::render(self, weight()?, options.text.sort).into(),
            Format::OpenMetrics => metrics::render(self, options.exemplar_descriptions).into(),
        })
    }

    /// `None` unless the format holds stacks, and those are not to be the call tree's.
    fn render_flame(&self, format: Format, options: &RenderOptions) -> Result<Option<Vec<u8>>, MissingWeight> {
        let flame = || self.flame(options.weight);
        Ok(match format {
            Format::Folded => flame()?.map(|flame| folded::render_flame(self, &flame).into()),
            Format::Speedscope => flame()?.map(|flame| speedscope::render_flames(self, &[flame], false).into()),
            #[cfg(feature = "pprof")]
            Format::Pprof => flame()?.map(|flame| pprof::render_flame(self, &flame)),
            Format::Svg => flame()?.map(|flame| svg::render_flame(self, &flame).into()),
            _ => None,
        })
    }

    /// Saves it, whole or not at all, in the format that the file's extension stands for, or else as JSON.
    pub fn export(&self, path: impl AsRef<Path>) -> Result<(), SaveError> {
        let rendered = self.render(Format::of_path(&path).unwrap_or(Format::Json), &RenderOptions::default());
        write_whole(path, rendered.expect("with no weight asked for, none is missing"))
    }

    /// Folded stacks for flame graph tools: samples if there are any, and otherwise self time in microseconds.
    pub fn to_folded(&self) -> String {
        match self.flame(None) {
            Ok(Some(flame)) => folded::render_flame(self, &flame),
            _ => folded::render(self, Weight::natural(self)),
        }
    }

    /// The stacks that take the place of the call tree for this weight, if any do.
    fn flame(&self, weight: Option<Weight>) -> Result<Option<Flame>, MissingWeight> {
        match weight {
            Some(Weight::Inside) => self.late_flame().map(Some),
            None if !Weight::natural(self).is_in(self) => {
                Ok(Flame::of_late_calls(self).or_else(|| Flame::of_worst_calls(self)))
            }
            _ => Ok(None),
        }
    }

    fn late_flame(&self) -> Result<Flame, MissingWeight> {
        Flame::of_late_calls(self).ok_or(MissingWeight(Weight::Inside))
    }
}
