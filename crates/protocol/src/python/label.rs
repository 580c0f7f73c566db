//! What the agent says of an interpreter through a recording, as the bytes of a name and as notes.

use crate::numbered;

const SEPARATOR: u8 = 0;

numbered! {
    /// Why calls were missed.
    Problem {
        /// Another tool had the frame evaluator.
        EvaluatorHeld,
        /// Another tool took the frame evaluator later.
        EvaluatorTaken,
        /// Other tools had every id of `sys.monitoring` that has no fixed use.
        MonitoringHeld,
        /// The interpreter refused a request, as an audit hook can make it do.
        Refused,
        /// The hooks stood aside to spare the C stack.
        DeepRecursion,
        /// There was no room for another function.
        TooManyFunctions,
    }
}

numbered! {
    /// What a value is. A value is a scalar note of `tag | length << 8`, and then one more note.
    Tag {
        /// It could not be read without running the program's code, or does not exist.
        Unknown,
        /// `None`.
        None,
        /// The second note is 0 or 1.
        Bool,
        /// The second note is the number.
        Integer,
        /// The second note is the number's bits.
        Float,
        /// The second note is its UTF-8.
        Text,
        /// The second note is its bytes.
        Bytes,
        /// A list, a tuple or a dictionary. The second note is the name of its type.
        Collection,
        /// The second note is the name of its type.
        Other,
    }
}

/// The name of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Label<'a> {
    /// A timed function.
    Function {
        /// Its module's name and its qualified name, with a dot between.
        name: &'a [u8],
        /// The last part of its file's path.
        file: &'a [u8],
        /// Its first line.
        line: u32,
        /// The parameters whose values describe it when no rule does, with commas between.
        parameters: &'a [u8],
    },
    /// A module that ran, whose source tells which functions there are.
    Source {
        /// Its name.
        module: &'a [u8],
        /// Its file.
        path: &'a [u8],
    },
    /// Something to tell the user.
    Problem(Problem),
}

impl<'a> Label<'a> {
    /// Gives its bytes to `put`, a piece at a time.
    pub fn write(&self, mut put: impl FnMut(&[u8])) {
        match *self {
            Self::Function { name, file, line, parameters } => {
                put(b"F");
                put(&line.to_le_bytes());
                put(name);
                put(&[SEPARATOR]);
                put(file);
                put(&[SEPARATOR]);
                put(parameters);
            }
            Self::Source { module, path } => {
                put(b"S");
                put(module);
                put(&[SEPARATOR]);
                put(path);
            }
            Self::Problem(problem) => put(&[b'P', problem as u8]),
        }
    }

    /// Reads one back. Parts that were cut off are empty.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let (kind, rest) = bytes.split_first()?;
        let parts = |bytes: &'a [u8]| {
            let mut parts = bytes.split(|&byte| byte == SEPARATOR);
            [(); 3].map(|()| parts.next().unwrap_or_default())
        };
        match kind {
            b'F' => {
                let (line, rest) = rest.split_first_chunk()?;
                let [name, file, parameters] = parts(rest);
                Some(Self::Function { name, file, line: u32::from_le_bytes(*line), parameters })
            }
            b'S' => {
                let [module, path, _] = parts(rest);
                Some(Self::Source { module, path })
            }
            b'P' => Problem::from_word((*rest.first()?).into()).map(Self::Problem),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::{Label, Problem};

    #[test]
    fn each_label_is_read_as_it_was_written() {
        for label in [
            Label::Function { name: b"shop.pay", file: b"shop.py", line: 256, parameters: b"a,b" },
            Label::Source { module: b"shop", path: b"/srv/shop.py" },
            Label::Problem(Problem::Refused),
        ] {
            let mut bytes = Vec::new();
            label.write(|piece| bytes.extend(piece));
            assert_eq!(Label::read(&bytes), Some(label));
        }
    }
}
