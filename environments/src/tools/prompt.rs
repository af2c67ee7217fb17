//! Recognises output that ends in a question for a person.

/// A last line that holds one of these asks something, however it ends.
const ASKING_WORDS: [&str; 8] =
    ["y/n", "yes/no", "password:", "password for", "passphrase", "press enter", "press any key", "press return"];
/// How a prompt ends. Those with a space would otherwise be taken for the end of a progress bar or a remark.
const PROMPT_ENDINGS: [&str; 12] = [":", "?", "] ", ") ", "> ", "$ ", "# ", "›", "»", "❯", "(END)", "--More--"];
/// A line that starts with one of these and has no newline asks something.
const ASKING_VERBS: [&str; 5] = ["choose ", "enter ", "press ", "select ", "type "];
/// What a menu puts before the choice that the arrow keys are on.
const MENU_POINTERS: [&str; 3] = ["❯ ", "› ", "» "];
/// How many of the last lines are searched for a menu.
const MENU_LINES: usize = 15;

/// Whether a program that printed this, and then nothing more, is likely to be waiting for an answer.
pub(super) fn ends_in_prompt(output: &str) -> bool {
    let Some(last_line) = output.lines().rfind(|line| !line.trim().is_empty()) else { return false };
    let lowercase = last_line.to_lowercase();
    if last_line.trim_end().ends_with('?') || ASKING_WORDS.iter().any(|word| lowercase.contains(word)) {
        return true;
    }
    let is_chosen = |line: &str| MENU_POINTERS.iter().any(|pointer| line.trim_start().starts_with(pointer));
    if output.lines().rev().take(MENU_LINES).any(is_chosen) {
        return true;
    }
    // Any other prompt leaves the cursor on its own line.
    let cursor_line = output.rsplit('\n').next().unwrap_or_default();
    if ASKING_VERBS.iter().any(|verb| cursor_line.trim_start().to_lowercase().starts_with(verb)) {
        return true;
    }
    PROMPT_ENDINGS.iter().any(|ending| cursor_line.ends_with(ending) || cursor_line.trim_end().ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_are_prompts_and_progress_is_not() {
        for prompt in ["Go on? [y/N] ", "Overwrite?\n", "x\nName: ", "(Pdb) ", ">>> ", "Press ENTER to go on\n", ":"] {
            assert!(ends_in_prompt(prompt), "{prompt:?}");
        }
        for prompt in ["Password for bob:\n", "Select one [1-3]", "? Name › ", "? Pick one\n❯ React\n  Vue\n"] {
            assert!(ends_in_prompt(prompt), "{prompt:?}");
        }
        for other in [
            "",
            "Press CTRL+C to quit\n",
            "Steps:\n",
            "[####    ] 50%",
            "[####    ]",
            "compiling (3 of 9)",
            "Why? Because.\n",
        ] {
            assert!(!ends_in_prompt(other), "{other:?}");
        }
    }
}
