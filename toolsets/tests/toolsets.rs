//! Groups, scopes and definitions as a host sees them.
#![cfg(test)]

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use toolyard_protocol::tool_result;
use toolyard_registry::Restriction::{OnlyTools, OnlyToolsets, WithoutTools, WithoutToolsets};
use toolyard_registry::{Definition, Effect, Entry, LateTools, Probe, Registry, Restriction, Schema, Scope};
use toolyard_toolsets::{Catalog, Format, SearchMode, SearchSettings, Toolset, Toolsets};

fn tool(name: &str, toolset: &str) -> Entry {
    Entry::untyped(name, toolset, Schema::new("d".repeat(400), json!({})), |_, _| async { Ok(tool_result(())) })
}

fn registry(tools: &[(&str, &str)]) -> Arc<Registry> {
    let registry = Registry::default();
    tools.iter().for_each(|(name, toolset)| registry.register(tool(name, toolset)).unwrap());
    Arc::new(registry)
}

fn scope(kind: fn(Vec<String>) -> Restriction, names: &str) -> Scope {
    Scope::default().narrowed(kind(names.split(' ').map(Into::into).collect()))
}

fn names(definitions: &[Definition]) -> String {
    definitions.iter().map(|definition| definition.name.as_str()).collect::<Vec<_>>().join(" ")
}

fn resolved(toolsets: &Toolsets, name: &str, registry: &Registry) -> String {
    Vec::from_iter(toolsets.resolve(name, registry)).join(" ")
}

#[test]
fn the_bundles_have_the_sizes_that_hermes_gives_them() {
    let toolsets = Toolsets::default();
    let empty = Registry::default();
    for (name, size) in [
        ("hermes-cli", 52),
        ("hermes-cron", 52),
        ("hermes-wecom-callback", 52),
        ("hermes-discord", 54),
        ("hermes-gateway", 54),
        ("coding", 32),
        ("hermes-acp", 29),
        ("hermes-api-server", 35),
        ("debugging", 8),
    ] {
        assert_eq!(toolsets.resolve(name, &empty).len(), size, "{name}");
    }
    assert_eq!(toolsets.get("hermes-gateway").unwrap().includes.len(), 19);
    assert_eq!(resolved(&toolsets, "hermes-webhook", &empty), "clarify vision_analyze web_extract web_search");
    assert_eq!(resolved(&toolsets, "safe", &empty), "image_generate vision_analyze web_extract web_search");
    for name in toolsets.names(&empty) {
        toolsets.get(&name).unwrap().includes.iter().for_each(|included| toolsets.check(included, &empty).unwrap());
    }
}

#[test]
fn diamonds_cycles_and_wildcards_resolve() {
    let mut toolsets = Toolsets::default();
    let registry = registry(&[("own", "mine")]);
    toolsets.define("top", Toolset::default().including(["left", "right"]));
    toolsets.define("left", Toolset::default().with_tools(["l"]).including(["bottom"]));
    toolsets.define("right", Toolset::default().with_tools(["r"]).including(["bottom", "mine"]));
    toolsets.define("bottom", Toolset::default().with_tools(["b"]).including(["top", "bottom"]));
    toolsets.define("wide", Toolset::default().including(["*"]));
    assert_eq!(resolved(&toolsets, "top", &registry), "b l own r");
    assert_eq!(resolved(&toolsets, "left", &registry), "b l own r");
    let all = toolsets.resolve("all", &registry);
    assert!(["own", "l", "x_search"].iter().all(|name| all.contains(*name)));
    assert_eq!(toolsets.resolve("wide", &registry), all);
}

#[test]
fn a_wrong_name_is_refused_with_a_near_one() {
    let toolsets = Toolsets::default();
    let registry = registry(&[("now", "mcp-time")]);
    ["*", "file", "mcp-time", "time"].iter().for_each(|name| toolsets.check(name, &registry).unwrap());
    let refusal = toolsets.check("files", &registry).unwrap_err().to_string();
    assert_eq!(refusal, "There is no toolset named `files`. Did you mean `file`?");
}

#[tokio::test]
async fn scopes_select_tools() {
    let tools =
        [("terminal", "terminal"), ("discord", "discord"), ("kick", "irc"), ("now", "mcp-time"), ("zip", "file")];
    let mut toolsets = Toolsets::default();
    toolsets.add_platform("irc");
    toolsets.define("chat", Toolset::default().including(["hermes-discord", "file"]));
    let catalog = Catalog::new(registry(&tools), toolsets, SearchSettings::default());
    for (scope, wanted) in [
        (Scope::default(), "discord kick now terminal zip"),
        (scope(OnlyToolsets, "hermes-irc"), "kick terminal zip"),
        (scope(OnlyToolsets, "hermes-gateway"), "discord kick terminal zip"),
        (scope(OnlyToolsets, "time file"), "now zip"),
        (scope(OnlyToolsets, "nothing"), ""),
        (scope(WithoutToolsets, "terminal mcp-time"), "discord kick zip"),
        (scope(WithoutToolsets, "debugging"), "discord kick now"),
        (scope(WithoutToolsets, "hermes-cli coding"), "discord kick now terminal zip"),
        (scope(WithoutToolsets, "hermes-gateway"), "now terminal zip"),
        (scope(WithoutToolsets, "chat"), "kick now terminal"),
        (scope(WithoutToolsets, "all"), ""),
        (scope(OnlyTools, "now zip").narrowed(WithoutTools(vec!["zip".into()])), "now"),
    ] {
        assert_eq!(names(&catalog.tools(&scope).await), wanted, "{scope:?}");
    }
}

#[tokio::test]
async fn the_cache_keeps_the_last_eight_and_follows_the_registry() {
    let registry = registry(&[]);
    (0..9).for_each(|number| registry.register(tool(&number.to_string(), "t")).unwrap());
    let catalog = Catalog::new(Arc::clone(&registry), Toolsets::default(), SearchSettings::default());
    let only = async |number: u32| catalog.definitions(&scope(OnlyTools, &number.to_string())).await;
    let mut first = Vec::new();
    for number in 0..9 {
        first.push(only(number).await);
    }
    assert!(Arc::ptr_eq(&first[1], &only(1).await));
    assert!(!Arc::ptr_eq(&first[0], &only(0).await));

    let mut mine = only(1).await;
    Arc::make_mut(&mut mine)[0].name = "polluted".into();
    assert_eq!(names(&only(1).await), "1");

    registry.register(tool("1", "t").with_effect(Effect::Reads)).unwrap();
    assert_eq!(only(1).await[0].effect, Effect::Reads);
}

#[tokio::test(start_paused = true)]
async fn definitions_follow_probes_and_dynamic_schemas_see_only_what_is_there() {
    let registry = registry(&[]);
    let up = Arc::new(AtomicBool::new(false));
    let state = Arc::clone(&up);
    let probe = Probe::new(move || std::future::ready(state.load(Ordering::SeqCst).then_some(()).ok_or("down".into())));
    registry.register(tool("remote", "t").with_probe(probe)).unwrap();
    let lister = tool("lister", "t").with_dynamic_schema(|_, names| Ok(Schema::new(format!("{names:?}"), json!({}))));
    registry.register(lister).unwrap();
    let catalog = Catalog::new(registry, Toolsets::default(), SearchSettings::default());
    let all = Scope::default();

    assert_eq!(catalog.tools(&all).await[0].schema.description, r#"{"lister"}"#);
    assert_eq!(catalog.unavailable(&all).await, [("remote".into(), "down".into())]);
    up.store(true, Ordering::SeqCst);
    tokio::time::advance(Duration::from_secs(30)).await;
    assert_eq!(catalog.tools(&all).await[0].schema.description, r#"{"lister", "remote"}"#);
}

#[tokio::test]
async fn tools_that_are_not_core_fold_past_the_threshold() {
    const FOLDED: &str = "terminal tool_call tool_describe tool_search write_file";
    let shown = async |extra: usize, scope: Scope, enabled, context_tokens| {
        let registry = registry(&[("terminal", "terminal"), ("write_file", "file")]);
        (0..extra).for_each(|number| registry.register(tool(&format!("x{number}"), "extra")).unwrap());
        let mut settings = SearchSettings::default();
        (settings.enabled, settings.context_tokens) = (enabled, context_tokens);
        let catalog = Catalog::new(registry, Toolsets::default(), settings);
        assert_eq!(catalog.tools(&scope).await.len(), extra + 2);
        names(&catalog.definitions(&scope).await)
    };
    let all = Scope::default;
    assert_ne!(shown(190, all(), SearchMode::Auto, None).await, FOLDED);
    assert_eq!(shown(200, all(), SearchMode::Auto, None).await, FOLDED);
    assert_eq!(shown(1, all(), SearchMode::Auto, Some(2_000)).await, "terminal write_file x0");
    assert_eq!(shown(2, all(), SearchMode::Auto, Some(2_000)).await, FOLDED);
    assert_eq!(shown(1, all(), SearchMode::On, None).await, FOLDED);
    assert_eq!(shown(0, all(), SearchMode::On, None).await, "terminal write_file");
    assert_ne!(shown(500, all(), SearchMode::Off, None).await, FOLDED);
    assert_eq!(shown(1, scope(WithoutTools, "tool_call"), SearchMode::On, None).await, "terminal write_file x0");
}

#[tokio::test]
async fn a_lasting_list_has_room_for_late_tools_and_stays_within_128() {
    let lasting = async |extra: usize, late_tools| {
        let registry = registry(&[("terminal", "terminal")]);
        (0..extra).for_each(|number| registry.register(tool(&format!("x{number}"), "extra")).unwrap());
        let catalog = Catalog::new(registry, Toolsets::default(), SearchSettings::default());
        catalog.lasting_definitions(&Scope::default(), late_tools).await
    };
    let folded = "terminal tool_call tool_describe tool_search";
    assert_eq!(names(&lasting(1, LateTools::Unexpected).await), "terminal x0");
    assert_eq!(names(&lasting(1, LateTools::Possible).await), format!("{folded} x0"));
    assert_eq!(lasting(127, LateTools::Unexpected).await.len(), 128);
    assert_eq!(names(&lasting(128, LateTools::Unexpected).await), folded);
    assert_eq!(lasting(124, LateTools::Possible).await.len(), 128);
    assert_eq!(names(&lasting(125, LateTools::Possible).await), folded);
}

#[test]
fn each_format_has_its_shape() {
    let parameters = json!({"type": "object"});
    let definition = Definition::new("look", "t", Schema::new("Looks.", parameters.clone()), Effect::Reads);
    let function = json!({"name": "look", "description": "Looks.", "parameters": parameters});
    assert_eq!(Format::OpenAi.render(&definition), json!({"type": "function", "function": function}));
    let flat =
        json!({"type": "function", "name": "look", "description": "Looks.", "parameters": parameters, "strict": false});
    assert_eq!(Format::OpenAiResponses.render(&definition), flat);
    let anthropic = json!({"name": "look", "description": "Looks.", "input_schema": parameters});
    assert_eq!(Format::Anthropic.render(&definition), anthropic);
    let hints = json!({"readOnlyHint": true, "destructiveHint": false, "openWorldHint": false});
    let mcp = json!({"name": "look", "description": "Looks.", "inputSchema": parameters, "annotations": hints});
    assert_eq!(Format::Mcp.render(&definition), mcp);
}
