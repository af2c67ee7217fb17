//! Reads a program's options the way `getopt` does.
//!
//! Throughout the classifier, a list of options or of names is one string with spaces between them, as in `"-r -R"`.

/// How many letters of a cluster such as `-xvf` are read. No program has more, and a huge argument must stay cheap.
const MAX_CLUSTER_LETTERS: usize = 64;

/// Whether `word` is in a list that spaces separate.
pub(super) fn is_one_of(word: &str, list: &str) -> bool {
    list.split_ascii_whitespace().any(|item| item == word)
}

/// One option as it was given.
struct Flag<'a> {
    /// The name with its dashes.
    name: String,
    /// The value, which is empty for an option that takes none.
    value: &'a str,
}

impl Flag<'_> {
    /// Whether this is the option `name`, or an abbreviation of that long option with at least two letters.
    fn is(&self, name: &str) -> bool {
        self.name == name || (self.name.len() > "--x".len() && name.starts_with(&self.name))
    }
}

pub(super) struct Options<'a> {
    flags: Vec<Flag<'a>>,
    /// The arguments that are not options. Only [`Self::parse`] fills this.
    pub operands: Vec<&'a str>,
    /// After [`Self::leading`], the arguments from the first operand on.
    pub rest: &'a [String],
}

/// Why reading a run of options stopped.
#[derive(PartialEq, Eq)]
enum Stop {
    /// An operand comes next, or nothing does.
    Operand,
    /// `--` was read, so all later arguments are operands.
    DoubleDash,
}

impl<'a> Options<'a> {
    /// Reads options wherever they stand. `valued` lists those that take a value.
    pub(super) fn parse(args: &'a [String], valued: &str) -> Self {
        let mut options = Self { flags: Vec::new(), operands: Vec::new(), rest: args };
        while options.read_flags(valued) == Stop::Operand
            && let Some(operand) = options.next()
        {
            options.operands.push(operand);
        }
        options.operands.extend(options.rest.iter().map(String::as_str));
        options
    }

    /// Reads options up to the first operand. `valued` lists those that take a value.
    pub(super) fn leading(args: &'a [String], valued: &str) -> Self {
        let mut options = Self { flags: Vec::new(), operands: Vec::new(), rest: args };
        options.read_flags(valued);
        options
    }

    fn next(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().map(String::as_str)
    }

    fn read_flags(&mut self, valued: &str) -> Stop {
        while let Some(argument) = self.rest.first().filter(|argument| argument.len() > 1 && argument.starts_with('-'))
        {
            self.next();
            if argument == "--" {
                return Stop::DoubleDash;
            }
            if argument.starts_with("--") || is_one_of(argument, valued) {
                let (name, value) = match argument.split_once('=') {
                    Some(pair) => pair,
                    None if is_one_of(argument, valued) => (argument.as_str(), self.next().unwrap_or_default()),
                    None => (argument.as_str(), ""),
                };
                self.flags.push(Flag { name: name.into(), value });
            } else {
                self.read_cluster(&argument[1..], valued);
            }
        }
        Stop::Operand
    }

    /// Reads the letters of `-xvf`. The first that takes a value gets the remaining letters, or else the next argument.
    fn read_cluster(&mut self, letters: &'a str, valued: &str) {
        for (index, letter) in letters.char_indices().take(MAX_CLUSTER_LETTERS) {
            let name = String::from_iter(['-', letter]);
            if is_one_of(&name, valued) {
                let attached = &letters[index + letter.len_utf8()..];
                let value = if attached.is_empty() { self.next().unwrap_or_default() } else { attached };
                self.flags.push(Flag { name, value });
                return;
            }
            self.flags.push(Flag { name, value: "" });
        }
    }

    /// The value of each use of one of the listed options, in order.
    pub(super) fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.flags.iter().filter(|flag| names.split(' ').any(|name| flag.is(name))).map(|flag| flag.value)
    }

    /// The value of the last use of one of the listed options.
    pub(super) fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).last()
    }

    pub(super) fn has(&self, names: &str) -> bool {
        self.values(names).next().is_some()
    }

    /// The operand at this position, or an empty string if there are fewer.
    pub(super) fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).copied().unwrap_or_default()
    }
}
