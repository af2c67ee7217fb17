//! An outside server's question, asked on the terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use toolyard_mcp::{Answer, Elicitor, Form};
use toolyard_registry::async_trait;

const POLL: Duration = Duration::from_millis(50);
const MAX_LINE_BYTES: usize = 4_096;

/// The elicitor, if there is a terminal to ask on.
pub(super) fn on_terminal() -> Option<Arc<dyn Elicitor>> {
    if io::stderr().is_terminal() { Some(Arc::new(OnTerminal::default())) } else { None }
}

#[derive(Default)]
struct OnTerminal {
    one_at_a_time: tokio::sync::Mutex<()>,
}

#[async_trait]
impl Elicitor for OnTerminal {
    async fn elicit(&self, form: Form) -> Answer {
        let _turn = self.one_at_a_time.lock().await;
        ask(&form).await.unwrap_or(Answer::Cancel)
    }
}

async fn ask(form: &Form) -> io::Result<Answer> {
    // Read without blocking, so that a question that timed out does not take the answer to the next.
    let mut terminal = File::options().read(true).custom_flags(libc::O_NONBLOCK).open("/dev/tty")?;
    let opening = format!("\nThe MCP server `{}` asks:\n{}\nAnswer it? [y/N] ", form.server, form.message);
    if !yes_or_no(&prompt(&mut terminal, &opening).await?).unwrap_or(false) {
        return Ok(Answer::Decline);
    }
    let mut values = Map::new();
    for (name, field) in form.schema["properties"].as_object().into_iter().flatten() {
        let is_required = form.schema["required"].as_array().is_some_and(|names| names.contains(&name.as_str().into()));
        let mut question = label(name, field);
        loop {
            let typed = prompt(&mut terminal, &question).await?;
            let value = if typed.is_empty() { field.get("default").cloned() } else { parse(&typed, field) };
            if let Some(value) = value {
                values.insert(name.clone(), value);
                break;
            }
            if typed.is_empty() && !is_required {
                break;
            }
            question = format!("That does not fit. {}", label(name, field));
        }
    }
    Ok(Answer::Accept(values))
}

/// Shows a question without its control characters, and reads one line.
async fn prompt(terminal: &mut File, question: &str) -> io::Result<String> {
    let harmless = question.replace(|letter: char| letter.is_control() && letter != '\n', " ");
    io::stderr().write_all(harmless.as_bytes())?;
    let mut line = vec![0; MAX_LINE_BYTES];
    loop {
        match terminal.read(&mut line) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(length) => return Ok(String::from_utf8_lossy(&line[..length]).trim().to_owned()),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => tokio::time::sleep(POLL).await,
            Err(cause) => return Err(cause),
        }
    }
}

/// The texts that a field, or each item of it, may have. There are none if it may have any.
fn choices(field: &Value) -> Vec<&str> {
    let field = field.get("items").unwrap_or(field);
    let listed = ["enum", "oneOf", "anyOf"].iter().filter_map(|keyword| field[keyword].as_array()).flatten();
    listed.filter_map(|choice| choice.get("const").unwrap_or(choice).as_str()).collect()
}

/// Words the question for one field.
fn label(name: &str, field: &Value) -> String {
    let kind = match (field["type"].as_str().unwrap_or_default(), choices(field)) {
        ("array", choices) => format!("any of {}", choices.join(", ")),
        (_, choices) if !choices.is_empty() => choices.join(" | "),
        ("boolean", _) => "y/n".into(),
        (kind, _) => kind.into(),
    };
    let about = field["description"].as_str().map(|text| format!(", {text}")).unwrap_or_default();
    let default = field.get("default").map(|value| format!(" [{value}]")).unwrap_or_default();
    format!("{}{about} ({kind}){default}: ", field["title"].as_str().unwrap_or(name))
}

fn yes_or_no(typed: &str) -> Option<bool> {
    match typed.to_ascii_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// Reads what was typed as a value of the field, or returns `None` if it does not fit.
fn parse(typed: &str, field: &Value) -> Option<Value> {
    match field["type"].as_str() {
        Some("boolean") => yes_or_no(typed).map(Value::from),
        Some("integer") => {
            let number: i64 = typed.parse().ok()?;
            is_within(number as f64, &field["minimum"], &field["maximum"]).then(|| number.into())
        }
        Some("number") => {
            let number: f64 = typed.parse().ok()?;
            is_within(number, &field["minimum"], &field["maximum"]).then(|| number.into())
        }
        Some("array") => typed.split(',').map(|item| choice(item.trim(), field)).collect(),
        _ if is_within(typed.chars().count() as f64, &field["minLength"], &field["maxLength"]) => choice(typed, field),
        _ => None,
    }
}

/// Whether a number is finite and within two bounds, either of which may be null.
fn is_within(number: f64, least: &Value, most: &Value) -> bool {
    let bounds = least.as_f64().unwrap_or(f64::MIN)..=most.as_f64().unwrap_or(f64::MAX);
    bounds.contains(&number)
}

fn choice(text: &str, field: &Value) -> Option<Value> {
    let choices = choices(field);
    (choices.is_empty() || choices.contains(&text)).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_typed_must_fit_the_field() {
        let several = json!({"type": "array", "items": {"anyOf": [{"const": "a"}, {"const": "b"}]}});
        for (field, good, value, bad) in [
            (json!({"type": "boolean"}), "Y", json!(true), "maybe"),
            (json!({"type": "integer", "maximum": 9}), "7", json!(7), "10"),
            (json!({"type": "number"}), "0.5", json!(0.5), "NaN"),
            (json!({"type": "string", "enum": ["a"]}), "a", json!("a"), "b"),
            (several, "a, b", json!(["a", "b"]), "a, c"),
        ] {
            assert_eq!((parse(good, &field), parse(bad, &field)), (Some(value), None), "{field}");
        }
    }
}
