//! Reads a program's options the way `getopt` does.

use super::text::is_one_of;

pub(super) struct Options<'a> {
    /// Each with its dashes, and its value if it takes one.
    flags: Vec<(String, &'a str)>,
    pub operands: Vec<&'a str>,
    /// After [`Self::leading`], the arguments from the first operand on.
    pub rest: &'a [String],
}

impl<'a> Options<'a> {
    /// Reads options wherever they stand. `valued` lists those that take a value.
    pub(super) fn parse(args: &'a [String], valued: &str) -> Self {
        let mut options = Self { flags: Vec::new(), operands: Vec::new(), rest: args };
        while !options.read_flags(valued)
            && let Some(operand) = options.next()
        {
            options.operands.push(operand);
        }
        options.operands.extend(options.rest.iter().map(String::as_str));
        options
    }

    /// Reads options up to the first operand.
    pub(super) fn leading(args: &'a [String], valued: &str) -> Self {
        let mut options = Self { flags: Vec::new(), operands: Vec::new(), rest: args };
        options.read_flags(valued);
        options
    }

    fn next(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().map(String::as_str)
    }

    /// Returns whether `--` ended them.
    fn read_flags(&mut self, valued: &str) -> bool {
        while let Some(argument) = self.rest.first().filter(|argument| argument.len() > 1 && argument.starts_with('-'))
        {
            self.next();
            if argument == "--" {
                return true;
            } else if argument.starts_with("--") || is_one_of(argument, valued) {
                let (flag, value) = match argument.split_once('=') {
                    Some(pair) => pair,
                    None if is_one_of(argument, valued) => (argument.as_str(), self.next().unwrap_or_default()),
                    None => (argument.as_str(), ""),
                };
                self.flags.push((flag.into(), value));
            } else {
                self.read_cluster(&argument[1..], valued);
            }
        }
        false
    }

    fn read_cluster(&mut self, letters: &'a str, valued: &str) {
        // No program has more distinct letters, and a huge argument must stay cheap.
        for (index, letter) in letters.char_indices().take(64) {
            let flag = String::from_iter(['-', letter]);
            if is_one_of(&flag, valued) {
                let attached = &letters[index + letter.len_utf8()..];
                let value = if attached.is_empty() { self.next().unwrap_or_default() } else { attached };
                return self.flags.push((flag, value));
            }
            self.flags.push((flag, ""));
        }
    }

    /// The values of the listed options. A long one may be abbreviated.
    pub(super) fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        let is_named =
            |flag: &str| names.split(' ').any(|name| name == flag || (flag.len() > 3 && name.starts_with(flag)));
        self.flags.iter().filter(move |(flag, _)| is_named(flag)).map(|(_, value)| *value)
    }

    pub(super) fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).last()
    }

    pub(super) fn has(&self, names: &str) -> bool {
        self.values(names).next().is_some()
    }

    /// The operand at this position, or nothing.
    pub(super) fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).copied().unwrap_or_default()
    }
}
