//! Rewrites a server's schema into the plain form that model providers accept.
//! It may come out looser than it went in, never stricter; the server has the last word.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::{names, scan};

const MAX_DEPTH: usize = 24;
const MAX_NODES: usize = 2_000;
const KINDS: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

type Object = Map<String, Value>;

pub(super) struct Parameters {
    pub schema: Value,
    /// From our name for a parameter to the server's, where they differ.
    pub renamed: BTreeMap<String, String>,
}

/// Rewrites the schema of a tool's arguments as one plain object.
pub(super) fn normalize(schema: &Object) -> Parameters {
    let document = Value::Object(schema.clone());
    let mut root = Rewriter { document: &document, expanding: vec!["#"], nodes: 0 }.node(&document, 0);
    let mut properties = take_properties(&mut root);
    let mut required = take_list(&mut root, "required");

    // Providers accept no choice at the top, so the properties of every branch are merged into the one object.
    for keyword in COMBINATORS {
        for branch in take_list(&mut root, keyword) {
            let Value::Object(mut branch) = branch else { continue };
            for (name, schema) in take_properties(&mut branch) {
                merge(&mut properties, name, schema);
            }
            if keyword == "allOf" {
                required.extend(take_list(&mut branch, "required"));
            }
        }
    }

    let our_names = names::parameters(properties.keys().map(String::as_str));
    let mut our_required = Vec::new();
    let mut renamed = BTreeMap::new();
    for (&theirs, ours) in &our_names {
        if required.contains(&json!(theirs)) {
            our_required.push(ours);
        }
        if ours != theirs {
            renamed.insert(ours.clone(), theirs.to_owned());
        }
    }
    let our_properties: Object =
        properties.iter().map(|(name, schema)| (our_names[name.as_str()].clone(), schema.clone())).collect();

    let mut schema = json!({"type": "object", "properties": our_properties});
    if !our_required.is_empty() {
        schema["required"] = json!(our_required);
    }
    if let Some(others) = root.remove("additionalProperties") {
        schema["additionalProperties"] = others;
    }
    Parameters { schema, renamed }
}

fn take_properties(node: &mut Object) -> Object {
    if let Some(Value::Object(properties)) = node.shift_remove("properties") { properties } else { Map::new() }
}

fn take_list(node: &mut Object, keyword: &str) -> Vec<Value> {
    if let Some(Value::Array(list)) = node.shift_remove(keyword) { list } else { Vec::new() }
}

/// Adds a property. If it is there with another schema, either is allowed.
fn merge(properties: &mut Object, name: String, schema: Value) {
    let merged = match properties.get(&name) {
        Some(known) if *known != schema => json!({"anyOf": [known, schema]}),
        _ => schema,
    };
    properties.insert(name, merged);
}

/// Rewrites the nodes of one schema, with its references inlined.
struct Rewriter<'a> {
    document: &'a Value,
    /// The references that are being inlined now. Meeting one of them again means a cycle.
    expanding: Vec<&'a str>,
    /// How many nodes have been visited.
    nodes: usize,
}

impl<'a> Rewriter<'a> {
    /// Rewrites one node.
    /// Whatever is too deep, too large, circular or malformed becomes the schema that allows anything.
    fn node(&mut self, schema: &'a Value, depth: usize) -> Object {
        self.nodes += 1;
        if depth >= MAX_DEPTH || self.nodes > MAX_NODES {
            return Map::new();
        }
        let Some(schema) = schema.as_object() else { return Map::new() };
        let mut node = match schema.get("$ref").and_then(Value::as_str) {
            Some(reference) => self.follow(reference, depth),
            None => Map::new(),
        };
        for (keyword, value) in schema {
            if let Some(value) = self.keyword(keyword, value, depth + 1) {
                // Loosened branches may overlap, and `oneOf` would then refuse what the server accepts.
                let keyword = if keyword == "oneOf" { "anyOf" } else { keyword };
                node.insert(keyword.to_owned(), value);
            }
        }
        // Next to a keyword that was dropped or loosened, these two would make the schema stricter than it was.
        if schema.contains_key("patternProperties") || COMBINATORS.iter().any(|keyword| node.contains_key(*keyword)) {
            node.shift_remove("additionalProperties");
        }
        if schema.contains_key("prefixItems") {
            node.shift_remove("items");
        }
        if let Some([Value::Object(only)]) = node.get("allOf").and_then(Value::as_array).cloned().as_deref() {
            node.shift_remove("allOf");
            absorb(&mut node, only);
        }
        complete(&mut node);
        if schema.get("nullable").is_some_and(|nullable| nullable == true) {
            admit_null(&mut node);
        }
        node
    }

    fn follow(&mut self, reference: &'a str, depth: usize) -> Object {
        let target = reference.strip_prefix('#').and_then(|pointer| self.document.pointer(pointer));
        let Some(target) = target else { return Map::new() };
        if self.expanding.contains(&reference) {
            return Map::new();
        }
        self.expanding.push(reference);
        let node = self.node(target, depth + 1);
        self.expanding.pop();
        node
    }

    /// Keeps the keywords that providers know, when their values are well formed.
    fn keyword(&mut self, keyword: &str, value: &'a Value, depth: usize) -> Option<Value> {
        let known = |kind: &Value| kind.as_str().is_some_and(|kind| KINDS.contains(&kind));
        Some(match (keyword, value) {
            ("properties", Value::Object(named)) => Value::Object(
                named.iter().map(|(name, inner)| (name.clone(), self.node(inner, depth).into())).collect(),
            ),
            ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) if !branches.is_empty() => {
                branches.iter().map(|branch| Value::from(self.node(branch, depth))).collect()
            }
            ("items" | "additionalProperties", Value::Object(_)) => self.node(value, depth).into(),
            ("description", Value::String(text)) => scan::cleaned(text).into(),
            ("type", Value::Array(kinds)) if !kinds.is_empty() && kinds.iter().all(known) => distinct(kinds),
            ("type", _) if known(value) => value.clone(),
            ("required", Value::Array(names)) if names.iter().all(Value::is_string) => distinct(names),
            ("enum", Value::Array(choices)) if !choices.is_empty() => value.clone(),
            ("minLength" | "maxLength" | "minItems" | "maxItems", _) if value.is_u64() => value.clone(),
            ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_))
            | ("additionalProperties" | "uniqueItems", Value::Bool(_))
            | ("pattern" | "format", Value::String(_))
            | ("const" | "default", _) => value.clone(),
            _ => return None,
        })
    }
}

/// Lists each name once, in the order of first appearance.
fn distinct(names: &[Value]) -> Value {
    let mut seen = BTreeSet::new();
    let mut kept = Vec::new();
    for name in names {
        let is_new = seen.insert(name.as_str());
        if is_new {
            kept.push(name.clone());
        }
    }
    kept.into()
}

/// Widens a schema by null, which is what OpenAPI's `nullable` means.
fn admit_null(node: &mut Object) {
    let include = |list: &mut Vec<Value>, member: Value| {
        if !list.contains(&member) {
            list.push(member);
        }
    };
    if let Some(only) = node.shift_remove("const") {
        node.insert("enum".into(), json!([only]));
    }
    for (keyword, value) in node {
        match (keyword.as_str(), value) {
            ("type", Value::Array(kinds)) => include(kinds, json!("null")),
            ("type", kind) if *kind != "null" => *kind = json!([kind, "null"]),
            ("enum", Value::Array(choices)) => include(choices, Value::Null),
            ("anyOf", Value::Array(branches)) => include(branches, json!({"type": "null"})),
            ("allOf", Value::Array(parts)) => parts.iter_mut().filter_map(Value::as_object_mut).for_each(admit_null),
            _ => {}
        }
    }
}

/// Copies into `node` the keywords of `other` that it lacks, and joins their properties.
fn absorb(node: &mut Object, other: &Object) {
    for (keyword, value) in other {
        match node.get_mut(keyword) {
            Some(Value::Object(own)) if keyword == "properties" => {
                own.extend(value.as_object().cloned().unwrap_or_default());
            }
            Some(_) => {}
            None => {
                node.insert(keyword.clone(), value.clone());
            }
        }
    }
}

/// Adds what providers insist on, and removes what they refuse.
fn complete(node: &mut Object) {
    let kind = node.get("type").cloned().unwrap_or_default();
    if kind == "array" || kind.as_array().is_some_and(|kinds| kinds.contains(&json!("array"))) {
        node.entry("items").or_insert(json!({}));
    }
    let mut required = take_list(node, "required");
    let Some(Value::Object(properties)) = node.get_mut("properties") else { return };
    required.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    for (name, schema) in properties {
        if !required.contains(&json!(name))
            && let Value::Object(schema) = schema
        {
            shorten_optional(schema);
        }
    }
    let mut branches = node.get("anyOf").and_then(Value::as_array).into_iter().flatten();
    let may_be_other_than_object = branches.any(|branch| branch.get("type").is_some_and(|kind| kind != "object"));
    if !may_be_other_than_object {
        node.entry("type").or_insert(json!("object"));
    }
    if !required.is_empty() {
        node.insert("required".into(), required.into());
    }
}

/// Writes "this or null, and null by default" as one schema. Null stays allowed: sending it often clears a field.
fn shorten_optional(schema: &mut Object) {
    if !schema.get("default").is_some_and(Value::is_null) {
        return;
    }
    schema.shift_remove("default");
    let branches = schema.get("anyOf").and_then(Value::as_array).cloned().unwrap_or_default();
    let (nulls, others): (Vec<_>, Vec<_>) = branches.into_iter().partition(|branch| branch["type"] == "null");
    if let ([_], [Value::Object(only)]) = (nulls.as_slice(), others.as_slice()) {
        schema.shift_remove("anyOf");
        absorb(schema, only);
        admit_null(schema);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn normalized(schema: Value) -> Value {
        normalize(schema.as_object().unwrap()).schema
    }

    #[test]
    fn references_are_inlined_and_cycles_cut() {
        let tree = json!({"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/T"}}}});
        let root = json!({"anyOf": [{"$ref": "#/$defs/T"}, {"type": "null"}], "default": null, "title": "Root"});
        let far = json!({"$ref": "https://example.invalid/schema"});
        let inlined = json!({"type": ["object", "null"], "properties": {"kids": {"type": "array", "items": {}}}});
        assert_eq!(
            normalized(json!({"$defs": {"T": tree}, "properties": {"root": root, "far": far}})),
            json!({"type": "object", "properties": {"root": inlined, "far": {}}})
        );
    }

    #[test]
    fn malformed_parts_are_dropped() {
        let properties = json!({
            "list": {"type": "array", "required": true},
            "odd": {"type": "text", "minimum": 0, "exclusiveMinimum": true},
            "title": true,
        });
        let wanted = json!({"list": {"type": "array", "items": {}}, "odd": {"minimum": 0}, "title": {}});
        assert_eq!(
            normalized(json!({"properties": properties, "required": ["list", "ghost"]})),
            json!({"type": "object", "properties": wanted, "required": ["list"]})
        );
        assert_eq!(normalized(json!({})), json!({"type": "object", "properties": {}}));
    }

    #[test]
    fn nullable_admits_null_and_repeats_go() {
        let inner = json!({"type": ["object", "object"], "properties": {"x": {}}, "required": ["x", "x"]});
        let choice = json!({"type": "string", "enum": ["a"], "nullable": true});
        let wanted = json!({
            "inner": {"type": ["object"], "properties": {"x": {}}, "required": ["x"]},
            "choice": {"type": ["string", "null"], "enum": ["a", null]},
        });
        assert_eq!(normalized(json!({"properties": {"inner": inner, "choice": choice}}))["properties"], wanted);
    }

    #[test]
    fn null_stays_allowed_however_it_is_written() {
        let text = json!({"type": "string"});
        let none = json!({"type": "null"});
        for (theirs, ours) in [
            (json!({"anyOf": [text, none], "default": null}), json!({"type": ["string", "null"]})),
            (json!({"oneOf": [none, {"const": 1}], "default": null}), json!({"enum": [1, null]})),
            (json!({"anyOf": [text], "nullable": true}), json!({"anyOf": [text, none]})),
            (json!({"type": ["string"], "nullable": true}), json!({"type": ["string", "null"]})),
            (json!({"properties": {}, "nullable": true}), json!({"properties": {}, "type": ["object", "null"]})),
            (json!({"allOf": [text, {}], "nullable": true}), json!({"allOf": [{"type": ["string", "null"]}, {}]})),
            (json!({"properties": {}, "anyOf": [{}, none]}), json!({"properties": {}, "anyOf": [{}, none]})),
            (json!({"type": "string", "default": null}), text.clone()),
        ] {
            assert_eq!(normalized(json!({"properties": {"x": theirs}}))["properties"]["x"], ours, "{theirs}");
        }
    }

    #[test]
    fn a_choice_at_the_top_becomes_one_object() {
        let branch = |kind, name: &str| json!({"properties": {"kind": {"const": kind}, name: {}}, "required": [name]});
        let wanted = json!({"kind": {"anyOf": [{"const": 1}, {"const": 2}]}, "a": {}, "b": {}});
        assert_eq!(
            normalized(json!({"oneOf": [branch(1, "a"), branch(2, "b")]})),
            json!({"type": "object", "properties": wanted})
        );
    }

    #[test]
    fn an_unacceptable_parameter_is_renamed() {
        let schema = json!({"properties": {"$top": {}, "a.b": {}}, "required": ["$top"]});
        let Parameters { schema, renamed } = normalize(schema.as_object().unwrap());
        assert_eq!(schema, json!({"type": "object", "properties": {"_top": {}, "a.b": {}}, "required": ["_top"]}));
        assert_eq!(renamed, [("_top".to_owned(), "$top".to_owned())].into());
    }

    #[test]
    fn references_that_multiply_stay_bounded() {
        let level = |n: usize| json!({"anyOf": vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); 10]});
        let definitions: Object = (0..20).map(|n| (n.to_string(), level(n))).collect();
        let schema = normalized(json!({"$defs": definitions, "properties": {"x": {"$ref": "#/$defs/0"}}}));
        assert!(schema.to_string().len() < 50_000);
    }
}
