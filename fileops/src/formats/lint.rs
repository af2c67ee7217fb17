//! Checks the syntax of what was written, on the host, and decides whether the edit is to blame for an error.

use super::names::extension;
pub(crate) use super::syntax::Lint;
use super::syntax::{json, json_with_comments, python, toml, yaml};
use crate::fuzzy::BOM;

const MAX_LINT_BYTES: usize = 1 << 20;
/// The starts of the names of `.json` files whose readers allow comments.
const JSON_WITH_COMMENTS: [&str; 7] =
    ["tsconfig", "jsconfig", "devcontainer", ".devcontainer", ".eslintrc", "deno.", "pyrightconfig"];
/// How the tags of Go templates, Jinja, ERB and `envsubst` open and close.
const TEMPLATE_TAGS: [(&str, &str); 4] = [("{{", "}}"), ("{%", "%}"), ("<%", "%>"), ("${", "}")];
/// A tag within a line stands for a value or for a name.
const TAG_FILLERS: [&str; 2] = ["1", "a"];
const TEMPLATE: Lint = Lint::Skipped { message: "No syntax check for a template." };

type Checker = fn(&str) -> Lint;

/// Checks a file's new text. `before` is what the file held, to tell a new error from an old one.
pub(crate) fn lint(path: &str, before: Option<&str>, text: &str) -> Lint {
    let Some(checker) = checker_for(path) else {
        return Lint::Skipped { message: "No syntax check for this kind of file." };
    };
    let check = |text: &str| {
        if text.len() > MAX_LINT_BYTES {
            return Lint::Skipped { message: "No syntax check for a file over 1 MiB." };
        }
        checker(text.strip_prefix(BOM).unwrap_or(text))
    };
    let outcome = check(text);
    let Lint::Error { output } = &outcome else { return outcome };

    let outcome_before = before.filter(|before| !before.is_empty()).map(check);
    // A file that parsed is no template, unless it lies where templates are kept and only happened to parse.
    let may_be_template = outcome_before != Some(Lint::Ok) || path.contains("/templates/");
    // Tags can also stand harmlessly in a string. They are the cause only if the error goes, or moves, without them.
    let differs_with = |filler| without_template_tags(text, filler).is_some_and(|untagged| check(&untagged) != outcome);
    if may_be_template && TAG_FILLERS.into_iter().any(differs_with) {
        return TEMPLATE;
    }
    if matches!(outcome_before, Some(Lint::Error { .. })) {
        return Lint::Error { output: format!("{output} (the file already had a syntax error before this change)") };
    }
    outcome
}

fn checker_for(path: &str) -> Option<Checker> {
    let name = path.rsplit('/').next().unwrap_or(path);
    let allows_comments = path.contains("/.vscode/") || JSON_WITH_COMMENTS.iter().any(|start| name.starts_with(start));
    match extension(path).as_str() {
        "py" | "pyi" | "pyw" => Some(python),
        "json" if allows_comments => Some(json_with_comments),
        "jsonc" => Some(json_with_comments),
        "json" | "ipynb" | "geojson" => Some(json),
        "yaml" | "yml" => Some(yaml),
        "toml" => Some(toml),
        _ => None,
    }
}

/// Returns the text with its template tags overwritten, or nothing if it has no tag. Every other
/// character keeps its position.
fn without_template_tags(text: &str, filler: &str) -> Option<String> {
    let mut untagged = text.to_owned();
    for (opener, closer) in TEMPLATE_TAGS {
        let mut position = 0;
        while let Some(distance) = untagged[position..].find(opener) {
            let start = position + distance;
            let inside = start + opener.len();
            let Some(length) = untagged[inside..].find(closer) else { break };
            let end = inside + length;
            position = end + closer.len();
            // `{{"a": 1}}` is JSON with doubled braces.
            if untagged[inside..end].trim_start().starts_with('"') {
                continue;
            }
            let before = untagged[..start].trim_end_matches([' ', '\t']);
            if before.is_empty() || before.ends_with('\n') {
                // A tag that starts its line is most likely a statement, which leaves nothing behind.
                let blank = |byte| if byte == b'\n' { '\n' } else { ' ' };
                let blanks: String = untagged[start..position].bytes().map(blank).collect();
                untagged.replace_range(start..position, &blanks);
            } else {
                untagged.replace_range(start..inside, &filler.repeat(opener.len()));
                untagged.replace_range(end..position, &filler.repeat(closer.len()));
            }
        }
    }
    (untagged != text).then_some(untagged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_has_its_errors_found_with_their_line() {
        for (path, good, bad) in [
            ("a.py", "x = 1\nprint(f'{x!r}')\n", "x = 1\ndef f(:\n"),
            ("a.json", "\u{feff}{\r\n\"a\": 1}", "{\n\"a\": 1,}"),
            ("tsconfig.json", "{ // é\n\"a\": \"//\\\"\", /* b */ }", "{ // c\n\"a\" 1}"),
            ("a.yml", "a: !Ref b\n---\nc: [1]\n", "a: 1\nb: c: d\n"),
            ("a.yaml", "a: &x {a: a}\nb: [a, a]\n<<: *x\n<<: *x\n1: a\n'1': a\n---\na:\n", "a: [{b: 1}]\na: 2\n"),
            ("a.yaml", "true: 1\n'true': 2\n", "a: 1\n\"a\": 2\n"),
            ("a.toml", "[a]\nb = 1\n", "b = 1\nb = 2\n"),
        ] {
            assert_eq!(lint(path, None, good), Lint::Ok, "{path}");
            assert!(
                matches!(lint(path, Some(good), bad), Lint::Error { output } if output.contains("line 2") && !output.contains("already")),
                "{path}"
            );
            assert!(
                matches!(lint(path, Some(bad), bad), Lint::Error { output } if output.contains("already")),
                "{path}"
            );
        }
    }

    #[test]
    fn a_template_is_not_blamed() {
        for (path, template) in [
            ("svc.yaml", "{{- if .Values.on }}\nkind: Service\n{{- end }}\n"),
            ("svc.yaml", "{{ if .a }}\nport: 1\n{{ else }}\nport: 2\n{{ end }}\n"),
            ("state.yml", "{% for user in users %}\n- {{ user }}\n{% endfor %}\n"),
            ("database.yml", "<% if ci %>\npool: 5\n<% end %>\n"),
            ("app.json", "{\"port\": {{ port }}}"),
            ("app.json", "{\"port\": ${PORT}}"),
            ("app.json", "{\n  {% if debug %}\n  \"a\": 1\n  {% endif %}\n}"),
            ("app.toml", "[{{ name }}]\n"),
            ("setup.py", "from {{ cookiecutter.package }} import main\n"),
        ] {
            assert_eq!(lint(path, None, template), TEMPLATE, "{template}");
            assert_eq!(lint(path, Some(template), &format!("{template}\n")), TEMPLATE, "{template}");
        }
        assert_eq!(lint("chart/templates/a.yaml", Some("a: 1\n"), "{{- if .b }}\na: 1\n{{- end }}\n"), TEMPLATE);
    }

    #[test]
    fn a_real_error_is_reported_beside_what_looks_like_a_template() {
        for (path, before, text) in [
            ("ci.yml", None, "key: ${{ secrets.KEY }}\nb: c: d\n"),
            ("play.yml", None, "name: \"{{ item }}\"\nb: c: d\n"),
            ("play.yml", Some("shell: ls\n"), "shell: {{ program }} -l\n"),
            ("a.py", None, "page = '{% block body %}'\ndef f(:\n"),
            ("a.json", None, "{{\"a\": 1}}"),
        ] {
            assert!(matches!(lint(path, before, text), Lint::Error { .. }), "{text}");
        }
    }

    #[test]
    fn deep_nesting_overflows_no_stack() {
        for (piece, count) in [("(", 100_000), ("-", 100_000), ("1+", 100_000), ("a.", 100_000), ("not ", 5_000)] {
            assert!(!matches!(lint("a.py", None, &(piece.repeat(count) + "x")), Lint::Error { .. }), "{piece}");
        }
        for path in ["a.json", "a.jsonc", "a.yaml", "a.toml"] {
            let start = if path == "a.toml" { "a = " } else { "" };
            assert!(
                matches!(lint(path, None, &(start.to_owned() + &"[".repeat(100_000))), Lint::Error { .. }),
                "{path}"
            );
        }
        assert_eq!(lint("a.yaml", None, &"- ".repeat(20_000)), Lint::Ok);
    }
}
