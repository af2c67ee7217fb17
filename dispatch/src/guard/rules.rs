//! The user's allow and deny rules.

use globset::{GlobBuilder, GlobMatcher};
use toolyard_registry::BoxError;

#[derive(Debug, Default)]
pub(super) struct Rules {
    deny: Vec<DenyRule>,
    allow: Vec<GlobMatcher>,
}

#[derive(Debug)]
struct DenyRule {
    /// The rule as the user wrote it, to be quoted in a refusal.
    written: String,
    glob: GlobMatcher,
}

impl Rules {
    pub(super) fn new(deny: &[String], allow: &[String]) -> Result<Self, BoxError> {
        let mut rules = Self::default();
        for rule in deny {
            // `git push` is meant to stop `git push origin` too.
            for ending in ["", " *"] {
                let pattern = rule.split_whitespace().collect::<Vec<_>>().join(" ") + ending;
                let glob = compile("approvals.deny", rule, GlobBuilder::new(&pattern).case_insensitive(true))?;
                rules.deny.push(DenyRule { written: rule.clone(), glob });
            }
        }
        for rule in allow {
            rules.allow.push(compile("command_allowlist", rule, &mut GlobBuilder::new(rule.trim()))?);
        }
        Ok(rules)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.deny.is_empty() && self.allow.is_empty()
    }

    pub(super) fn denies_some(&self) -> bool {
        !self.deny.is_empty()
    }

    /// The first deny rule that matches a command.
    pub(super) fn denial(&self, command: &str) -> Option<&str> {
        self.deny.iter().find(|rule| rule.glob.is_match(command)).map(|rule| rule.written.as_str())
    }

    /// Whether an allow rule matches one simple command. A glob is never tried on a whole script, because its `*`
    /// would take in any other command.
    pub(super) fn allows(&self, command: &str) -> bool {
        self.allow.iter().any(|glob| glob.is_match(command))
    }

    /// Whether a rule is this very text: a whole script, or the key of a class.
    pub(super) fn allows_exactly(&self, text: &str) -> bool {
        self.allow.iter().any(|glob| glob.glob().glob() == text)
    }
}

fn compile(setting: &str, rule: &str, builder: &mut GlobBuilder<'_>) -> Result<GlobMatcher, BoxError> {
    if rule.trim().is_empty() {
        return Err(format!("{setting} has an empty rule; remove it").into());
    }
    match builder.backslash_escape(true).empty_alternates(true).build() {
        Ok(glob) => Ok(glob.compile_matcher()),
        Err(cause) => Err(format!("{setting}: {rule:?} is not a valid glob: {}", cause.kind()).into()),
    }
}
