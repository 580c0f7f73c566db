//! What the program says of a worst call.

use slowcall_record::FrameText;

/// A worst call's description, its callers as lines of function, file and line number with tabs between, and where
/// it waited.
#[derive(Clone, Debug, Default)]
pub struct CallText {
    #[doc(hidden)]
    pub description: String,
    #[doc(hidden)]
    pub stack: String,
    #[doc(hidden)]
    pub awaits: Vec<u64>,
}

impl CallText {
    pub(super) fn describing(describe: Option<impl FnOnce() -> String>) -> Self {
        Self { description: describe.map(|describe| describe()).unwrap_or_default(), ..Self::default() }
    }

    pub(super) fn as_frame_text(&self) -> FrameText<'_> {
        FrameText { description: self.description.as_bytes(), stack: self.stack.as_bytes(), awaits: &self.awaits }
    }
}

/// Lets `describe` be passed on as `&mut dyn FnMut`, so that what takes it is compiled only once.
pub(super) fn once(describe: impl FnOnce() -> CallText) -> impl FnMut() -> CallText {
    let mut describe = Some(describe);
    move || describe.take().map(|describe| describe()).unwrap_or_default()
}
