//! An outside server's question, asked on the terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use toolyard_mcp::{Answer, Elicitor, Form};
use toolyard_registry::{Host, async_trait};

const POLL: Duration = Duration::from_millis(50);
const MAX_LINE_BYTES: usize = 4_096;

pub(super) fn offer(host: &Host) {
    if io::stderr().is_terminal() {
        host.provide::<Arc<dyn Elicitor>>(Arc::new(OnTerminal::default()));
    }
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
    if !truth(&prompt(&mut terminal, &opening).await?).unwrap_or(false) {
        return Ok(Answer::Decline);
    }
    let mut values = Map::new();
    for (name, field) in form.schema["properties"].as_object().into_iter().flatten() {
        let required = form.schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
        let mut question = label(name, field);
        let value = loop {
            let typed = prompt(&mut terminal, &question).await?;
            let value = if typed.is_empty() { field.get("default").cloned() } else { parse(&typed, field) };
            if value.is_some() || (typed.is_empty() && !required) {
                break value;
            }
            question = format!("That does not fit. {}", label(name, field));
        };
        values.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(Answer::Accept(values))
}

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

fn choices(field: &Value) -> Vec<&str> {
    let field = field.get("items").unwrap_or(field);
    let listed = ["enum", "oneOf", "anyOf"].iter().filter_map(|keyword| field[keyword].as_array()).flatten();
    listed.filter_map(|choice| choice.get("const").unwrap_or(choice).as_str()).collect()
}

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

fn truth(typed: &str) -> Option<bool> {
    match typed.to_ascii_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

fn parse(typed: &str, field: &Value) -> Option<Value> {
    let within = |size: f64, least: &str, most: &str| {
        field[least].as_f64().is_none_or(|least| size >= least) && field[most].as_f64().is_none_or(|most| size <= most)
    };
    let choices = choices(field);
    let chosen = |text: &str| (choices.is_empty() || choices.contains(&text)).then(|| Value::from(text));
    match field["type"].as_str() {
        Some("boolean") => truth(typed).map(Value::from),
        Some("integer") => {
            typed.parse::<i64>().ok().filter(|n| within(*n as f64, "minimum", "maximum")).map(Value::from)
        }
        Some("number") => {
            typed.parse::<f64>().ok().filter(|n| n.is_finite() && within(*n, "minimum", "maximum")).map(Value::from)
        }
        Some("array") => typed.split(',').map(|item| chosen(item.trim())).collect(),
        _ => chosen(typed).filter(|_| within(typed.chars().count() as f64, "minLength", "maxLength")),
    }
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
