//! A template for a language whose values carry their own types, so that a hole is only a path to an object.

use crate::hole::Hole;
use crate::quote::escape;
use crate::template::Piece;
use crate::value::{RETURN, Root};
use crate::{Base, Format, Template, Transform};

/// Where a hole's path starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ObjectRoot {
    /// A parameter or a local variable.
    Name(String),
    /// The parameter at this position.
    Position(u8),
    /// The result.
    Result,
}

/// A path to an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObjectHole {
    /// Where it starts.
    pub root: ObjectRoot,
    /// The attributes, keys or indices to follow.
    pub fields: Vec<String>,
    /// What is done to the value.
    pub transform: Option<Transform>,
    /// Whether a text is shown without quotes.
    pub is_unquoted: bool,
}

/// Holes, with text around them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ObjectTemplate {
    /// Each hole, after the escaped text before it.
    pub holes: Vec<(String, ObjectHole)>,
    /// The escaped text after the last.
    pub tail: String,
}

impl Template {
    /// Its holes as paths to objects. The error is the first hole that reads registers or memory.
    pub fn for_objects(&self) -> Result<ObjectTemplate, String> {
        let mut template = ObjectTemplate::default();
        for piece in &self.unbound {
            match piece {
                Piece::Text(text) => template.tail += &escape(text),
                Piece::Hole(hole) => {
                    let hole = object_hole(hole).ok_or_else(|| escape(&hole.text))?;
                    template.holes.push((std::mem::take(&mut template.tail), hole));
                }
            }
        }
        Ok(template)
    }
}

fn object_hole(hole: &Hole) -> Option<ObjectHole> {
    if !hole.value.steps.is_empty() || hole.length.is_some() {
        return None;
    }
    let (root, fields) = match &hole.value.root {
        Root::Base(Base::Return) => (ObjectRoot::Result, &[][..]),
        &Root::Base(Base::Arg(position)) => (ObjectRoot::Position(position), &[][..]),
        Root::Name { path, address_of: false } => match path.split_first()? {
            (name, fields) if name == RETURN => (ObjectRoot::Result, fields),
            (name, fields) => (ObjectRoot::Name(name.clone()), fields),
        },
        _ => return None,
    };
    let is_unquoted = hole.kind.as_ref().is_some_and(|kind| kind.format == Format::Unquoted);
    Some(ObjectHole { root, fields: fields.to_vec(), transform: hole.transform, is_unquoted })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> Result<ObjectTemplate, String> {
        text.parse::<Template>().unwrap().for_objects()
    }

    #[test]
    fn a_hole_is_a_name_and_its_fields() {
        let (before, hole) = parsed("GET {request.path}").unwrap().holes.remove(0);
        assert_eq!(
            (&*before, hole.root, hole.fields),
            ("GET ", ObjectRoot::Name("request".into()), vec!["path".into()])
        );
    }

    #[test]
    fn a_hole_that_reads_memory_is_refused() {
        assert_eq!(parsed("{[arg0+8]:str}"), Err("{[arg0+8]:str}".into()));
    }
}
