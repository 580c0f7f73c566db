//! Internal to slowcall: description templates.
//!
//! A [`Template`] says what to capture from a call, and turns what was captured into text. It never touches a process.
//! Holes that name parameters get their meaning for one function at a time, from [`Template::bind`].
//!
//! ```
//! use slowcall_template::{Captured, Template};
//!
//! let template: Template = "id={arg0:i64} key={arg1:str}".parse()?;
//! assert_eq!(template.reads().len(), 2);
//! let captured = [Captured::Scalar(7), Captured::Text { bytes: b"seven".to_vec(), cut: false }];
//! assert_eq!(template.render(&captured), r#"id=7 key="seven""#);
//! # Ok::<(), slowcall_template::TemplateError>(())
//! ```

#![forbid(unsafe_code)]

mod bind;
mod cursor;
mod error;
mod hole;
mod objects;
mod quote;
mod read;
mod render;
mod rule;
mod template;
mod value;

pub use bind::{Found, Parameters, Shown};
pub use error::TemplateError;
pub use objects::{ObjectHole, ObjectRoot, ObjectTemplate};
pub use quote::{quote, quote_binary, unquoted};
pub use read::{Base, LibcxxLayout, Read, Shape, Step, Transform, Value};
pub use render::{Captured, Format};
pub use rule::split_rule;
pub use template::Template;

/// The most holes in one template.
pub const MAX_HOLES: usize = 16;
/// The most steps in one [`Value`].
pub const MAX_STEPS: usize = 8;
/// How many integer arguments a template can name: `arg0` to `arg31`.
pub const MAX_ARGS: u8 = 32;
/// How many floating-point arguments a template can name: `farg0` to `farg7`.
pub const MAX_FLOAT_ARGS: u8 = 8;
/// The longest template, in bytes.
pub const MAX_LENGTH: usize = 1024;
