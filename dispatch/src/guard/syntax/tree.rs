//! The syntax tree of a bash script.

use std::cell::OnceCell;
use std::rc::Rc;

pub(in crate::guard) type Script = Vec<Chain>;
pub(in crate::guard) type Word = Vec<Part>;

/// Pipelines joined by `&&` and `||`.
pub(in crate::guard) struct Chain {
    pub first: Pipeline,
    pub rest: Vec<(Link, Pipeline)>,
    /// Whether the chain ends with `&`.
    pub background: bool,
}

/// What joins two pipelines: `&&` or `||`.
pub(in crate::guard) enum Link {
    And,
    Or,
}

pub(in crate::guard) struct Pipeline {
    /// Whether the pipeline starts with `!`.
    pub negated: bool,
    pub commands: Vec<Command>,
}

pub(in crate::guard) struct Command {
    pub kind: Kind,
    pub redirects: Vec<Redirect>,
}

pub(in crate::guard) enum Kind {
    /// Assignments, a program and its arguments.
    Simple(Vec<Word>),
    /// `( ... )`
    Subshell(Script),
    /// `{ ...; }`
    Group(Script),
    If {
        /// The `if` and each `elif`.
        branches: Vec<Branch>,
        otherwise: Script,
    },
    Case {
        /// The subject and all patterns. They matter only for the substitutions in them.
        words: Vec<Word>,
        bodies: Vec<Script>,
    },
    For {
        variable: String,
        values: Vec<Word>,
        body: Script,
    },
    /// A `while` or `until` loop, with its condition and its body as one script.
    While(Script),
    /// The definition of a function.
    Function {
        name: String,
        body: Rc<Command>,
    },
    /// `[[ ]]` and `(( ))`, which only expand words.
    Test(Vec<Word>),
}

/// A condition, and the body that runs if it holds.
pub(in crate::guard) struct Branch {
    pub condition: Script,
    pub body: Script,
}

pub(in crate::guard) enum Redirect {
    Read(Word),
    Write(Word),
    /// A here-string or a here-document. The cell of a here-document is filled once the parser reaches its body.
    Text(Rc<OnceCell<Word>>),
}

/// A piece of a word.
pub(in crate::guard) enum Part {
    /// Text outside quotes, where braces and `~` expand.
    Bare(String),
    Quoted(String),
    /// `$name` or `${name:-fallback}`
    Variable {
        name: String,
        fallback: Option<Word>,
        quoted: bool,
    },
    /// `$( ... )` or backquotes
    Substitution {
        script: Script,
        quoted: bool,
    },
    /// `<( ... )`
    Reader(Script),
    /// `>( ... )`
    Writer(Script),
    /// The `( ... )` of `name=( ... )`
    Array(Vec<Word>),
    /// `$(( ... ))`
    Arithmetic(Word),
    /// An expansion whose value is not worked out. Substitutions inside it still run.
    Opaque(Word),
}
