//! Rewrites the edits of a case as calls of the model providers' own tools, where those can say the same.

use serde_json::{Value, json};

use crate::case::Case;

/// Turns the arguments of a Hermes tool into a provider's tool and its arguments, if it can.
type Rewrite = fn(&str, &Value) -> Option<(&'static str, Value)>;

/// Returns the case once for each provider whose tools can make one of its edits.
pub(crate) fn variants_of(case: &Case) -> Vec<Case> {
    let providers: [(&str, Rewrite); 2] = [("anthropic", as_anthropic), ("openai", as_openai)];
    providers.into_iter().filter_map(|(toolset, rewrite)| variant(case, toolset, rewrite)).collect()
}

fn variant(case: &Case, toolset: &str, rewrite: Rewrite) -> Option<Case> {
    let mut variant = case.clone();
    for step in &mut variant.steps {
        let Some((tool, arguments)) = rewrite(step["tool"].as_str().unwrap_or_default(), &step["args"]) else {
            continue;
        };
        step["tool"] = tool.into();
        step["args"] = arguments;
    }
    variant.id = format!("{toolset}::{}", case.id);
    variant.env.insert("TOOLYARD_TOOLSETS".into(), format!("all,{toolset}"));
    (variant.steps != case.steps).then_some(variant)
}

fn as_anthropic(tool: &str, arguments: &Value) -> Option<(&'static str, Value)> {
    let text = |name: &str| arguments[name].as_str();
    let is_one_replacement = text("mode").is_none_or(|mode| mode == "replace") && arguments["replace_all"].is_null();
    let arguments = match tool {
        "write_file" => json!({"command": "create", "path": text("path")?, "file_text": text("content")?}),
        "patch" if is_one_replacement => json!({
            "command": "str_replace",
            "path": text("path")?,
            "old_str": text("old_string")?,
            "new_str": text("new_string")?,
        }),
        _ => return None,
    };
    Some(("str_replace_based_edit_tool", arguments))
}

/// Takes the envelope off a patch of one file.
fn as_openai(tool: &str, arguments: &Value) -> Option<(&'static str, Value)> {
    let patch = arguments["patch"].as_str().filter(|_| tool == "patch")?;
    let body = patch.strip_prefix("*** Begin Patch\n")?.trim_end().strip_suffix("*** End Patch")?;
    let (header, diff) = body.split_once('\n')?;
    let (verb, path) = header.strip_prefix("*** ")?.split_once(" File: ")?;
    let kind = match verb {
        "Add" => "create_file",
        "Update" => "update_file",
        "Delete" => "delete_file",
        _ => return None,
    };
    // A path with `..` is refused only inside the text of a patch.
    if diff.contains(" File: ") || path.contains("..") {
        return None;
    }
    Some(("apply_patch", json!({"type": kind, "path": path, "diff": diff})))
}
